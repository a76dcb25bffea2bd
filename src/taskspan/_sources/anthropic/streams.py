"""Follows a response's body to its end, however it is read: as events, as bytes, or not at all."""

import copy
import functools
import inspect
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from typing import Any

import anthropic

from taskspan._base.guard import guarded
from taskspan._messages.reply import BROKEN, DELTA, Reply
from taskspan._messages.request import Block
from taskspan._records.steps import Attempt, Failure
from taskspan._sources.anthropic.sdk_values import failure_in, failure_of

PLAIN_EVENTS = "taskspan_plain_events"
"""An extension of a response whose body is server-sent events, whatever framing its client expects."""

_WRAPPED_METHODS = ("close", "aclose", "iter_bytes", "aiter_bytes")

_open_bodies: dict[int, "Body"] = {}
"""By the `id()` of the HTTP response."""


class Body:
    """Fills in an attempt as the body of its response is read.

    A body ends exactly once: at its last event, on an error, or when the response is exhausted, closed or dropped.
    It holds the response weakly, so that a dropped response ends the body at once. Until then, it replaces the
    response's methods for closing and for reading bytes.
    """

    def __init__(self, attempt: Attempt, response: Any, client: Any, is_stream: bool) -> None:
        self.attempt = attempt
        self._client = client
        self._is_stream = is_stream
        self._reply = Reply()
        attempt.reply = self._reply if response.is_success else None
        self.on_end: Callable[[Reply | None, Failure | None], None] | None = None
        self.on_tool_use: Callable[[Block], None] | None = None
        self.is_parsed = False
        """Whether a stream is parsing the bytes into events."""

        self.chunks: list[bytes] = []
        self._is_reading = False
        """The HTTP client closes a response from within its last read, before the last data is handed over."""

        self._response = weakref.ref(response)
        self._key = id(response)
        self._content_type = response.headers.get("content-type", "")
        _open_bodies[self._key] = self
        self._finalizer = weakref.finalize(response, self.end)
        for name in _WRAPPED_METHODS:
            wrapper = getattr(self, f"_{name}")
            original = getattr(type(response), name)
            setattr(response, name, functools.partial(wrapper, original))

    def on_event(self, event: Any) -> None:
        # Nearly all events are deltas, which only have to be put aside.
        if event.event == DELTA and self._reply.first_chunk_at and not self.attempt.raw:
            self._reply.deltas.append(event.data)
        else:
            self._read_event(event)

    @guarded
    def _read_event(self, event: Any) -> None:
        if _open_bodies.get(self._key) is not self:
            return
        if self.attempt.raw:
            self.attempt.raw.events.append((event.event, event.data))
        block = self._reply.feed(event.event, event.data)
        if block and self.on_tool_use:
            self.on_tool_use(block)
        # This is not left to the end of the body, since an application may stop reading at the last event.
        if self._reply.complete or self._reply.error is not None:
            self.end()

    @guarded
    def end(self, error: BaseException | None = None, *, is_exhausted: bool = False) -> None:
        """Finish the attempt and call `on_end`. `is_exhausted` says that the response had no more to read."""
        if _open_bodies.get(self._key) is not self:
            return
        # A finalizer may end the body from another thread. The pop is atomic, so only one caller goes on.
        if _open_bodies.pop(self._key, None) is None:
            return
        self._finalizer.detach()
        response = self._response()
        if response is not None:
            for name in _WRAPPED_METHODS:
                vars(response).pop(name, None)
        attempt = self.attempt
        on_end = self.on_end
        failure = failure_of(error) if error else None
        self.on_end = self.on_tool_use = None
        try:
            if not self.is_parsed:
                self._read_bytes(self.chunks or already_read(response))
            failure = failure_in(attempt.reply) or failure
            is_complete = attempt.reply and attempt.reply.complete
            if is_exhausted and not failure and not is_complete:
                failure = Failure("api_error", "The response ended before its last event.")
            if attempt.raw and failure and failure.type in BROKEN:
                attempt.raw.broken = failure.type
        finally:
            if on_end:
                on_end(attempt.reply, failure)

    def _read_bytes(self, chunks: list[bytes]) -> None:
        """Parse a body that was not read as events, such as one that the application read as bytes."""
        if not self._is_stream:
            return read_message(self.attempt, b"".join(chunks))
        for name, data in events_in(chunks, self._content_type, self._client):
            self._reply.feed(name, data)
            if self.attempt.raw:
                self.attempt.raw.events.append((name, data))
        # The events were all read just now, which says nothing of when they came.
        self._reply.first_chunk_at = None
        self._reply.started_at.clear()

    def watch(self, items: Iterator[Any], on_item: Callable[[Any], object]) -> Iterator[Any]:
        """Yield the events or chunks, showing each to `on_item` first, and end the body when they stop."""
        try:
            self._is_reading = True
            for item in items:
                self._is_reading = False
                on_item(item)
                yield item
                self._is_reading = True
        except BaseException as error:
            self.end(error)
            raise
        self.end(is_exhausted=True)

    async def watch_async(self, items: AsyncIterator[Any], on_item: Callable[[Any], object]) -> AsyncIterator[Any]:
        try:
            self._is_reading = True
            async for item in items:
                self._is_reading = False
                on_item(item)
                yield item
                self._is_reading = True
        except BaseException as error:
            self.end(error)
            raise
        self.end(is_exhausted=True)

    def _close(self, close: Callable[[Any], Any]) -> Any:
        response = self._response()
        if not self._is_reading:
            self.end()
        if response is None:
            return None
        return close(response)

    async def _aclose(self, close: Callable[[Any], Any]) -> None:
        closing = self._close(close)
        if closing is not None:
            await closing

    def _iter_bytes(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        chunks = read(self._response(), *args, **kwargs)
        return chunks if self.is_parsed else self.watch(chunks, self.chunks.append)

    def _aiter_bytes(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        chunks = read(self._response(), *args, **kwargs)
        return chunks if self.is_parsed else self.watch_async(chunks, self.chunks.append)


def body_of(response: Any) -> Body | None:
    """Return the `Body` that follows an HTTP response, or `None` if there is none or it has ended."""
    return _open_bodies.get(id(response))


def read_message(attempt: Attempt, content: bytes) -> None:
    """Fill in an attempt from a whole response that is no stream."""
    if attempt.raw:
        attempt.raw.body = content.decode(errors="replace") or None
    if attempt.status is not None and attempt.status < 300:
        attempt.reply = Reply.from_json(content)


def events_in(chunks: list[bytes], content_type: str, client: Any) -> list[tuple[str | None, str]]:
    """Return the name and data of each whole event in the bytes. Bedrock has a framing of its own."""
    is_plain = "text/event-stream" in content_type
    decoder = anthropic._streaming.SSEDecoder() if is_plain else client._make_sse_decoder()
    events = []
    with suppress(ValueError):
        for event in decoder.iter_bytes(iter(chunks)):
            events.append((event.event, event.data))
    return events


def already_read(response: Any) -> list[bytes]:
    """The body of a response that came already read, as from a cache."""
    try:
        return [response.content]
    except (AttributeError, RuntimeError):
        return []


def end_when_dropped(stream: Any, body: Body) -> None:
    """An older SDK's stream is in a cycle with its generator. Reading from a copy lets a dropped one end at once."""
    if "_iterator" in vars(stream):
        twin = copy.copy(stream)
        del twin._iterator
        stream._iterator = twin.__stream__()
        weakref.finalize(stream, lambda: None if body.chunks else body.end())


def _watched(response: Any, parse: Callable[[], Any]) -> Any:
    """Call `parse` for a response's events. The response's `Body` watches the first such reader only."""
    body = body_of(response)
    if body is None or body.is_parsed:
        return parse()
    # This is set first, since `parse` may ask for the bytes at once.
    body.is_parsed = True
    events = parse()
    if inspect.isasyncgen(events):
        return body.watch_async(events, body.on_event)
    return body.watch(events, body.on_event)


def wrap_events(iter_events: Callable[..., Any]) -> Callable[..., Any]:
    """Patch the method through which a stream, sync or async, gets its events."""

    @functools.wraps(iter_events)
    def watched(stream: Any) -> Any:
        response = getattr(stream, "response", None)
        extensions = getattr(response, "extensions", None)
        if isinstance(extensions, dict) and PLAIN_EVENTS in extensions:
            stream._decoder = anthropic._streaming.SSEDecoder()
        return _watched(response, lambda: iter_events(stream))

    return watched


def wrap_raw_events(original: Any) -> Any:
    """Middleware reads events through this static method."""

    @functools.wraps(original)
    def watched(response: Any) -> Any:
        return _watched(response, lambda: original(response))

    return staticmethod(watched)
