"""The demo and recordings of the real API, over each protocol, through the Collector and back out of Jaeger 2."""

import json
import re

import pytest
from support import data_files
from support.jaeger import tags_of
from support.traffic import exchanges, play

import taskspan

PORTS = {"http/protobuf": "COLLECTOR_HTTP_PORT", "grpc": "COLLECTOR_GRPC_PORT"}


@pytest.fixture
def command(cli):
    return lambda *arguments: without_times(cli.json(*arguments))


def without_times(value):
    """Jaeger keeps microseconds, and files keep nanoseconds."""
    if isinstance(value, dict):
        return {name: without_times(each) for name, each in value.items() if name != "start" and "duration" not in name}
    if isinstance(value, float):
        return round(value, 9)  # The last bits of a sum depend on its order.
    return [without_times(each) for each in value] if isinstance(value, list) else value


@pytest.mark.parametrize("protocol", PORTS)
def test_the_demo_reads_the_same_from_jaeger_as_from_its_file(stack, jaeger, run_demo, command, protocol):
    demo = run_demo(stack.url(PORTS[protocol]), jaeger.url, OTEL_EXPORTER_OTLP_PROTOCOL=protocol)
    assert len(jaeger.wait_for(demo.trace_id, 16)["spans"]) == 16
    from_file, from_jaeger = (
        command("show", demo.trace_id, "--full", "--from", source) for source in [demo.trace_file, jaeger.url]
    )
    assert from_jaeger == from_file


@pytest.mark.any_version
@pytest.mark.parametrize("protocol", PORTS)
def test_each_recording_arrives_whole_and_reads_the_same_as_from_files(
    stack, jaeger, service, command, tmp_path, protocol
):
    otel = service(stack.url(PORTS[protocol]), protocol, content="masked")
    for name in data_files("traffic/*.json"):
        with taskspan.agent("recording", task_id=name):
            for exchange in exchanges(name):
                play(exchange)
    sent = otel.spans()
    taskspan.JSONLExporter(tmp_path).export(sent)

    stored = jaeger.wait_for_spans(sent)
    assert len(stored) == len(sent)
    redacted = set()
    for span in sent:
        tags = tags_of(stored[span.context.span_id])
        assert len(stored[span.context.span_id]["logs"]) == len(span.events)
        for name, value in span.attributes.items():
            if isinstance(value, tuple):
                assert json.loads(tags[name]) == list(value)  # Jaeger keeps an array as JSON text.
            elif tags[name] != value:
                # The Collector takes more for an e-mail address than taskspan does, such as "the@agent.tool".
                assert re.fullmatch(r"\S+@\S+".join(map(re.escape, tags[name].split("****"))), value)
                redacted.add(f"{span.context.trace_id:032x}")
    assert len(redacted) < 5

    def same(*arguments):
        from_files = command(*arguments, "--from", tmp_path)
        assert command(*arguments, "--from", jaeger.url, "--service", otel.service_name) == from_files
        return from_files

    tasks = same("list", "--since", "1h", "--limit", 1000)
    assert len(tasks) == len(data_files("traffic/*.json"))
    assert same("stats", "--by", "model", "--since", "1h")["cost_usd"]
    for trace_id in {task["trace_id"] for task in tasks} - redacted:
        same("show", trace_id, "--full")
