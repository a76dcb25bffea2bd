"""A response of the Messages API as plain data, whole or built up from a stream's events.

`event_stream` goes the other way, from a whole message to the events that would stream it.
"""

import dataclasses
import json
import time
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec

from taskspan._messages.request import Block, blocks, field
from taskspan._messages.usage import Usage, read_usage

DELTA = "content_block_delta"
BROKEN = ("connection_error", "client_timeout_error")

_decode = msgspec.json.Decoder().decode
_FINISH_REASONS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_call"}
_TEXT_FIELD_BY_DELTA = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


@dataclasses.dataclass(slots=True)
class RawResponse:
    """An HTTP response as it was sent."""

    status: int
    body: str | None = None
    events: list[tuple[str | None, str]] = dataclasses.field(default_factory=list)
    """The name and the data of each event of a stream."""

    broken: str | None = None
    """The `error.type` of a connection that failed or timed out."""

    organization: str | None = None
    is_retried: bool = False
    """Whether the SDK started the call over after this response."""

    def reply(self) -> "Reply":
        """Parse the body or the events."""
        reply = Reply()
        if self.body and self.status < 300:
            reply = Reply.from_json(self.body)
        for name, data in self.events:
            reply.feed(name, data)
        return reply


class Reply:
    """A response, given whole or fed one stream event at a time.

    `complete` is true once the whole message has arrived, and `error` is the API's error object, if it sent one.
    """

    def __init__(self, message: dict[str, Any] | None = None) -> None:
        self.error: dict[str, Any] | None = None
        if message and message.get("error") and not (message.get("content") or message.get("usage")):
            # A gateway may report a failure under HTTP 200.
            error = message["error"]
            message = None
            self.error = error if isinstance(error, dict) else {"message": error}
        self.message: dict[str, Any] = message or {}
        """The message's fields. Call `content` for its content, which a stream does not fill in here."""

        self.outline: list[Block] = blocks(message)
        """The blocks, of which only tool calls and results are sure to be filled in."""

        self.complete = message is not None
        self.first_chunk_at: int | None = None
        self.usage_at_start: object = None
        """The `usage` with which a stream began."""

        self.started_at: dict[int, int] = {}
        """When each block of a stream began, by the block's `id()`."""

        self.deltas: list[str] = []
        """The data of the delta events that are yet to be parsed."""

        self._by_index: dict[int, Block] = {}
        self._arguments: dict[int, str] = {}
        self._usage: tuple[object, Usage | None] = (None, None)

    @classmethod
    def from_json(cls, body: str | bytes) -> "Reply":
        """A body that was cut, or is no message at all, gives a reply that is not complete."""
        return cls(_parse_object(body) or None)

    def usage(self) -> Usage | None:
        """Return the usage so far, or `None` if it is missing or unusable."""
        # A stream replaces the whole `usage` object, so the parsed value holds while the object is the same.
        current = self.message.get("usage")
        parsed_from, usage = self._usage
        if current is not parsed_from:
            usage = read_usage(current)
            self._usage = (current, usage)
        return usage

    @property
    def finish_reason(self) -> str:
        """The stop reason in OpenTelemetry's words. A reply that is not complete has `error`."""
        reason = self.message.get("stop_reason")
        if self.complete and isinstance(reason, str):
            return _FINISH_REASONS.get(reason, reason)
        return "error"

    def content(self) -> list[Block]:
        """Return the content blocks, filled in with every delta that has arrived."""
        self._apply_deltas()
        for index in list(self._arguments):
            self._parse_arguments(index)
        return self.outline

    def feed(self, name: str | None, data: str) -> Block | None:
        """Take one server-sent event, and return the tool call that it completed, if any."""
        if name == DELTA:
            # Nearly all events are these, and most calls never need their text: they are parsed on demand.
            self.deltas.append(data)
            if self.first_chunk_at is None:
                self.first_chunk_at = time.time_ns()
            return None
        event = _parse_object(data)
        kind = event.get("type") or name
        if kind == DELTA:
            return self.feed(kind, data)
        if kind == "message_start":
            self.message = event.get("message") or {}
            self.usage_at_start = self.message.get("usage")
            self.outline = blocks(self.message)
            self._by_index = dict(enumerate(self.outline))
        elif kind == "content_block_start":
            self._start(event.get("index", 0), event.get("content_block") or {})
        elif kind == "content_block_stop":
            return self._stop(event.get("index", 0), bool(event.get("incomplete")))
        elif kind == "message_delta":
            # These counts replace the earlier ones, and may be lower.
            usage = {**_without_nulls(self.message.get("usage")), **_without_nulls(event.get("usage"))}
            self.message.update(_without_nulls(event.get("delta")), usage=usage)
        elif kind == "message_stop":
            self.complete = True
        elif kind == "error":
            self.error = _without_nulls(event.get("error"))
        return None

    def _start(self, index: int, block: Block) -> None:
        self._by_index[index] = block
        self.outline.append(block)
        self.started_at[id(block)] = time.time_ns()
        if block.get("type") == "fallback":
            self.message["model"] = field(block, "to", "model")

    def _stop(self, index: int, incomplete: bool) -> Block | None:
        """End a block, and return it if it is a whole tool call. An incomplete block leaves the content."""
        block = self._by_index.get(index, {})
        if "input" in block:
            self._apply_deltas()
            self._parse_arguments(index)
        if incomplete:
            self.outline = [other for other in self.outline if other is not block]
            self.message["incomplete_content"] = [block]
            return None
        return block if block.get("type") == "tool_use" else None

    def _apply_deltas(self) -> None:
        """Parse the waiting deltas into their blocks. Pieces of text are gathered first and joined once."""
        deltas, self.deltas = self.deltas, []
        pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        for event in map(_parse_object, deltas):
            index = event.get("index", 0)
            delta = event.get("delta") or {}
            block = self._by_index.get(index, {})
            name = _TEXT_FIELD_BY_DELTA.get(delta.get("type", ""))
            if name:
                pieces[index, name].append(delta.get(name) or "")
            elif delta.get("type") == "citations_delta":
                block["citations"] = [*(block.get("citations") or ()), delta.get("citation")]
            else:
                block.update({name: value for name, value in delta.items() if name != "type"})
        for (index, name), texts in pieces.items():
            if name == "partial_json":
                self._arguments[index] = self._arguments.get(index, "") + "".join(texts)
            elif index in self._by_index:
                block = self._by_index[index]
                block[name] = (block.get(name) or "") + "".join(texts)

    def _parse_arguments(self, index: int) -> None:
        """Set a tool call's input from its streamed JSON. JSON that was cut short is kept as text."""
        text = self._arguments.pop(index, "")
        if text and index in self._by_index:
            try:
                self._by_index[index]["input"] = json.loads(text)
            except ValueError:
                self._by_index[index]["input"] = text


