"""Runs a function, coroutine, generator or async generator as one step, keeping its kind and its signature."""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import Token
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from opentelemetry import context
from opentelemetry.context import Context

from taskspan._base.parameters import unevaluated_signature

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


def enter(inner_context: Context) -> Token[Context]:
    """`context.attach`, undone if a job's time limit strikes in it, so that the thread's next job starts clean."""
    outer = context.get_current()
    try:
        return context.attach(inner_context)
    except BaseException:
        context.attach(outer)
        raise


def leave(token: Token[T]) -> None:
    """Undo `enter`. Unlike `context.detach`, it is silent when repeated, or when another task closes a generator."""
    try:
        token.var.reset(token)
    except (ValueError, RuntimeError):
        return


class CallWrapper:
    """Within `with wrapper:` its context is current, and an exception that leaves the block ends it.

    A generator enters once for each item, so that the consumer's own spans are not the step's children.
    """

    _token: Token[Context] | None = None

    def __init__(self, inner_context: Context) -> None:
        self.context = inner_context
        self.is_deferred = False
        """Whether a plain function gave a coroutine."""

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """What to call in place of `function`."""
        return function

    def intercepts(self, tool: str) -> bool:
        """For a tool runner: whether it calls the tool of that name through a layer of ours."""
        return False

    def yielded(self, item: object) -> None:
        """Never raises."""

    def returned(self, result: Any) -> Any:
        """The function has returned. Gives what its caller gets."""
        self.finish(result, None)
        return result

    def finish(self, result: object, error: BaseException | None) -> None:
        """Never raises."""

    def __enter__(self) -> None:
        self._token = enter(self.context)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A generator may have a span of its own open across a `yield`.
        self.context = context.get_current()
        self.leave()
        if error is not None:
            self.finish(None, error)

    def leave(self) -> None:
        if self._token:
            leave(self._token)


Begin = Callable[[Arguments, Keywords], CallWrapper | None]
"""Starts the step of one call. `None` lets the function run as it is."""


def decorate(target: F, wrap: Callable[[Any], Callable[..., Any]], usage: str) -> F:
    """Apply `wrap` so that the result binds, in a class, and shows its attributes just as `target` did."""
    found: Any = target
    if isinstance(found, staticmethod | classmethod):
        found = type(found)(decorate(found.__func__, wrap, usage))
    elif isinstance(found, property) and found.fget:
        found = found.getter(decorate(found.fget, wrap, usage))
    elif isinstance(found, functools.cached_property):
        found = type(found)(decorate(found.func, wrap, usage))
    elif isinstance(found, functools.partialmethod):
        inner: Any = found.func
        found = type(found)(decorate(inner, wrap, usage), *found.args, **found.keywords)
    elif type(found) is MethodType:
        found = MethodType(decorate(found.__func__, wrap, usage), found.__self__)
    elif callable(found):
        found = wrap(found) if type(found) is FunctionType else _Proxy.of(found, wrap(found))
    else:
        raise TypeError(f"{type(target).__name__} cannot be called: write {usage} above a function")
    return cast(F, found)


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
        return MethodType(self, instance) if binds and instance is not None else self

    def __reduce__(self) -> Any:
        # By name, as functions are pickled.
        return getattr(self, "__qualname__", self.func.__qualname__)


def traced(function: F, begin: Begin) -> F:
    # A mock keeps its state in its `__dict__`, which is no use on a copy.
    wraps = functools.wraps(function, updated=("__dict__",) if type(function) in (FunctionType, MethodType) else ())
    if inspect.iscoroutinefunction(function):
        return cast(F, wraps(_coroutine(function, begin)))
    if inspect.isgeneratorfunction(function):
        wrapper = wrap_generator(function, begin)
    elif inspect.isasyncgenfunction(function):
        wrapper = wrap_async_generator(function, begin)
    else:
        return cast(F, wraps(_function(function, begin)))
    # The SDK's `beta_tool` takes any direct wrapper of a generator for a context manager, hence one in between.
    between = wraps(lambda *args, **kwargs: function(*args, **kwargs))
    return cast(F, functools.wraps(between)(wrapper))


def arguments_by_name(function: Callable[..., Any]) -> Callable[[Arguments, Keywords], Keywords]:
    """Gives a function that names the arguments of a call, leaving out `self`, `cls` and unused defaults."""
    try:
        parameters = list(unevaluated_signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    rest = next((each.name for each in parameters if each.kind is each.VAR_POSITIONAL), "args")
    skipped = 1 if names[:1] in (["self"], ["cls"]) else 0

    def name(args: Arguments, kwargs: Keywords) -> Keywords:
        extra = {rest: args[len(names) :]} if len(args) > len(names) else {}
        return {**dict(zip(names[skipped:], args[skipped:], strict=False)), **extra, **kwargs}

    return name


def _function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if (wrapper := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        try:
            with wrapper:
                result = wrapper.body(function)(*args, **kwargs)
        except BaseException:
            # A job's time limit may strike in `__exit__`, and must not leave the wrapper current for the next job.
            wrapper.leave()
            raise
        # A lambda, a plain decorator or an object's `__call__` may hide that the work is async.
        if inspect.iscoroutine(result):
            wrapper.is_deferred = True
            return _awaited(wrapper, lambda: result)
        return wrapper.returned(result)

    return call


def _coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        if (wrapper := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        return await _awaited(wrapper, lambda: wrapper.body(function)(*args, **kwargs))

    return call


async def _awaited(wrapper: CallWrapper, work: Callable[[], Awaitable[Any]]) -> Any:
    with wrapper:
        result = await work()
    return wrapper.returned(result)


def wrap_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        if (wrapper := begin(args, kwargs)) is None:
            return (yield from function(*args, **kwargs))
        with wrapper:
            inner = wrapper.body(function)(*args, **kwargs)
        resume, value = inner.send, None
        while True:
            with wrapper:
                try:
                    item = resume(value)
                except StopIteration as stop:
                    result = stop.value
                    break
            wrapper.yielded(item)
            try:
                resume, value = inner.send, (yield item)
            except BaseException as error:
                resume, value = inner.throw, error
        wrapper.finish(result, None)
        return result

    return call


def wrap_async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        wrapper = begin(args, kwargs) or CallWrapper(context.get_current())
        with wrapper:
            inner = wrapper.body(function)(*args, **kwargs)
        resume, value = inner.asend, None
        while True:
            with wrapper:
                try:
                    item = await resume(value)
                except StopAsyncIteration:
                    break
            wrapper.yielded(item)
            try:
                resume, value = inner.asend, (yield item)
            except BaseException as error:
                # The event loop closes the generators that it finds left over in any order, so this may come second.
                if getattr(inner, "ag_frame", True) is None or getattr(inner, "ag_running", False):
                    wrapper.finish(None, error)
                    raise
                resume, value = inner.athrow, error
        wrapper.finish(None, None)

    return call
