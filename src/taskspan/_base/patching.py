"""Replacing methods of other people's classes, and putting them back.

Other libraries patch the same methods, before or after us, and undo their patches in any order.
"""

import functools
import inspect
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

Wrap = Callable[[Any], Any]
"""Takes an attribute as its class gives it, and gives a function, a static method or a property to replace it."""

_WRAPT_CLASSES = ("FunctionWrapper", "BoundFunctionWrapper")


class Patches:
    """A set of replaced methods, which are applied one by one and undone together."""

    def __init__(self) -> None:
        self._applied: dict[tuple[type, str, Wrap], _Replacement] = {}
        self._undone: list[_Replacement] = []
        """Replacements that are switched off, but cannot be removed while another library's wrapper covers them."""

    def apply(self, owner: type, name: str, wrap: Wrap) -> None:
        """Replace `owner.name` with what `wrap` makes of it, unless that patch is in place already."""
        key = (owner, name, wrap)
        earlier = self._applied.get(key)
        if earlier:
            if not earlier.was_dropped():
                return
            earlier.is_on = False
            del self._applied[key]
        self._remove_undone()
        self._applied[key] = _Replacement(owner, name, wrap)

    def undo(self) -> None:
        """Switch every patch off, and put the original back wherever no other library's wrapper is in the way."""
        for patch in self._applied.values():
            patch.is_on = False
            self._undone.append(patch)
        self._applied.clear()
        self._remove_undone()

    def _remove_undone(self) -> None:
        for patch in self._undone[::-1]:
            if patch.remove() or patch.was_dropped():
                self._undone.remove(patch)


class Closure:
    """One variable of a function's closure, as an attribute that `Patches` can replace.

    Replacing the function that a decorator wraps also reaches the callers who imported the decorated function by name.
    """

    __slots__ = ("__dict__", "_cell")
    _cell: CellType

    def __init__(self, function: Any, name: str) -> None:
        cell = function.__closure__[function.__code__.co_freevars.index(name)]
        object.__setattr__(self, "_cell", cell)
        vars(self)[name] = cell.cell_contents

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value
        self._cell.cell_contents = value


def closure_of(function: Any, name: str) -> Closure:
    """Find the variable `name` in the closure of `function` or of a function that it wraps, or raise `KeyError`."""

    def has_variable(candidate: Any) -> bool:
        return type(candidate) is FunctionType and name in candidate.__code__.co_freevars

    # Other libraries' wrappers above may use the same name, so the innermost function that has it is taken.
    found = None
    while function is not None:
        if has_variable(function):
            found = function
        function = getattr(function, "__wrapped__", None)
    if found is None:
        raise KeyError(name)
    return _closure(found, name)


_closure = functools.cache(Closure)
"""Gives the same object for a variable each time, by which `Patches` knows a patch that is in place already."""


class _Replacement:
    """One replacement. Once it is off it only passes calls on, since another library may go on calling it.

    It goes beneath wrapt's wrappers, because OpenTelemetry's instrumentations can only undo one that is on top.
    """

    def __init__(self, owner: type, name: str, wrap: Wrap) -> None:
        self._owner = owner
        self._name = name
        self.is_on = True
        holder, attribute, self._original = _beneath_wrapt(owner, name)
        original = self._original
        if isinstance(original, classmethod):
            original = original.__func__
        elif hasattr(type(original), "__get__") and isinstance(owner, type):
            original = original.__get__(None, owner)
        wrapper = wrap(_keeping_async(original))
        replacement: Any
        if isinstance(wrapper, property):
            self._function = self._switch(wrapper.__get__, original.__get__)
            replacement = wrapper.getter(self._function)
        elif isinstance(wrapper, staticmethod):
            self._function = self._switch(wrapper.__func__, original)
            replacement = staticmethod(self._function)
        elif isinstance(self._original, staticmethod | classmethod):
            self._function = self._switch(wrapper, original)
            replacement = type(self._original)(self._function)
        else:
            self._function = self._switch(wrapper, original)
            replacement = self._function
        # `inspect` and other libraries follow this to the function beneath.
        vars(self._function)["__wrapped__"] = _function_of(self._original)
        setattr(holder, attribute, replacement)

    def remove(self) -> bool:
        """Put the original back. Returns `False` if a wrapper other than wrapt's covers ours, or if ours is gone."""
        if self._name not in vars(self._owner):
            return False
        holder, attribute, current = _beneath_wrapt(self._owner, self._name)
        if _function_of(current) is not self._function:
            return False
        setattr(holder, attribute, self._original)
        return True

    def was_dropped(self) -> bool:
        """Whether a library that patched before us has put back what it found, which took our patch away too."""
        top = _function_of(vars(self._owner).get(self._name))
        innermost = inspect.unwrap(top, stop=lambda function: function is self._function)
        return innermost is inspect.unwrap(self._function)

    def _switch(self, wrapper: Callable[..., Any], original: Callable[..., Any]) -> Any:
        """Return a function that calls `wrapper` while this replacement is on, and `original` after that."""

        @functools.wraps(wrapper)
        def call(*args: Any, **kwargs: Any) -> Any:
            function = wrapper if self.is_on else original
            return function(*args, **kwargs)

        return _keeping_async(call)


def _keeping_async(function: Any) -> Any:
    """Return `function`, made async if it is a plain function around an async one, which would hide that."""
    if inspect.iscoroutinefunction(function) or not inspect.iscoroutinefunction(inspect.unwrap(function)):
        return function

    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    return call


def _beneath_wrapt(owner: type, name: str) -> tuple[Any, str, Any]:
    """Look beneath wrapt's wrappers of `owner.name`, and return the holder, its attribute's name and the value."""
    holder: Any = owner
    attribute = name
    value = vars(owner)[name]
    # The classes are known by name, since some libraries carry their own copy of wrapt.
    while any(kind.__name__ in _WRAPT_CLASSES for kind in type(value).__mro__):
        # Undoing the upper of two wrappers leaves the lower one bound, and a bound one calls through its parent.
        holder = value if value._self_parent is None else value._self_parent
        attribute = "__wrapped__"
        value = holder.__wrapped__
    return holder, attribute, value


def _function_of(attribute: Any) -> Any:
    if isinstance(attribute, property):
        return attribute.fget
    if isinstance(attribute, staticmethod | classmethod):
        return attribute.__func__
    return attribute
