"""The `agents` setting: functions and methods that are traced as agents, in code that the user cannot edit."""

import functools
import sys
from collections.abc import Iterable
from typing import Any

from taskspan._base.guard import guarded, warn_once
from taskspan._base.imports import ImportWatcher
from taskspan._base.patching import Patches
from taskspan._tracing.agents.agent import agent


class _ListedAgent:
    """One entry, such as `shop.support:Desk.answer`. It is patched once the application has imported its module."""

    def __init__(self, entry: str) -> None:
        self._entry = entry
        self._module, _, self._name = entry.partition(":")
        self._patches = Patches()
        self._imports = ImportWatcher()
        # The module may be found only later, since a launcher sets tracing up before the program's folder is known.
        self._imports.when_imported(self._module, self._apply, is_installed=True)

    def undo(self) -> None:
        self._imports.stop()
        self._patches.undo()

    @guarded
    def _apply(self) -> None:
        *path, name = self._name.split(".")
        try:
            owner: Any = functools.reduce(getattr, path, sys.modules[self._module])
            if isinstance(getattr(owner, name), type):
                raise TypeError("a class cannot be replaced by a function")
            self._patches.apply(owner, name, agent(self._name))
        except (AttributeError, KeyError, TypeError):
            warn_once(
                ("agents", self._entry),
                "The setting agents names %s, which is not traced. It must be a function of that module, or a method "
                "that the class itself defines, and be defined before taskspan is set up or the module's import ends.",
                self._entry,
            )


_listed: dict[str, _ListedAgent] = {}


def instrument(entries: Iterable[str]) -> None:
    """Trace these entries, and no others."""
    for entry in set(_listed) - set(entries):
        _listed.pop(entry).undo()
    for entry in entries:
        if entry not in _listed:
            _listed[entry] = _ListedAgent(entry)
