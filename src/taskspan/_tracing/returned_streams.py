"""Keeps a step open until the stream that its function returned is finished, closed or dropped."""

import dis
import functools
import inspect
import sys
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Callable
from contextlib import suppress
from types import AsyncGeneratorType, GeneratorType
from typing import Any, cast

from taskspan._tracing.wrapping import Step, async_generator_step, generator_step


def follow(step: Step, result: Any) -> Any:
    """What to return in place of `result`, of the same type, or `None` if it is no stream."""
    if type(result) is GeneratorType:
        # A generator that `types.coroutine` made is there to be awaited.
        return None if result.gi_code.co_flags & inspect.CO_ITERABLE_COROUTINE else _follow_generator(step, result)
    if type(result) is AsyncGeneratorType:
        return _follow_async_generator(step, result)
    response = getattr(sys.modules.get("starlette.responses"), "Response", None)
    if response and issubclass(type(result), response) and (body := vars(result).get("body_iterator")) is not None:
        result.body_iterator = _follow_async_generator(step, body if type(body) is AsyncGeneratorType else _items(body))
        if hasattr(result, "stream_response"):
            _end_with_sending(step, result)
        return result
    return None


def _end_with_sending(step: Step, response: Any) -> None:
    """Starlette does not close the body when a client disconnects, and it may be long before that is collected."""
    # Weak, so that a response which is never sent is freed at once. A subagent may have put a function here already.
    sender = response.stream_response
    original = weakref.WeakMethod(sender) if inspect.ismethod(sender) else functools.partial(_itself, sender)

    async def stream_response(*args: Any, **kwargs: Any) -> Any:
        try:
            return await cast(Any, original())(*args, **kwargs)
        finally:
            step.finish(None, GeneratorExit())

    response.stream_response = stream_response


def _itself(value: Any) -> Any:
    return value


def _follow_generator(step: Step, inner: Any) -> Any:
    outer = _wrap(generator_step, step, inner, _Started(inner) if inner.gi_suspended else inner)
    if inner.gi_suspended:
        next(outer)
    return outer


def _follow_async_generator(step: Step, inner: Any) -> Any:
    # Python 3.11 has no `ag_suspended`.
    frame = inner.ag_frame
    at_yield = frame is not None and frame.f_code.co_code[frame.f_lasti] == dis.opmap["YIELD_VALUE"]
    has_started = getattr(inner, "ag_suspended", at_yield)
    outer = _wrap(async_generator_step, step, inner, _Started(inner) if has_started else inner)
    if has_started:
        with suppress(StopIteration):
            outer.asend(None).send(None)
    return outer


def _wrap(as_step: Callable[..., Any], step: Step, inner: Any, source: Any) -> Any:
    # A generator that never started runs no code when it is closed or dropped, but it lets go of its arguments.
    argument = _Argument()
    weakref.finalize(argument, step.finish, None, GeneratorExit())
    outer = as_step(lambda held: held.source, lambda *_: step)(argument)
    argument.source = source
    outer.__name__, outer.__qualname__ = inner.__name__, inner.__qualname__
    return outer


class _Argument:
    source: Any


class _Started:
    """A generator that has begun, and so can be sent a value. This lets its wrapper begin without taking an item."""

    def __init__(self, generator: Any) -> None:
        self._generator = generator
        self._is_first = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._generator, name)

    def send(self, value: object) -> Any:
        is_first, self._is_first = self._is_first, False
        return None if is_first else self._generator.send(value)

    async def asend(self, value: object) -> Any:
        is_first, self._is_first = self._is_first, False
        return None if is_first else await self._generator.asend(value)


async def _items(body: AsyncIterable[Any]) -> AsyncGenerator[Any, None]:
    async for item in body:
        yield item
