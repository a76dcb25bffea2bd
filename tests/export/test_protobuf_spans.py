"""Our encoder gives the request that OpenTelemetry's own gives."""

import pytest
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common import trace_encoder
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, SpanLimits, TracerProvider
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags, TraceState

from taskspan._export.protobuf_spans import encode_spans

REMOTE = SpanContext(2**127 + 5, 2**63 + 7, True, TraceFlags(1), TraceState([("vendor", "a"), ("other", "b")]))
VALUES = {
    "text": "Kraków \N{WAVING HAND SIGN}",
    "empty": "",
    "true": True,
    "false": False,
    "zero": 0,
    "least": -(2**63),
    "most": 2**63 - 1,
    "float": 0.0,
    "bytes": b"\x00\xff",
    "texts": ["a", ""],
    "numbers": [1.5, 2.5],
    "none of them": [],
}


def spans_of(provider, scope):
    tracer = provider.get_tracer(scope, "1.2", "https://example.com/scope", {"team": "support"})
    remote = trace.set_span_in_context(NonRecordingSpan(REMOTE))
    parent = tracer.start_span("parent", remote, attributes=VALUES)
    parent.set_status(StatusCode.OK)
    spans = [parent, provider.get_tracer("plain").start_span("root")]
    for kind in SpanKind:
        links = [Link(REMOTE), Link(REMOTE, VALUES), Link(parent.get_span_context())]
        child = tracer.start_span(kind.name, trace.set_span_in_context(parent), kind, links=links)
        for attributes in (None, VALUES, None):
            child.add_event("happened", attributes)
        child.set_status(StatusCode.ERROR, "it failed")
        spans.append(child)
    for span in spans:
        span.end()
    return spans


@pytest.mark.parametrize("limits", [SpanLimits(), SpanLimits(max_attributes=3, max_events=2, max_links=2)])
def test_every_field_is_as_the_official_encoder_writes_it(limits):
    shop = TracerProvider(resource=Resource(VALUES, "https://example.com/resource"), span_limits=limits)
    unnamed = TracerProvider(resource=Resource.get_empty())
    spans = [*spans_of(shop, "first"), *spans_of(unnamed, "first"), *spans_of(shop, "second")]

    assert encode_spans(spans).SerializeToString() == trace_encoder.encode_spans(spans).SerializeToString()


def test_nested_values_and_a_span_without_a_scope_or_an_end():
    spans = [ReadableSpan("open", REMOTE, attributes={"nested": {"a": [{"b": 1}], "empty": {}}}, start_time=1)]

    assert encode_spans(spans).SerializeToString() == trace_encoder.encode_spans(spans).SerializeToString()
