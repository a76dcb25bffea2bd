"""The JSON shapes of OTLP, Jaeger, Tempo and OpenTelemetry's console exporter. Fields are spelled as in the JSON.

The spans in a file or a response, in any format that the readers know.
"""

import io
import json
from base64 import b64decode
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, convert

from taskspan._files.json_documents import DocumentTooLargeError, read_documents
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.tree.span import Event, Span
from taskspan._reading.tree.span_parser import parsed

_Nanoseconds = Annotated[int, Meta(ge=0, le=2**63 - 1)]
_Microseconds = Annotated[float, Meta(ge=0, le=2**52)]
_ERROR_CODES = (2, "2", "STATUS_CODE_ERROR")


class _Value(Struct, gc=False):
    stringValue: str | None = None
    intValue: int | None = None
    doubleValue: float | None = None
    boolValue: bool | None = None
    arrayValue: "_Array | None" = None
    kvlistValue: "_Pairs | None" = None


class _Pair(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Array(Struct, gc=False):
    values: list[_Value] | None = None


class _Pairs(Struct, gc=False):
    values: list[_Pair] | None = None


class _OtlpEvent(Struct, gc=False):
    name: str = ""
    attributes: list[_Pair] | None = None


class _OtlpStatus(Struct, gc=False):
    code: int | str = 0
    message: str = ""


class _OtlpSpan(Struct, gc=False):
    traceId: str
    spanId: str
    parentSpanId: str | None = None
    traceState: str | None = None
    name: str = ""
    startTimeUnixNano: _Nanoseconds = 0
    endTimeUnixNano: _Nanoseconds = 0
    attributes: list[_Pair] | None = None
    events: list[_OtlpEvent] | None = None
    status: _OtlpStatus | None = None


class _OtlpScopeSpans(Struct, gc=False):
    spans: list[_OtlpSpan] | None = None


class _Resource(Struct, gc=False):
    scopeSpans: list[_OtlpScopeSpans] | None = None
    instrumentationLibrarySpans: list[_OtlpScopeSpans] | None = None


class _Tag(Struct, gc=False):
    key: str = ""
    value: Any = None


class _Log(Struct, gc=False):
    fields: list[_Tag] | None = None


class _Reference(Struct, gc=False):
    spanID: str
    traceID: str = ""
    refType: str = "CHILD_OF"


class _JaegerSpan(Struct, gc=False):
    traceID: str
    spanID: str
    parentSpanID: str | None = None
    operationName: str = ""
    references: list[_Reference] | None = None
    startTime: _Microseconds = 0
    duration: _Microseconds = 0
    tags: list[_Tag] | None = None
    logs: list[_Log] | None = None


class _ConsoleContext(Struct, gc=False):
    trace_id: str = ""
    span_id: str = ""
    trace_state: str = ""


class _ConsoleEvent(Struct, gc=False):
    name: str = ""
    attributes: dict[str, Any] | None = None


class _ConsoleSpan(Struct, gc=False):
    """What the Python SDK's `ConsoleSpanExporter` prints for each span."""

    context: _ConsoleContext
    start_time: datetime
    end_time: datetime
    name: str = ""
    parent_id: str | None = None
    status: dict[str, Any] = {}
    attributes: dict[str, Any] | None = None
    events: list[_ConsoleEvent] | None = None


class Document(Struct, gc=False):
    """One JSON value that holds spans, in any of the envelopes that they come in."""

    resourceSpans: list[_Resource] | None = None
    batches: list[_Resource] | None = None
    result: "Document | None" = None
    trace: "Document | None" = None
    data: "list[Document] | None" = None
    spans: list[_JaegerSpan] | None = None
    status: Any = None
    errors: Any = None
    context: Any = None
    """Only the console exporter writes it. Its document is one span, which `console_span` reads."""

    def read(self) -> list[Span] | None:
        """`None` if it is JSON of some other kind. Raises `ValueError` for a malformed id."""
        if (resources := self.resourceSpans if self.batches is None else self.batches) is not None:
            return list(_otlp_spans(resources))
        if self.spans is not None:
            return [_jaeger_span(span) for span in self.spans]
        if self.trace is not None:
            return self.trace.read() or []
        if self.data is not None:
            traces = [trace.read() for trace in self.data]
            return None if None in traces else [span for trace in traces for span in trace or ()]
        return self.result.read() if self.result else None

    @property
    def is_partial(self) -> bool:
        return self.status in ("PARTIAL", 1) or bool(self.errors)


def _otlp_spans(resources: list[_Resource]) -> Iterator[Span]:
    for resource in resources:
        for scope in resource.scopeSpans or resource.instrumentationLibrarySpans or ():
            for span in scope.spans or ():
                attributes, status = _attributes(span.attributes), span.status
                unparsed = Span(
                    _shared_id(span.traceId, 32),
                    _hex_id(span.spanId, 16),
                    _parent_id(span.parentSpanId),
                    span.name,
                    span.startTimeUnixNano,
                    span.endTimeUnixNano,
                    status is not None and status.code in _ERROR_CODES,
                    attributes,
                    [_event(each.name, _attributes(each.attributes)) for each in span.events] if span.events else (),
                    status.message if status else "",
                    span.traceState or "",
                )
                yield parsed(unparsed)


def _attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
    # This is the inner loop of `stats`, so the two common types make no call.
    return {
        pair.key: value.stringValue or value.intValue or _plain(value)
        for pair in pairs or ()
        if (value := pair.value) is not None
    }


def _plain(value: _Value) -> Any:
    if value.intValue is not None:
        return value.intValue
    if value.boolValue is not None:
        return value.boolValue
    if value.doubleValue is not None:
        return value.doubleValue
    if value.arrayValue is not None:
        return [item.stringValue or _plain(item) for item in value.arrayValue.values or ()]
    return value.stringValue if value.kvlistValue is None else _attributes(value.kvlistValue.values)


def _jaeger_span(span: _JaegerSpan) -> Span:
    tags = {tag.key: tag.value for tag in span.tags or ()}
    trace_id = _shared_id(span.traceID, 32)
    # Jaeger turns a link into a FOLLOWS_FROM reference, and a parent that is also linked to into one as well.
    references = sorted(span.references or (), key=lambda each: each.refType != "CHILD_OF")
    parents = (each.spanID for each in references if _shared_id(each.traceID or trace_id, 32) == trace_id)
    unparsed = Span(
        trace_id,
        _hex_id(span.spanID, 16),
        _parent_id(next(parents, span.parentSpanID)),
        span.operationName,
        int(span.startTime) * 1000,
        int(span.startTime + span.duration) * 1000,
        tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
        tags,
        [_event("", {field.key: field.value for field in log.fields or ()}) for log in span.logs or ()],
        str(tags.get("otel.status_description", "")),
        str(tags.get("w3c.tracestate", "")),
    )
    return parsed(unparsed)


def console_span(value: object) -> Span:
    """Raises `ValueError` if `value` is not what the console exporter prints."""
    span = convert(value, _ConsoleSpan)
    start, end = (
        (each.replace(tzinfo=each.tzinfo or UTC) - datetime.fromtimestamp(0, UTC)) // timedelta(microseconds=1) * 1000
        for each in (span.start_time, span.end_time)
    )
    unparsed = Span(
        _shared_id(span.context.trace_id.removeprefix("0x"), 32),
        _hex_id(span.context.span_id.removeprefix("0x"), 16),
        _parent_id((span.parent_id or "").removeprefix("0x")),
        span.name,
        start,
        end,
        span.status.get("status_code") == "ERROR",
        span.attributes or {},
        [Event(each.name, each.attributes or {}) for each in span.events or ()],
        str(span.status.get("description") or ""),
        span.context.trace_state,
    )
    return parsed(unparsed)


def _event(name: str, attributes: dict[str, Any]) -> Event:
    """Jaeger keeps an event's name among its attributes."""
    return Event(name or str(attributes.get("event", "")), attributes)


def _hex_id(text: str, digits: int) -> str:
    """An id in full lower-case hex. It may come in base64, or without its leading zeros."""
    try:
        raw = b64decode(text, "-_", validate=True) if text[-1] == "=" else bytes.fromhex(text.zfill(digits))
    except (IndexError, ValueError):
        raise ValueError("an id is neither hex nor base64") from None
    if len(raw) * 2 > digits:
        raise ValueError("an id is too long")
    return raw.hex().zfill(digits)


# Cached so that the spans of a trace, and the children of a span, share one string.
_shared_id = lru_cache(maxsize=1024)(_hex_id)


@lru_cache(maxsize=1024)
def _parent_id(text: str | None) -> str | None:
    return parent if text and (parent := _hex_id(text, 16)).strip("0") else None


# OTLP writes 64-bit numbers as strings, which only the lax mode converts.
_DECODER = msgspec.json.Decoder(Document, strict=False)


class NoTraceError(ReadError):
    """Nothing in the file is a trace."""


def read_spans(
    file: io.BufferedReader | io.BufferedRandom, name: str, diagnostics: Diagnostics
) -> Iterator[list[Span]]:
    """The spans of each document in the file. `name` is what messages call the file."""
    faults: list[str] = []
    found = False
    try:
        for spans, is_partial in read_documents(file, _parse, faults.append):
            found = True
            if is_partial:
                diagnostics.warn(f"{name}: the back end gave only part of the trace")
            yield spans
    except DocumentTooLargeError as error:
        raise ReadError(f"{name}: {error.strerror}") from None
    if not found:
        cause = faults[0] if faults else "it is empty"
        raise NoTraceError(
            f"{name} holds no trace in the JSON of OTLP, Jaeger, Tempo or the console exporter ({cause})"
        )
    for fault in faults:
        diagnostics.warn(f"{name}: {fault}, and was skipped")


def _parse(text: str) -> tuple[list[Span], bool]:
    try:
        try:
            document = _DECODER.decode(text)
        except msgspec.DecodeError:
            # Python's own writer emits NaN and lone surrogates, which only its own parser accepts.
            document = msgspec.convert(json.loads(text), Document, strict=False)
        spans = [console_span(json.loads(text))] if document.context else document.read()
    except ValueError as error:
        raise ValueError(f"is not a trace: {error}") from None
    if spans is None:
        raise ValueError("is not a trace")
    return spans, document.is_partial
