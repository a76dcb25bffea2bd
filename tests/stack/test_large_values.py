"""Jaeger's storage refuses a value of about 65,000 bytes as if a retry could help, so the Collector must cut it."""

import json

import pytest
from opentelemetry.trace import StatusCode
from support.jaeger import tags_of
from support.runs import support
from support.stack import CONFIG, Stack

pytestmark = pytest.mark.any_version

TEXT = "é" * 40_000
PLACES = {
    "text": lambda span: span.set_attribute("large", TEXT),
    "status": lambda span: span.set_status(StatusCode.ERROR, f"x{TEXT}"),
    "array with one long item": lambda span: span.set_attribute("large", ["a", TEXT]),
    "array of many numbers": lambda span: span.set_attribute("large", list(range(20_000))),
    "array that grows as JSON": lambda span: span.set_attribute("large", ["\x01" * 20_000]),
    "span name": lambda span: span.update_name(f"x{TEXT}"),
    "attribute name": lambda span: span.set_attribute(TEXT, 1),
    "event name": lambda span: span.add_event(f"x{TEXT}"),
    "event text": lambda span: span.add_event("event", {"large": TEXT}),
    "event array": lambda span: span.add_event("event", {"large": [TEXT]}),
}


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """With no batching, each request takes one of the Collector's ten workers, and a test need not wait."""
    stack = Stack(tmp_path_factory.mktemp("stack"))
    at_once = {"exporters": {"otlp_grpc/jaeger": {"sending_queue": {"batch": {"min_size": 1}}}}}
    with stack.server("jaeger"), stack.collector(CONFIG / "collector.yaml", stack.write("at-once.yaml", at_once)):
        yield stack


@pytest.mark.parametrize("place", PLACES)
def test_ten_oversized_spans_arrive_and_so_does_the_next_task(stack, jaeger, service, place):
    otel = service(stack.url("COLLECTOR_HTTP_PORT"))
    for _ in range(10):
        with otel.tracer.start_as_current_span("request", attributes={"small": "stays"}) as span:
            PLACES[place](span)
        assert otel.provider.force_flush()
    support()

    stored = jaeger.wait_for_spans(otel.spans())
    assert tags_of(stored[span.context.span_id])["small"] == "stays"
    assert "\\ufffd" not in json.dumps(stored), "a character was cut in two"


@pytest.mark.parametrize("value", [TEXT, [TEXT]], ids=["text", "array"])
def test_a_process_with_an_oversized_resource_is_delivered(stack, jaeger, service, value):
    otel = service(stack.url("COLLECTOR_HTTP_PORT"), resource={"process.command_args": value})
    support()
    assert len(jaeger.wait_for_spans(otel.spans())) == 7


def test_values_that_fit_keep_their_types_however_large_the_span(stack, jaeger, service):
    otel = service(stack.url("COLLECTOR_HTTP_PORT"))
    attributes = {"first": "a" * 60_000, "second": "b" * 60_000, "count": 7, "cost": 0.5, "cut": TEXT}
    otel.tracer.start_span("request", attributes=attributes).end()

    (stored,) = jaeger.wait_for_spans(otel.spans()).values()
    assert tags_of(stored).items() >= (attributes | {"cut": TEXT[:32_000]}).items()
