"""Functions that run in a tool's place during a replay, and are sync, async or generators as the tool is.

`stand_in` gives what the tape recorded. `stubbed` calls a stub: the user's function for the calls that a tape lacks.
"""

import asyncio
import contextvars
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from taskspan._base.parameters import unevaluated_signature
from taskspan._replay.signatures import result_type
from taskspan._replay.tape import entries, exceptions
from taskspan._replay.tape.values import decode

Stubs = Mapping[str, Callable[..., Any]]


def checked_stubs(stubs: object, live_tools: tuple[str, ...] = ()) -> Stubs:
    """Check the `stubs` that a user gave, and return a copy. Raises `TypeError` or `ValueError`."""
    if stubs is None:
        return {}
    if not isinstance(stubs, Mapping) or not all(isinstance(name, str) for name in stubs):
        raise TypeError('stubs must map the names of tools to functions, as in {"find_order": find}')
    for name, stub in stubs.items():
        if not callable(stub):
            raise TypeError(f"the stub for {name!r} must be a function, such as lambda **arguments: ...")
        if name in live_tools:
            raise ValueError(f"the tool {name!r} cannot both have a stub and run for real")
    return dict(stubs)


def why_unfit(stub: Callable[..., Any], arguments: Any) -> str | None:
    """Say why a stub cannot take these arguments, or return `None` if it can.

    This is checked before the call, since a tool runner would pass a `TypeError` to the model as the tool's failure.
    """
    try:
        unevaluated_signature(stub).bind(**arguments)
    except TypeError as error:
        return str(error)
    except ValueError:
        # A built-in function may have no signature.
        return None
    return None


def stubbed(function: Any, stub: Callable[..., Any], arguments: Any, is_awaited: bool) -> Callable[..., Any]:
    """Wrap a stub, sync or async, in a function of the same kind as the tool's `function`."""

    def plain(*_: Any, **__: Any) -> Any:
        result = stub(**arguments)
        return _run_in_thread(result) if inspect.iscoroutine(result) else result

    async def coroutine(*_: Any, **__: Any) -> Any:
        result = stub(**arguments)
        return await result if inspect.isawaitable(result) else result

    def generator(*_: Any, **__: Any) -> Iterator[Any]:
        items = plain()
        if isinstance(items, AsyncIterable):
            items = _run_in_thread(_listed(items))
        yield from items

    async def async_generator(*_: Any, **__: Any) -> AsyncIterator[Any]:
        items = await coroutine()
        if isinstance(items, AsyncIterable):
            items = await _listed(items)
        for item in items:
            yield item

    return of_same_kind(function, is_awaited, plain, coroutine, generator, async_generator)


def _run_in_thread(coroutine: Any) -> Any:
    """Run a coroutine to its end in another thread, since this thread may be running an event loop."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(contextvars.copy_context().run, asyncio.run, coroutine).result()


async def _listed(items: AsyncIterable[Any]) -> list[Any]:
    return [item async for item in items]


def stand_in(
    function: Any, tool_function: Any, entry: entries.ToolLine, cancelled_error: Callable[[], Exception]
) -> Callable[..., Any]:
    """Make a function of the same kind as `function` that yields, returns or raises what the tape recorded.

    The values get the types that `tool_function` declares. If the recorded call was cancelled, the function raises what
    `cancelled_error` gives. Raises `NotStored` if the tape could not hold a value.
    """
    items = [decode(item, result_type(tool_function, of_items=True)) for item in entry.items or ()]
    result = None if entry.raised else decode(entry.result, result_type(tool_function, of_items=False))

    def plain(*_: Any, **__: Any) -> Any:
        if entry.cancelled:
            raise cancelled_error()
        if entry.raised:
            raise exceptions.rebuild(entry.raised)
        return result

    async def coroutine(*_: Any, **__: Any) -> Any:
        return plain()

    def generator(*_: Any, **__: Any) -> Generator[Any, Any, Any]:
        # Not `yield from`: a list's iterator takes no `send`.
        for item in items:  # noqa: UP028
            yield item
        return plain()

    async def async_generator(*_: Any, **__: Any) -> AsyncIterator[Any]:
        for item in items:
            yield item
        plain()

    return of_same_kind(function, entry.deferred, plain, coroutine, generator, async_generator)


def of_same_kind(
    function: Any,
    is_awaited: bool,
    plain: Callable[..., Any],
    coroutine: Callable[..., Awaitable[Any]],
    generator: Callable[..., Iterator[Any]],
    async_generator: Callable[..., AsyncIterator[Any]],
) -> Callable[..., Any]:
    """Choose the version of `function`'s kind. `is_awaited` marks a sync function whose result is awaited."""
    if inspect.isasyncgenfunction(function):
        return async_generator
    if inspect.isgeneratorfunction(function):
        return generator
    if is_awaited or inspect.iscoroutinefunction(function):
        return coroutine
    return plain