def _parse_object(data: str | bytes) -> dict[str, Any]:
    try:
        try:
            event = _decode(data)
        except ValueError:
            # The SDK's slower parser also accepts NaN and lone surrogates.
            event = json.loads(data)
    except ValueError:
        # The last event of a body that was cut. What that means to the application is for the SDK to say.
        return {}
    return event if isinstance(event, dict) else {}


def _without_nulls(fields: Any) -> dict[str, Any]:
    if not isinstance(fields, dict):
        return {}
    return {name: value for name, value in fields.items() if value is not None}


_ENDING_FIELDS = ("stop_reason", "stop_sequence", "stop_details", "container")


def event_stream(message: dict[str, Any]) -> bytes:
    """Encode a whole message as the server-sent events that would stream it."""
    return "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in _events(message)).encode()


def _events(message: dict[str, Any]) -> Iterator[dict[str, Any]]:
    ending = {name: message[name] for name in _ENDING_FIELDS if name in message}
    yield {"type": "message_start", "message": {**message, **dict.fromkeys(ending), "content": []}}
    for index, block in enumerate(message.get("content") or ()):
        start, delta = _split(block)
        yield {"type": "content_block_start", "index": index, "content_block": start}
        if delta:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": ending, "usage": message.get("usage") or {}}
    yield {"type": "message_stop"}


def _split(block: Block) -> tuple[Block, Block | None]:
    """Split a block into the empty block that starts it in a stream, and the delta that fills it, if any."""
    kind = block.get("type")
    if kind in ("text", "thinking"):
        return {**block, kind: ""}, {"type": f"{kind}_delta", kind: block.get(kind, "")}
    if "input" in block:
        return {**block, "input": {}}, {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    return block, None
