"""The `OTEL_*` variables of the stock pipelines."""

from pathlib import Path

import pytest
from support.servers import wait_until

from taskspan._export.otlp.config import resolve


@pytest.mark.parametrize(
    ("exporters", "sent", "written", "warnings"),
    [
        ("none", 0, 0, 0),
        ("otlp", 1, 0, 0),
        ("taskspan_jsonl", 0, 1, 0),
        (" OTLP, taskspan_jsonl", 1, 1, 0),
        ("zipkin", 1, 0, 1),
    ],
)
@pytest.mark.slow
def test_the_traces_exporter(process, receiver, monkeypatch, exporters, sent, written, warnings):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", exporters)
    with receiver.up():
        done = process("spans(1); measure(); flush()")

    assert (len(receiver.spans), len(list(Path().glob("traces/*"))), receiver.count("work")) == (sent, written, 1)
    assert (done.stdout, len(done.stderr.splitlines())) == ("True\n", warnings)


def test_an_argument_beats_the_traces_exporter_and_metrics_can_be_off(process, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "none")
    with receiver.up():
        process("spans(1); measure()", set_up=f"taskspan.configure(endpoint={receiver.url!r})")

    assert (receiver.names, receiver.metrics) == (["s0"], [])


def test_the_interval_temporality_and_aggregation_of_metrics(process, receiver, monkeypatch):
    monkeypatch.setenv("OTEL_METRIC_EXPORT_INTERVAL", "50")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "Delta")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION", "base2_exponential_bucket_histogram")
    # The process neither flushes nor exits in the ordinary way, so only the interval can have sent anything.
    script = "measure()\nwhile not os.path.exists('arrived'): time.sleep(0.01)\nos._exit(0)"
    take = receiver.take
    receiver.take = lambda *request: (take(*request), Path("arrived").touch())[0]
    with receiver.up():
        process(script)

    (metric,) = wait_until(lambda: receiver.metrics, "the metric")
    histogram = metric.exponential_histogram
    assert (histogram.aggregation_temporality, histogram.data_points[0].count) == (1, 1)


@pytest.mark.parametrize(("value", "seconds", "warnings"), [("2.5", 2.5, 0), ("10000", 60, 1), ("soon", 10, 1)])
def test_the_timeout_is_in_seconds_and_capped(monkeypatch, caplog, value, seconds, warnings):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", value)

    assert (resolve("traces").timeout, resolve("metrics").timeout, len(caplog.records)) == (seconds, seconds, warnings)
