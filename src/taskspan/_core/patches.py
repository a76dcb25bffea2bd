"""Replacing attributes of other people's classes, and putting them back."""

from collections.abc import Callable
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._applied: dict[tuple[type, str], tuple[Any, Any]] = {}

    def apply(self, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
        if (owner, name) not in self._applied:
            original = vars(owner)[name]
            # Another library's wrapper may be a descriptor, as wrapt's is. It finds `self` among its arguments only if
            # it was looked up on the class.
            wrapper = wrap(getattr(owner, name))
            self._applied[owner, name] = (original, wrapper)
            setattr(owner, name, wrapper)

    def undo(self) -> None:
        for (owner, name), (original, wrapper) in list(self._applied.items()):
            # Under another library's wrapper ours has to stay. It passes calls through while tracing is off.
            if vars(owner).get(name) is wrapper:
                setattr(owner, name, original)
                del self._applied[owner, name]
