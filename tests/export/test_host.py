"""What exporting may do in the application's threads, and what `flush()` says of the application's own exporters."""

import fcntl
import signal
import threading
from pathlib import Path

import freezegun
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from support.runs import spans_in

import taskspan
from taskspan._export import encoding, protobuf_spans
from taskspan._export.otlp import spool


class Watched(taskspan.JSONLExporter):
    """Notes the spans that the main thread exports."""

    def __init__(self):
        super().__init__("traces")
        self.in_main_thread = []

    def export(self, spans):
        if threading.current_thread() is threading.main_thread():
            self.in_main_thread += [span.name for span in spans]
        return super().export(spans)


def written():
    return sorted(span["name"] for path in Path("traces").iterdir() for span in spans_in(path))


def test_only_a_tasks_end_writes_in_the_applications_thread_and_only_that_task(start, patient):
    service = start(exporter := Watched())
    names = service.spans(1500, "GET /health ")
    with service.tracer.start_as_current_span("POST /ask"), service.task():
        service.spans(1, "step")
    assert {"step0", "task"} <= set(written())
    assert service.flush()

    assert set(exporter.in_main_thread) <= {"step0", "task"}
    assert written() == [*names, "POST /ask", "step0", "task"]


@pytest.mark.parametrize("date", ["2024-05-01", "2099-01-01"])
@pytest.mark.slow
def test_under_a_frozen_clock_flush_returns_and_nothing_expires(start, receiver, date):
    service, files = start(), start(taskspan.JSONLExporter("traces", max_days=1))
    taskspan.instrument(tracer_provider=service.provider)
    names = service.tasks(1, "before")
    with freezegun.freeze_time(date):
        names += service.tasks(1, "frozen")
        assert not taskspan.flush(0.1)
        files.tasks(1), files.stop()
    with receiver.up():
        assert taskspan.flush(30)

    assert (receiver.names, written()) == (names, ["s0"])


@pytest.mark.parametrize("limit", [TimeoutError, type("SoftTimeLimitExceeded", (Exception,), {})])
@pytest.mark.parametrize("place", ["encoding", "attribute", "spool", "file"])
def test_a_time_limit_that_strikes_in_an_export_reaches_the_application(
    start, receiver, monkeypatch, time_limits, place, limit
):
    owner, name = {
        "encoding": (encoding, "encode_spans"),
        "attribute": (protobuf_spans, "_write_value"),
        "spool": (spool, "_insert"),
        "file": (fcntl, "flock"),
    }[place]
    original, struck = getattr(owner, name), []

    def handler(number, frame):
        raise limit

    def interrupted(*args, **options):
        if threading.current_thread() is threading.main_thread() and not struck:
            struck.append(True)
            signal.raise_signal(signal.SIGUSR1)
        return original(*args, **options)

    monkeypatch.setattr(owner, name, interrupted)
    time_limits.longest_tick = 60
    time_limits.lock = 30
    before = signal.signal(signal.SIGUSR1, handler)
    with receiver.up():
        service = start(taskspan.JSONLExporter() if place == "file" else None)
        try:
            assert service.flush()
            with pytest.raises(limit):
                service.tasks(1)
        finally:
            signal.signal(signal.SIGUSR1, before)
        assert service.flush()

    assert (written() if place == "file" else receiver.names) == ["s0"]


class Stock(SpanExporter):
    def __init__(self, export):
        self._export = export

    def export(self, spans):
        return self._export(spans)


@pytest.mark.parametrize("processor", [BatchSpanProcessor, taskspan.TaskSpanProcessor])
@pytest.mark.parametrize("outcome", ["success", "failure", "no answer"])
def test_flush_tells_the_truth_about_the_applications_exporter_and_leaves_it_as_it_was(processor, outcome):
    over = threading.Event()
    results = {"success": SpanExportResult.SUCCESS, "failure": SpanExportResult.FAILURE}
    exporter = Stock(lambda spans: results.get(outcome) or over.wait())
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(processor(exporter))
    taskspan.instrument(tracer_provider=provider)
    provider.get_tracer("app").start_span("s").end()
    try:
        assert taskspan.flush(30 if outcome in results else 0.1) == (outcome == "success")
        assert list(vars(exporter)) == ["_export"]
    finally:
        over.set()
        provider.shutdown()
