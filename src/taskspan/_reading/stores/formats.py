"""The spans in a file or a response, in the JSON of OTLP, Jaeger, Tempo or OpenTelemetry's console exporter.

`read_spans` is the way in. The structs give the shapes of the JSON, and their fields are spelled as in the JSON.
In the JSON of OTLP, `null` stands for a field's default, so every field but a span's ids may be `None`.
"""

import io
import json
from base64 import b64decode
from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, convert

from taskspan._base.clock import as_nanoseconds
from taskspan._files.json_documents import DocumentTooLargeError, read_documents
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.tree.span import Event, Span, is_true
from taskspan._reading.tree.span_parser import parsed
from taskspan._records.service import SERVICE_NAME, SERVICE_VERSION, Service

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
    key: str | None = None
    value: _Value | None = None


class _Array(Struct, gc=False):
    values: list[_Value] | None = None


class _Pairs(Struct, gc=False):
    values: list[_Pair] | None = None


class _OtlpEvent(Struct, gc=False):
    name: str | None = None
    attributes: list[_Pair] | None = None


class _OtlpStatus(Struct, gc=False):
    code: int | str | None = None
    message: str | None = None


_NO_STATUS = _OtlpStatus()


class _OtlpSpan(Struct, gc=False):
    traceId: str
    spanId: str
    parentSpanId: str | None = None
    traceState: str | None = None
    name: str | None = None
    startTimeUnixNano: _Nanoseconds | None = None
    endTimeUnixNano: _Nanoseconds | None = None
    attributes: list[_Pair] | None = None
    events: list[_OtlpEvent] | None = None
    status: _OtlpStatus | None = None


class _OtlpScopeSpans(Struct, gc=False):
    spans: list[_OtlpSpan] | None = None


class _OtlpResource(Struct, gc=False):
    attributes: list[_Pair] | None = None


class _Resource(Struct, gc=False):
    resource: _OtlpResource | None = None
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


class _Process(Struct, gc=False):
    serviceName: str | None = None
    tags: list[_Tag] | None = None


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
    processID: str | None = None
    process: _Process | None = None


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
    resource: Any = None


class Document(Struct, gc=False):
    """One JSON value that holds spans, in any of the envelopes that they come in."""

    resourceSpans: list[_Resource] | UnsetType | None = UNSET
    batches: list[_Resource] | None = None
    result: "Document | None" = None
    trace: "Document | None" = None
    data: "list[Document] | None" = None
    spans: list[_JaegerSpan] | None = None
    processes: dict[str, _Process] | None = None
    status: Any = None
    errors: Any = None
    context: Any = None
    """Only the console exporter writes it. Its document is one span, which `console_span` reads."""

    def read(self) -> list[Span] | None:
        """Return the spans, or `None` for JSON of some other kind. Raises `ValueError` for a malformed id."""
        if self.batches is not None:
            return list(_otlp_spans(self.batches))
        if self.resourceSpans is not UNSET:
            return list(_otlp_spans(self.resourceSpans or []))
        if self.spans is not None:
            return list(_jaeger_spans(self.spans, self.processes or {}))
        if self.trace is not None:
            return self.trace.read() or []
        if self.data is not None:
            traces = [trace.read() for trace in self.data]
            if None in traces:
                return None
            return [span for trace in traces for span in trace or ()]
        return self.result.read() if self.result else None

    @property
    def is_partial(self) -> bool:
        """Whether the back end says that it gave only part of the trace. Tempo sets `status`, and Jaeger `errors`."""
        return self.status in ("PARTIAL", 1) or bool(self.errors)


def _otlp_spans(resources: list[_Resource]) -> Iterator[Span]:
    for resource in resources:
        service = _otlp_service(resource.resource)
        for scope in resource.scopeSpans or resource.instrumentationLibrarySpans or ():
            for span in scope.spans or ():
                status = span.status or _NO_STATUS
                events: Sequence[Event] = ()
                if span.events:
                    events = [_event(event.name or "", _attributes(event.attributes)) for event in span.events]
                unparsed = Span(
                    trace_id=_shared_id(span.traceId, 32),
                    id=_hex_id(span.spanId, 16),
                    parent_id=_parent_id(span.parentSpanId),
                    name=span.name or "",
                    start=span.startTimeUnixNano or 0,
                    end=span.endTimeUnixNano or 0,
                    failed=status.code in _ERROR_CODES,
                    attributes=_attributes(span.attributes),
                    events=events,
                    status_message=status.message or "",
                    trace_state=span.traceState or "",
                    service=service,
                )
                yield parsed(unparsed)


def _otlp_service(resource: _OtlpResource | None) -> Service:
    if resource is None or resource.attributes is None:
        return Service()
    pairs = [pair for pair in resource.attributes if pair.key in (SERVICE_NAME, SERVICE_VERSION)]
    return Service.of(_attributes(pairs))


def _attributes(pairs: list[_Pair] | None) -> dict[str, Any]:
    # This is the inner loop of `stats`, so the two common types make no call.
    return {
        pair.key or "": value.stringValue or value.intValue or _plain(value)
        for pair in pairs or ()
        if (value := pair.value) is not None
    }


def _plain(value: _Value) -> Any:
    """Unwrap an OTLP `AnyValue`, in which at most one field is set, into a Python value."""
    if value.intValue is not None:
        return value.intValue
    if value.boolValue is not None:
        return value.boolValue
    if value.doubleValue is not None:
        return value.doubleValue
    if value.arrayValue is not None:
        return [item.stringValue or _plain(item) for item in value.arrayValue.values or ()]
    if value.kvlistValue is not None:
        return _attributes(value.kvlistValue.values)
    return value.stringValue


