"""A flush is true only if the metrics went too."""

import pytest

OWN_READER = """
import gc, threading
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider

meters = MeterProvider([PeriodicExportingMetricReader(OTLPMetricExporter())], shutdown_on_exit=False)
taskspan.instrument(tracer_provider=TracerProvider(), meter_provider=meters)
began, may_end = threading.Event(), threading.Event()
"""


def test_a_flush_waits_for_another_threads_garbage_collection(process, receiver):
    script = """
    class Connection:
        def __del__(self):
            began.set(), may_end.wait(60)

    def collect():
        connection = Connection()
        connection.itself = connection
        del connection
        gc.collect()

    threading.Thread(target=collect).start(), began.wait()
    task(), flush(0.5)
    threading.Timer(0.2, may_end.set).start()
    flush()
    """
    with receiver.up():
        done = process(script, set_up=OWN_READER)

    assert (done.stdout, receiver.count("taskspan.task.duration")) == ("False\nTrue\n", 1)


def test_a_flush_waits_for_what_another_thread_is_recording(process, receiver):
    script = """
    record = meters._measurement_consumer.consume_measurement

    def record_slowly(measurement):
        if measurement.instrument.name == "taskspan.cost":
            began.set(), may_end.wait(60)
        record(measurement)

    meters._measurement_consumer.consume_measurement = record_slowly
    threading.Thread(target=task).start(), began.wait()
    flush(0.5), may_end.set(), flush()
    """
    with receiver.up():
        done = process(script, set_up=OWN_READER)

    assert done.stdout == "False\nTrue\n" and "taskspan.cost" in {metric.name for metric in receiver.metrics}


def test_a_failure_of_the_hosts_metric_exporter_fails_the_flush(process, receiver):
    receiver.takes_metrics = False
    with receiver.up():
        assert process("task(); flush()", set_up=OWN_READER).stdout == "False\n"


@pytest.mark.parametrize("status", [400, 401])
def test_metrics_that_are_refused_from_the_start_fail_the_flush(process, receiver, status):
    receiver.take = lambda path, body, headers: status if "metrics" in path else 200
    with receiver.up():
        assert process("task(); flush()").stdout == "False\n"
