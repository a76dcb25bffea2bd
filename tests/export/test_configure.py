"""What `configure()` assembles, alone and beside a service's own OpenTelemetry."""

from pathlib import Path

import pytest

import taskspan

OWN = """
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
def set_own():
    global own, provider
    own, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(own))
    trace.set_tracer_provider(provider)
"""


def test_with_no_endpoint_it_writes_masked_trace_files(cli, process):
    process("task(), task()")

    files = list(Path("traces").iterdir())
    assert [task["turns"] for task in cli.json("list")] == [1] * len(files) == [1, 1]
    assert "Hello" in files[0].read_text()


def test_with_an_endpoint_content_is_off_in_the_files_too(process, receiver):
    with receiver.up():
        process("task()", set_up="taskspan.configure('svc', directory='both')")

    (file,) = Path("both").iterdir()
    assert len(receiver.spans) == 2 and b"Hello" not in b"".join([file.read_bytes(), *receiver.bodies])


@pytest.mark.parametrize(
    "set_up",
    [
        "taskspan.instrument(); set_own()",
        "set_own(); taskspan.instrument(); taskspan.instrument()",
        "set_own(); taskspan.configure()",
    ],
)
@pytest.mark.slow
def test_the_services_own_provider_is_used_and_nothing_is_added(process, receiver, set_up):
    with receiver.up():
        script = "task(); print(len(own.get_finished_spans()), trace.get_tracer_provider() is provider)"
        done = process(script, set_up=OWN + set_up)

    assert (done.stdout, done.stderr, receiver.spans, Path("traces").exists()) == ("2 True\n", "", [], False)


@pytest.mark.slow
def test_joining_adds_the_named_exporter_once(process, receiver):
    join = f"taskspan.configure(endpoint={receiver.url!r})"
    with receiver.up():
        done = process("task(); print(len(own.get_finished_spans()))", set_up=f"{OWN}set_own(); {join}; {join}")

    assert (done.stdout, len(receiver.spans)) == ("2\n", 2)


@pytest.mark.slow
def test_a_provider_that_the_user_builds(process, receiver):
    build = "set_own(); provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.OTLPExporter()))"
    with receiver.up():
        done = process("task(); print(taskspan.flush(30))", set_up=f"{OWN}{build}; taskspan.instrument()")

    assert (done.stdout, len(receiver.spans)) == ("True\n", 2)


@pytest.mark.slow
def test_both_exporters_are_entry_points(cli, process, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "taskspan_otlp,taskspan_jsonl")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "none")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/protobuf")
    with receiver.up():
        process(
            "task()",
            set_up="from opentelemetry.instrumentation.auto_instrumentation import initialize\ninitialize()",
        )

    # The launcher also starts the instrumentation of httpx.
    assert receiver.names == ["POST", "chat claude-sonnet-4-6", "invoke_agent a"]
    assert cli.json("list")[0]["turns"] == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: taskspan.OTLPExporter("ftp://127.0.0.1"),
        lambda: taskspan.OTLPExporter("http://127.0.0.1:1", protocol="thrift"),
        lambda: taskspan.JSONLExporter(max_days=-1),
        lambda: taskspan.TaskSpanProcessor(taskspan.JSONLExporter),
        lambda: taskspan.configure(directory=__file__),
    ],
)
def test_a_wrong_argument_raises_at_set_up(make):
    with pytest.raises(ValueError, match="must"):
        make()
