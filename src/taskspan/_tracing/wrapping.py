"""Runs a function, coroutine, generator or async generator as one step, keeping its kind and its signature.

`traced(function, begin)` gives a wrapper of the same kind. At each call it asks `begin` for a `CallWrapper`, runs the
function with that wrapper's context current, and tells the wrapper what was yielded, returned or raised.

A job's time limit is an exception that a signal handler raises, so it can strike between any two lines here.
"""

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import Token
from types import FunctionType, MethodType
from typing import Any, TypeVar, cast

from opentelemetry import context
from opentelemetry.context import Context

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])
Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


def enter(inner_context: Context) -> Token[Context]:
    """Make a context current. That is undone if a time limit strikes here, so the thread's next job starts clean."""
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
    """One running call, as `traced` sees it. Subclasses start and end a span, and this class does nothing else.

    Within `with wrapper:` its context is current, and an exception that leaves the block finishes the wrapper.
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
        """Take note of an item that the function has yielded. This must never raise."""

    def returned(self, result: Any) -> Any:
        """The function has returned. Gives what its caller gets."""
        self.finish(result, None)
        return result

    def finish(self, result: object, error: BaseException | None) -> None:
        """End the step, with the function's result or its exception. This must never raise."""

    def __enter__(self) -> None:
        self._token = enter(self.context)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        # A generator may have a span of its own open across a `yield`.
        self.context = context.get_current()
        self.leave()
        if error is not None:
            self.finish(None, error)

    def leave(self) -> None:
        """Restore the context from before the `with` block. It is safe to call twice."""
        if self._token:
            leave(self._token)


Begin = Callable[[Arguments, Keywords], CallWrapper | None]
"""Starts the step of one call. `None` lets the function run as it is."""


def traced(function: F, begin: Begin) -> F:
    """Wrap `function` so that each call of it runs as the step that `begin` starts."""
    if type(function) in (FunctionType, MethodType):
        wraps = functools.wraps(function)
    else:
        # A mock keeps its state in its `__dict__`, which is no use on a copy.
        wraps = functools.wraps(function, updated=())
    if inspect.iscoroutinefunction(function):
        return cast(F, wraps(_wrap_coroutine(function, begin)))
    if inspect.isgeneratorfunction(function):
        wrapper = wrap_generator(function, begin)
    elif inspect.isasyncgenfunction(function):
        wrapper = wrap_async_generator(function, begin)
    else:
        return cast(F, wraps(_wrap_function(function, begin)))
    # The SDK's `beta_tool` takes any direct wrapper of a generator for a context manager, hence one in between.
    between = wraps(lambda *args, **kwargs: function(*args, **kwargs))
    return cast(F, functools.wraps(between)(wrapper))


def _wrap_function(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        wrapper = begin(args, kwargs)
        if wrapper is None:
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


def _wrap_coroutine(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    async def call(*args: Any, **kwargs: Any) -> Any:
        wrapper = begin(args, kwargs)
        if wrapper is None:
            return await function(*args, **kwargs)
        return await _awaited(wrapper, lambda: wrapper.body(function)(*args, **kwargs))

    return call


async def _awaited(wrapper: CallWrapper, work: Callable[[], Awaitable[Any]]) -> Any:
    with wrapper:
        result = await work()
    return wrapper.returned(result)


def wrap_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    """Wrap a generator function as `yield from` would, but with the step's context current only while it runs.

    `resume` is the generator's `send` or `throw`, whichever the consumer last used, and `value` is what to pass on.
    """

    def call(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        wrapper = begin(args, kwargs)
        if wrapper is None:
            return (yield from function(*args, **kwargs))
        with wrapper:
            inner = wrapper.body(function)(*args, **kwargs)
        resume = inner.send
        value = None
        while True:
            with wrapper:
                try:
                    item = resume(value)
                except StopIteration as stop:
                    result = stop.value
                    break
            wrapper.yielded(item)
            try:
                value = yield item
                resume = inner.send
            except BaseException as error:
                resume = inner.throw
                value = error
        wrapper.finish(result, None)
        return result

    return call


def wrap_async_generator(function: Callable[..., Any], begin: Begin) -> Callable[..., Any]:
    """The same as `wrap_generator`, for an async generator function."""

    async def call(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        wrapper = begin(args, kwargs) or CallWrapper(context.get_current())
        with wrapper:
            inner = wrapper.body(function)(*args, **kwargs)
        resume = inner.asend
        value = None
        while True:
            with wrapper:
                try:
                    item = await resume(value)
                except StopAsyncIteration:
                    break
            wrapper.yielded(item)
            try:
                value = yield item
                resume = inner.asend
            except BaseException as error:
                # The event loop closes leftover generators in any order, so it may have reached `inner` first.
                is_closed = getattr(inner, "ag_frame", True) is None
                if is_closed or getattr(inner, "ag_running", False):
                    wrapper.finish(None, error)
                    raise
                resume = inner.athrow
                value = error
        wrapper.finish(None, None)

    return call
