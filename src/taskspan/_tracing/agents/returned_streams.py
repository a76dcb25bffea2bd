"""Keeps a step open until the stream that its function returned is finished, closed or dropped."""

import dis
import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType
from typing import Any

from taskspan._tracing.wrapping import CallWrapper, wrap_async_generator, wrap_generator


def follow(wrapper: CallWrapper, result: Any) -> Any:
    """What to return in place of `result`, of the same type, or `None` if it is no stream."""
    if type(result) is GeneratorType:
        if result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE:
            # A generator that `types.coroutine` made is there to be awaited.
            return None
        return _follow_generator(wrapper, result)
    if type(result) is AsyncGeneratorType:
        return _follow_async_generator(wrapper, result)
    response_class = getattr(sys.modules.get("starlette.responses"), "Response", None)
    if response_class and issubclass(type(result), response_class):
        return _follow_response(wrapper, result)
    return None


def _follow_response(wrapper: CallWrapper, response: Any) -> Any:
    """Follow the body of a Starlette response, in place. Gives `None` if the response is not streamed."""
    body = vars(response).get("body_iterator")
    if body is None:
        return None
    if type(body) is not AsyncGeneratorType:
        body = _items(body)
    response.body_iterator = _follow_async_generator(wrapper, body)
    if hasattr(response, "stream_response"):
        _end_with_sending(wrapper, response)
    return response


def _end_with_sending(wrapper: CallWrapper, response: Any) -> None:
    """Finish `wrapper` when Starlette stops sending the response.

    Starlette does not close the body when a client disconnects, and it may be long before the body is collected.
    """
    # Weak, so that a response which is never sent is freed at once. A subagent may have put a function here already.
    sender = response.stream_response
    original: Callable[[], Any] = functools.partial(_itself, sender)
    if inspect.ismethod(sender):
        original = weakref.WeakMethod(sender)

    async def stream_response(*args: Any, **kwargs: Any) -> Any:
        try:
            return await original()(*args, **kwargs)
        finally:
            wrapper.finish(None, GeneratorExit())

    response.stream_response = stream_response


def _itself(value: Any) -> Any:
    return value


def _follow_generator(wrapper: CallWrapper, inner: Any) -> Any:
    """Wrap a generator. If it has started, the wrapper is started too, which takes no item from it."""
    outer = _wrap(wrap_generator, wrapper, inner, inner.gi_suspended)
    if inner.gi_suspended:
        next(outer)
    return outer


def _follow_async_generator(wrapper: CallWrapper, inner: Any) -> Any:
    """The same as `_follow_generator`. Starting the wrapper awaits nothing, so that needs no event loop."""
    # Python 3.11 has no `ag_suspended`.
    frame = inner.ag_frame
    at_yield = frame is not None and frame.f_code.co_code[frame.f_lasti] == dis.opmap["YIELD_VALUE"]
    has_started = getattr(inner, "ag_suspended", at_yield)
    outer = _wrap(wrap_async_generator, wrapper, inner, has_started)
    if has_started:
        with suppress(StopIteration):
            outer.asend(None).send(None)
    return outer


def _wrap(wrap_function: Callable[..., Any], wrapper: CallWrapper, inner: Any, has_started: bool) -> Any:
    """Make a generator that passes on the items of `inner`, and finishes `wrapper` when it ends or is dropped."""
    source = _Source(inner, has_started)
    # A generator that never started runs no code when it is closed or dropped, but it lets go of its arguments.
    weakref.finalize(source, wrapper.finish, None, GeneratorExit())
    outer = wrap_function(_itself, lambda *_: wrapper)(source)
    source.outer = weakref.ref(outer)
    outer.__name__ = inner.__name__
    outer.__qualname__ = inner.__qualname__
    return outer


class _Source:
    """The application's generator, as its wrapper sees it."""

    outer: Callable[[], object]

    def __init__(self, generator: Any, has_started: bool) -> None:
        self._generator = generator
        # A generator that has begun can be sent a value, so its wrapper has to begin too, without taking an item.
        self._skips_send = has_started

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def send(self, value: object) -> Any:
        if self._skips_send:
            self._skips_send = False
            return None
        return self._generator.send(value)

    async def asend(self, value: object) -> Any:
        if self._skips_send:
            self._skips_send = False
            return None
        return await self._generator.asend(value)

    def throw(self, error: BaseException) -> Any:
        self._let_go_if_dropped(error)
        return self._generator.throw(error)

    async def athrow(self, error: BaseException) -> Any:
        self._let_go_if_dropped(error)
        return await self._generator.athrow(error)

    def _let_go_if_dropped(self, error: BaseException) -> None:
        """If the wrapper is being closed because it was dropped, drop the generator and do not close it.

        The application may still hold the generator. If it does not, Python closes the generator anyway.
        """
        if self.outer() is None:
            self._generator = None
            raise error


async def _items(body: AsyncIterable[Any]) -> AsyncGenerator[Any, None]:
    async for item in body:
        yield item
