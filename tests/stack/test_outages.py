"""Every span reaches Jaeger in the end, whichever program is killed on the way, or else an alert says so."""

import threading

import pytest
from support.jaeger import Jaeger
from support.runs import support
from support.servers import wait_until
from support.stack import CONFIG, Stack
from support.stack.prometheus import running_prometheus

pytestmark = pytest.mark.any_version

QUICK_RETRY = {"exporters": {"otlp_grpc/jaeger": {"retry_on_failure": {"initial_interval": "200ms"}}}}


@pytest.fixture
def stack(tmp_path):
    stack = Stack(tmp_path)
    collector = stack.collector(CONFIG / "collector.yaml", stack.write("quick-retry.yaml", QUICK_RETRY))
    with stack.server("jaeger") as stack.jaeger, collector as stack.otelcol:
        yield stack


def run_tasks(otel, count):
    """Return once the Collector has accepted them, when they are no longer in taskspan's spool."""
    for _ in range(count):
        support()
    assert otel.provider.force_flush(60_000)


@pytest.mark.parametrize("collector_too", [False, True], ids=["Jaeger", "Jaeger and then the Collector"])
def test_spans_that_the_collector_accepted_survive_the_killing_of(stack, service, collector_too):
    jaeger, otel = Jaeger.of(stack), service(stack.url("COLLECTOR_HTTP_PORT"))
    run_tasks(otel, 3)
    jaeger.wait_for_spans(otel.spans())

    stack.jaeger.kill()
    run_tasks(otel, 3)
    wait_until(lambda: "Will retry" in stack.otelcol.log, "the Collector to miss Jaeger")
    run_tasks(otel, 3)  # These are still being batched when the others already wait for a retry.
    if collector_too:
        stack.otelcol.kill()
        stack.otelcol.start()
    stack.jaeger.start()

    assert len(jaeger.wait_for_spans(otel.spans())) == 9 * 7


@pytest.mark.parametrize(
    ("protocol", "port"), [("http/protobuf", "COLLECTOR_HTTP_PORT"), ("grpc", "COLLECTOR_GRPC_PORT")]
)
def test_a_running_service_loses_nothing_when_the_collector_is_killed_and_restarted(stack, service, protocol, port):
    jaeger, otel = Jaeger.of(stack), service(stack.url(port), protocol)
    finished = threading.Event()

    def work():
        while not finished.wait(0.05):
            support()

    def wait_for_more_tasks():
        before = len(otel.spans())
        wait_until(lambda: len(otel.spans()) > before + 20, "the service to go on")

    worker = threading.Thread(target=work)
    worker.start()
    try:
        wait_until(lambda: jaeger.spans_of(otel.service_name), "the first spans")
        stack.otelcol.kill()
        wait_for_more_tasks()
        stack.otelcol.start()
        wait_for_more_tasks()
    finally:
        finished.set()
        worker.join()

    assert otel.provider.force_flush(60_000)
    assert len(jaeger.wait_for_spans(otel.spans())) == len(otel.spans())


def test_spans_that_the_back_end_refuses_for_good_fire_the_alert_and_later_ones_arrive(tmp_path, service):
    stack = Stack(tmp_path)
    small_jaeger = stack.server("jaeger", "--set=receivers.otlp.protocols.grpc.max_recv_msg_size_mib=1")
    with small_jaeger, stack.server("otelcol"), running_prometheus(stack) as prometheus:
        otel = service(stack.url("COLLECTOR_HTTP_PORT"))
        otel.tracer.start_span("request", attributes={f"part.{n}": bytes(40_000) for n in range(30)}).end()
        ((labels, _),) = prometheus.wait_for('ALERTS{alertname="TaskspanCollectorSpansDropped"}')
        assert labels["exporter"] == "otlp_grpc/jaeger"

        otel.exporter.clear()
        support()
        assert len(Jaeger.of(stack).wait_for_spans(otel.spans())) == 7
