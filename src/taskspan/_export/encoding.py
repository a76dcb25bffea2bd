"""Spans as OTLP requests: one for each trace, split to size, and in JSON. One bad span never costs a batch."""

import json
from base64 import b64decode, b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from google.protobuf.json_format import MessageToDict, ParseDict, ParseError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.trace import ReadableSpan

from taskspan._base.guard import ignoring_errors
from taskspan._export import foreign_content
from taskspan._export.drops import DropReason, Drops
from taskspan._export.protobuf_spans import encode_spans

Request = ExportTraceServiceRequest

MAX_REQUEST_BYTES = 4_000_000
"""Under the 4 MiB that a gRPC receiver takes by default."""


def encode_traces(spans: Sequence[ReadableSpan], drops: Drops) -> Iterator[tuple[int, Request]]:
    """A request for each trace id, with other libraries' content cleaned. What cannot be encoded is counted."""
    traces: dict[int, list[ReadableSpan]] = defaultdict(list)
    for span in spans:
        traces[span.context.trace_id if span.context else 0].append(span)
    for trace_id, members in traces.items():
        request = _encode(members)
        if request is None:
            # Encode the spans one by one, so that only those at fault are lost.
            request = Request()
            for span in members:
                request.MergeFrom(_encode([span]) or Request())
            drops.count(DropReason.UNENCODABLE, len(members) - count(request))
        foreign_content.apply(request, members)
        if request.resource_spans:
            yield trace_id, request


def _encode(spans: Sequence[ReadableSpan]) -> Request | None:
    with ignoring_errors():
        return encode_spans(spans)
    return None


def count(request: Request) -> int:
    """Return the number of spans in a request."""
    return sum(len(scope.spans) for resource in request.resource_spans for scope in resource.scope_spans)


def halves(request: Request) -> tuple[Request, Request]:
    """Split a request of two or more spans."""
    first = Request()
    second = Request()
    # The number of spans that the first half still lacks.
    wanted = count(request) // 2
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for half, spans in ((first, scope.spans[:wanted]), (second, scope.spans[wanted:])):
                if spans:
                    into = half.resource_spans.add(resource=resource.resource, schema_url=resource.schema_url)
                    into.scope_spans.add(scope=scope.scope, schema_url=scope.schema_url, spans=spans)
            wanted = max(wanted - len(scope.spans), 0)
    return first, second


def pieces(request: Request, max_bytes: int) -> Iterator[tuple[bytes, int]]:
    """Yield the request in serialized pieces, each with its number of spans.

    Only a piece that holds a single span can exceed `max_bytes`.
    """
    payload = request.SerializeToString()
    spans = count(request)
    if len(payload) <= max_bytes or spans <= 1:
        if spans:
            yield payload, spans
    else:
        del payload
        for half in halves(request):
            yield from pieces(half, max_bytes)


def to_json(request: Request) -> str:
    """OTLP JSON on one line. It differs from protobuf's JSON in its hex ids and integer enums."""
    document = MessageToDict(request, use_integers_for_enums=True)
    for holder, key in _ids(document):
        holder[key] = b64decode(holder[key]).hex()
    text = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
    # Some readers of lines also break at these three.
    return text.replace("\x85", "\\u0085").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")


def from_json(text: str) -> Request:
    """Parse OTLP JSON. Raises `ValueError` in words of our own, since a parser's may quote the content."""
    try:
        document = json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError("is cut or is not JSON") from None
    try:
        for holder, key in _ids(document):
            holder[key] = b64encode(bytes.fromhex(holder[key])).decode()
        return ParseDict(document, Request(), ignore_unknown_fields=True)
    except (AttributeError, KeyError, TypeError, ValueError, ParseError):
        raise ValueError("is not OTLP JSON with resourceSpans and hex ids") from None


def _ids(document: Any) -> Iterator[tuple[dict[str, str], str]]:
    """Yield the place of each trace id and span id in an OTLP JSON document, as a dict and its key.

    Any field may be `null`, which stands for its default.
    """
    for resource in document["resourceSpans"] or ():
        for scope in resource.get("scopeSpans") or ():
            for span in scope.get("spans") or ():
                for holder in (span, *(span.get("links") or ())):
                    for key in ("traceId", "spanId", "parentSpanId"):
                        if holder.get(key) is not None:
                            yield holder, key