def _jaeger_spans(spans: list[_JaegerSpan], processes: dict[str, _Process]) -> Iterator[Span]:
    """A span either holds its process, which is Jaeger's word for a resource, or names one of its trace's."""
    services = {process_id: _jaeger_service(process) for process_id, process in processes.items()}
    for span in spans:
        if span.process:
            yield _jaeger_span(span, _jaeger_service(span.process))
        else:
            yield _jaeger_span(span, services.get(span.processID or "", Service()))


def _jaeger_service(process: _Process) -> Service:
    tags = {tag.key: tag.value for tag in process.tags or ()}
    return Service.of({**tags, SERVICE_NAME: process.serviceName})


def _jaeger_span(span: _JaegerSpan, service: Service) -> Span:
    tags = {tag.key: tag.value for tag in span.tags or ()}
    trace_id = _shared_id(span.traceID, 32)
    # Jaeger turns a link into a FOLLOWS_FROM reference, and a parent that is also linked to into one as well.
    references = sorted(span.references or (), key=lambda reference: reference.refType != "CHILD_OF")
    parent_id = span.parentSpanID
    for reference in references:
        if _shared_id(reference.traceID or trace_id, 32) == trace_id:
            parent_id = reference.spanID
            break
    events = []
    for log in span.logs or ():
        events.append(_event("", {field.key: field.value for field in log.fields or ()}))
    unparsed = Span(
        trace_id=trace_id,
        id=_hex_id(span.spanID, 16),
        parent_id=_parent_id(parent_id),
        name=span.operationName,
        start=int(span.startTime) * 1000,
        end=int(span.startTime + span.duration) * 1000,
        failed=is_true(tags.get("error")) or tags.get("otel.status_code") == "ERROR",
        attributes=tags,
        events=events,
        status_message=str(tags.get("otel.status_description", "")),
        trace_state=str(tags.get("w3c.tracestate", "")),
        service=service,
    )
    return parsed(unparsed)


def console_span(value: object) -> Span:
    """Read a span as the console exporter prints it. Raises `ValueError` if `value` has another shape."""
    span = convert(value, _ConsoleSpan)
    unparsed = Span(
        trace_id=_shared_id(span.context.trace_id.removeprefix("0x"), 32),
        id=_hex_id(span.context.span_id.removeprefix("0x"), 16),
        parent_id=_parent_id((span.parent_id or "").removeprefix("0x")),
        name=span.name,
        start=as_nanoseconds(span.start_time),
        end=as_nanoseconds(span.end_time),
        failed=span.status.get("status_code") == "ERROR",
        attributes=span.attributes or {},
        events=[Event(event.name, event.attributes or {}) for event in span.events or ()],
        status_message=str(span.status.get("description") or ""),
        trace_state=span.context.trace_state,
        service=_console_service(span.resource),
    )
    return parsed(unparsed)


def _console_service(resource: object) -> Service:
    attributes = resource.get("attributes") if isinstance(resource, dict) else None
    return Service.of(attributes) if isinstance(attributes, dict) else Service()


def _event(name: str, attributes: dict[str, Any]) -> Event:
    """Build an event. Jaeger gives no `name`, and keeps the name among the event's attributes."""
    return Event(name or str(attributes.get("event", "")), attributes)


def _hex_id(text: str, digits: int) -> str:
    """An id in full lower-case hex. It may come in base64, or without its leading zeros."""
    try:
        is_base64 = text[-1] == "="
        raw = b64decode(text, "-_", validate=True) if is_base64 else bytes.fromhex(text.zfill(digits))
    except (IndexError, ValueError):
        raise ValueError("an id is neither hex nor base64") from None
    if len(raw) * 2 > digits:
        raise ValueError("an id is too long")
    return raw.hex().zfill(digits)


# Cached so that the spans of a trace, and the children of a span, share one string.
_shared_id = lru_cache(maxsize=1024)(_hex_id)


@lru_cache(maxsize=1024)
def _parent_id(text: str | None) -> str | None:
    """Return the id in full hex, or `None` for a root, whose parent id is absent, empty or all zeros."""
    if not text:
        return None
    parent = _hex_id(text, 16)
    return parent if parent.strip("0") else None


# OTLP writes 64-bit numbers as strings, which only the lax mode converts.
_DECODER = msgspec.json.Decoder(Document, strict=False)


class NoTraceError(ReadError):
    """Nothing in the file is a trace."""


def read_spans(
    file: io.BufferedReader | io.BufferedRandom, name: str, diagnostics: Diagnostics
) -> Iterator[list[Span]]:
    """Yield the spans of each document in the file. `name` is what messages call the file.

    A damaged document is skipped with a warning. If no document is a trace, `NoTraceError` is raised.
    """
    faults: list[str] = []
    has_trace = False
    try:
        for spans, is_partial in read_documents(file, _parse, faults.append):
            has_trace = True
            if is_partial:
                diagnostics.warn(f"{name}: the back end gave only part of the trace")
            yield spans
    except DocumentTooLargeError as error:
        raise ReadError(f"{name}: {error.strerror}") from None
    if not has_trace:
        cause = faults[0] if faults else "it is empty"
        raise NoTraceError(
            f"{name} holds no trace in the JSON of OTLP, Jaeger, Tempo or the console exporter ({cause})"
        )
    for fault in faults:
        diagnostics.warn(f"{name}: {fault}, and was skipped")


def _parse(text: str) -> tuple[list[Span], bool]:
    """Return the spans of one JSON document, and whether the document says that it is partial."""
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
