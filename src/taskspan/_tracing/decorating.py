"""What `@agent` and `@tool` share: decorating any kind of callable, and naming the arguments of its calls."""

import functools
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any, cast

from taskspan._base.parameters import unevaluated_signature
from taskspan._tracing.wrapping import Arguments, F, Keywords


def decorate(target: F, wrap: Callable[[Any], Callable[..., Any]], usage: str) -> F:
    """Apply `wrap` so that the result binds in a class, and shows its attributes, just as `target` did.

    `usage` is how the decorator is written, for the error that is raised if `target` cannot be called.
    """
    original: Any = target
    decorated: Any
    if isinstance(original, staticmethod | classmethod):
        decorated = type(original)(decorate(original.__func__, wrap, usage))
    elif isinstance(original, property) and original.fget:
        decorated = original.getter(decorate(original.fget, wrap, usage))
    elif isinstance(original, functools.cached_property):
        decorated = type(original)(decorate(original.func, wrap, usage))
    elif isinstance(original, functools.partialmethod):
        inner: Any = original.func
        decorated = type(original)(decorate(inner, wrap, usage), *original.args, **original.keywords)
    elif type(original) is MethodType:
        decorated = MethodType(decorate(original.__func__, wrap, usage), original.__self__)
    elif type(original) is FunctionType:
        decorated = wrap(original)
    elif callable(original):
        decorated = _Proxy.of(original, wrap(original))
    else:
        raise TypeError(f"{type(target).__name__} cannot be called: write {usage} above a function")
    return cast(F, decorated)


class _Proxy(functools.partial[Any]):
    """Stands for a callable that is no function, such as a partial, a cached function or a mock.

    It is a `partial` because `inspect` looks through those to tell whether a callable is async or a generator.
    """

    __wrapped__: Any

    @classmethod
    def of(cls, target: Any, wrapper: Callable[..., Any]) -> "_Proxy":
        proxy = cls(wrapper)
        vars(proxy).update(__wrapped__=target, __doc__=wrapper.__doc__, __module__=wrapper.__module__)
        return proxy

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = hasattr(type(self.__wrapped__), "__get__") and not isinstance(self.__wrapped__, functools.partial)
        if binds and instance is not None:
            return MethodType(self, instance)
        return self

    def __reduce__(self) -> Any:
        # By name, as functions are pickled.
        return getattr(self, "__qualname__", self.func.__qualname__)


def arguments_by_name(function: Callable[..., Any]) -> Callable[[Arguments, Keywords], Keywords]:
    """Gives a function that names the arguments of a call, leaving out `self`, `cls` and unused defaults."""
    try:
        parameters = list(unevaluated_signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = []
    varargs_name = "args"
    for parameter in parameters:
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(parameter.name)
        elif parameter.kind is parameter.VAR_POSITIONAL:
            varargs_name = parameter.name
    skipped = 1 if names and names[0] in ("self", "cls") else 0

    def by_name(args: Arguments, kwargs: Keywords) -> Keywords:
        arguments = dict(zip(names[skipped:], args[skipped:], strict=False))
        if len(args) > len(names):
            arguments[varargs_name] = args[len(names) :]
        arguments.update(kwargs)
        return arguments

    return by_name
