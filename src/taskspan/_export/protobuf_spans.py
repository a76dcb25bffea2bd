"""Writes spans into an OTLP request, and mends on the way any value that OTLP cannot hold.

The request is the one that OpenTelemetry's own encoder makes, which `tests/export/test_protobuf_spans.py` checks. That
encoder builds each attribute apart and then copies it into every message around it. Writing in place is much quicker.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, SpanFlags
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind

from taskspan._content.plain import well_formed

_KINDS = {kind: Span.SpanKind.Value(f"SPAN_KIND_{kind.name}") for kind in SpanKind}
# Protobuf parsers stop at 100 levels, and each level of a mapping takes three.
_MAX_DEPTH = 16


def encode_spans(spans: Sequence[ReadableSpan]) -> ExportTraceServiceRequest:
    """Return a request that has `spans` under their resources and scopes."""
    request = ExportTraceServiceRequest()
    # A resource is known by its `id()`, since hashing one writes all of it as JSON.
    resources: dict[int, ResourceSpans] = {}
    scopes: dict[tuple[int, InstrumentationScope | None], ScopeSpans] = {}
    for span in spans:
        resource_id = id(span.resource)
        if resource_id not in resources:
            resources[resource_id] = _add_resource(request, span.resource)
        key = (resource_id, span.instrumentation_scope)
        if key not in scopes:
            scopes[key] = _add_scope(resources[resource_id], span.instrumentation_scope)
        _add_span(scopes[key], span)
    return request


def _add_resource(request: ExportTraceServiceRequest, resource: Resource) -> ResourceSpans:
    added = request.resource_spans.add(resource={}, schema_url=resource.schema_url)
    _add_attributes(added.resource.attributes, resource.attributes)
    return added


def _add_scope(resource: ResourceSpans, scope: InstrumentationScope | None) -> ScopeSpans:
    if scope is None:
        return resource.scope_spans.add(scope={})
    added = resource.scope_spans.add(scope={"name": scope.name, "version": scope.version}, schema_url=scope.schema_url)
    _add_attributes(added.scope.attributes, scope.attributes)
    return added


def _add_span(scope: ScopeSpans, span: ReadableSpan) -> None:
    ids = span.context
    added = scope.spans.add(
        trace_id=ids.trace_id.to_bytes(16),
        span_id=ids.span_id.to_bytes(8),
        name=well_formed(span.name),
        kind=_KINDS[span.kind],
        start_time_unix_nano=span.start_time,
        end_time_unix_nano=span.end_time,
        dropped_attributes_count=span.dropped_attributes,
        dropped_events_count=span.dropped_events,
        dropped_links_count=span.dropped_links,
        flags=_flags(span.parent),
        status={"code": span.status.status_code.value, "message": well_formed(span.status.description or "")},
    )
    if ids.trace_state:
        added.trace_state = ids.trace_state.to_header()
    if span.parent:
        added.parent_span_id = span.parent.span_id.to_bytes(8)
    _add_attributes(added.attributes, span.attributes)
    for event in span.events:
        added_event = added.events.add(
            name=well_formed(event.name),
            time_unix_nano=event.timestamp,
            dropped_attributes_count=event.dropped_attributes,
        )
        _add_attributes(added_event.attributes, event.attributes)
    for link in span.links:
        added_link = added.links.add(
            trace_id=link.context.trace_id.to_bytes(16),
            span_id=link.context.span_id.to_bytes(8),
            dropped_attributes_count=link.dropped_attributes,
            flags=_flags(link.context),
        )
        _add_attributes(added_link.attributes, link.attributes)


def _flags(other: SpanContext | None) -> int:
    """The flags that say whether a parent or a linked span is in another process."""
    flags: int = SpanFlags.SPAN_FLAGS_CONTEXT_HAS_IS_REMOTE_MASK
    if other and other.is_remote:
        flags |= SpanFlags.SPAN_FLAGS_CONTEXT_IS_REMOTE_MASK
    return flags


def _add_attributes(pairs: Any, attributes: Mapping[str, object] | None, depth: int = 0) -> None:
    """Add `attributes` to `pairs`, which is a repeated field of `KeyValue`."""
    if attributes:
        for key, value in attributes.items():
            pair = pairs.add(key=well_formed(str(key)))
            _write_value(pair.value, value, depth + 1)


def _write_value(target: AnyValue, value: object, depth: int) -> None:
    """A lone surrogate becomes U+FFFD. An integer past 64 bits, and what is nested too deep, become text."""
    if isinstance(value, str):
        target.string_value = well_formed(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and -(2**63) <= value < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes):
        target.bytes_value = value
    elif value is None:
        target.SetInParent()
    elif isinstance(value, Sequence) and depth < _MAX_DEPTH:
        target.array_value.SetInParent()
        for item in value:
            _write_value(target.array_value.values.add(), item, depth + 1)
    elif isinstance(value, Mapping) and depth < _MAX_DEPTH:
        target.kvlist_value.SetInParent()
        _add_attributes(target.kvlist_value.values, value, depth)
    else:
        target.string_value = well_formed(json.dumps(value, ensure_ascii=False, default=str))
