"""Applies the patches of one framework, each once the application has imported its module."""

import functools
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from taskspan._base.guard import guarded, warn_once
from taskspan._base.imports import ImportWatcher
from taskspan._base.patching import Patches, Wrap, closure_of

incomplete: set[str] = set()
"""The frameworks in which a hooked name is missing."""


class Patch(NamedTuple):
    """One hooked name, as in `Patch("agno.agent", "Agent.run", wrap)`."""

    module: str
    name: str
    """A function of the module, or a method that its class itself defines."""

    wrap: Wrap
    is_optional: bool = False
    """Whether only some versions have the name, so that there is no warning without it."""

    closure: str | None = None
    """For a decorated function, the variable of its closure that holds the function to patch."""


class Adapter:
    """The patches of one framework. A name that the framework lacks gets a warning, and the rest are applied."""

    def __init__(self, framework: str, wanted: Sequence[Patch]) -> None:
        self._framework = framework
        self._wanted = wanted
        self._patches = Patches()
        self._imports = ImportWatcher()

    def apply(self) -> None:
        """Patch the modules that are imported, and wait for the others. This replaces any earlier wait."""
        self._imports.stop()
        for patch in self._wanted:
            self._imports.when_imported(patch.module, functools.partial(self._apply, patch))
            package = patch.module.rpartition(".")[0]
            if package:
                self._imports.when_imported(package, functools.partial(self._check_module, patch))

    def undo(self) -> None:
        self._imports.stop()
        self._patches.undo()
        incomplete.discard(self._framework)

    @guarded
    def _apply(self, patch: Patch) -> None:
        *path, name = patch.name.split(".")
        try:
            owner: Any = functools.reduce(getattr, path, sys.modules[patch.module])
            if patch.closure:
                owner = closure_of(getattr(owner, name), patch.closure)
                name = patch.closure
            self._patches.apply(owner, name, patch.wrap)
        except (ImportError, AttributeError, KeyError):
            self._warn(patch)

    @guarded
    def _check_module(self, patch: Patch) -> None:
        """Warn of a module that its package no longer has, which would otherwise be waited for in silence."""
        if patch.module not in sys.modules and importlib.util.find_spec(patch.module) is None:
            self._warn(patch)

    def _warn(self, patch: Patch) -> None:
        """Report a missing name. A replay then no longer trusts the adapter to stop the framework's tools."""
        if patch.is_optional:
            return
        incomplete.add(self._framework)
        warn_once(
            (patch.module, patch.name),
            "This version of %s has no %s.%s. What passes through it is not traced, and a replay may not stop it.",
            self._framework,
            patch.module,
            patch.name,
        )
