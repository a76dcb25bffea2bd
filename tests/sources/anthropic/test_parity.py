"""A chat span has all that the SDK's own span would have had, on recordings of the real API."""

import pytest
from opentelemetry import trace
from support import data_files
from support.api import needs_sdk_tracing
from support.telemetry import Telemetry
from support.traffic import exchanges, is_call, play, transport

import taskspan

pytestmark = needs_sdk_tracing

FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"


def span_of(exchange):
    otel, api = Telemetry(), transport(exchange)
    play(exchange, api, open_telemetry={"tracer_provider": otel.provider})
    ids = otel.chat.context
    assert api.requests[0].headers["traceparent"].startswith(f"00-{ids.trace_id:032x}-{ids.span_id:016x}-")
    return otel.chat


@pytest.mark.parametrize("name", data_files("traffic/*.json"))
def test_attributes_status_and_traceparent_are_those_of_the_sdk(name):
    calls = list(filter(is_call, exchanges(name)))
    own = [span_of(exchange) for exchange in calls]
    taskspan.instrument()

    for theirs, exchange in zip(own, calls, strict=True):
        ours = span_of(exchange)
        expected = {name: value for name, value in theirs.attributes.items() if name != FIRST_CHUNK}
        assert {name: ours.attributes.get(name) for name in expected} == expected
        assert (FIRST_CHUNK in ours.attributes) == (FIRST_CHUNK in theirs.attributes)
        assert (ours.kind, ours.status.status_code) == (trace.SpanKind.CLIENT, theirs.status.status_code)
        assert ours.instrumentation_scope == theirs.instrumentation_scope
