"""A balancer in front of two samplers, of which one stops.

A test cannot give a DNS name two addresses, so the balancer gets a list of them. Its waits are shortened.
"""

import contextlib
import time
from collections import Counter
from dataclasses import dataclass

import pytest
import yaml
from support.receiver import Receiver
from support.servers import Server, wait_until
from support.stack import CONFIG, Stack

import taskspan

pytestmark = pytest.mark.any_version

QUICK_RETRY = {"initial_interval": "100ms", "max_interval": "200ms"}


@dataclass
class Sampler:
    address: str
    server: Server
    back_end: Receiver

    def span_ids(self):
        """The id of each span that this sampler passed on, as often as it did."""
        return [int.from_bytes(span.span_id, "big") for span in self.back_end.spans]

    def trace_ids(self):
        return {span.trace_id for span in self.back_end.spans}


@pytest.fixture
def samplers(tmp_path_factory):
    """Each sampler has a back end of its own, which shows what went through it."""
    with contextlib.ExitStack() as running:
        samplers = []
        for _ in range(2):
            stack = Stack(tmp_path_factory.mktemp("sampler"))
            back_end = running.enter_context(Receiver("grpc").up())
            variables = {"TRACES_ENDPOINT": back_end.address, "DECISION_WAIT_AFTER_ROOT": "1s"}
            server = running.enter_context(stack.collector(CONFIG / "gateway-sampler.yaml", **variables))
            samplers.append(Sampler(stack.address("COLLECTOR_GRPC_PORT"), server, back_end))
        yield samplers


@pytest.fixture
def start_balancer(samplers, service, tmp_path):
    """Gives a service that sends to a new balancer. `replaced` are settings of each sampler's exporter."""
    with contextlib.ExitStack() as running:

        def start(outer_timeout=None, **replaced):
            settings = yaml.safe_load((CONFIG / "gateway-balancer.yaml").read_text())
            exporter = settings["exporters"]["load_balancing"]
            exporter["resolver"] = {"static": {"hostnames": [sampler.address for sampler in samplers]}}
            exporter["timeout"] = outer_timeout or exporter["timeout"]
            exporter["retry_on_failure"] |= QUICK_RETRY
            exporter["protocol"]["otlp"]["retry_on_failure"] |= QUICK_RETRY
            for name, values in replaced.items():
                exporter["protocol"]["otlp"][name] |= values

            stack = Stack(tmp_path)
            metrics = running.enter_context(Receiver().up())
            running.enter_context(stack.collector(stack.write("balancer.yaml", settings), METRICS_ENDPOINT=metrics.url))
            return service(stack.url("COLLECTOR_HTTP_PORT"))

        yield start


def run_failing_tasks(otel):
    """Run tasks that every sampler keeps, enough for both samplers to get some."""
    for _ in range(40):
        with contextlib.suppress(KeyError), taskspan.agent("lead"):
            otel.tracer.start_span("step").end()
            raise KeyError("order")
    otel.provider.force_flush()


def assert_each_span_arrives_once(otel, samplers):
    sent = Counter(span.context.span_id for span in otel.spans())

    def arrived():
        return Counter(span_id for sampler in samplers for span_id in sampler.span_ids())

    wait_until(lambda: arrived().keys() == sent.keys(), "every span to arrive", timeout=60)
    assert arrived() == sent


def test_while_a_sampler_is_down_the_other_goes_on_and_then_each_span_arrives_once(samplers, start_balancer):
    healthy, stopped = samplers
    otel = start_balancer(outer_timeout="500ms")  # Spans in a sampler's queue must outlast it.
    stopped.server.kill()
    run_failing_tasks(otel)
    wait_until(healthy.span_ids, "the healthy sampler's share")

    stopped.server.start()
    assert_each_span_arrives_once(otel, samplers)
    assert stopped.trace_ids()
    assert not healthy.trace_ids() & stopped.trace_ids()


def test_spans_that_do_not_fit_a_stopped_samplers_queue_wait_and_arrive_once(samplers, start_balancer):
    _, stopped = samplers
    # A batch is one request, so the second and third do not fit.
    otel = start_balancer(sending_queue={"sizer": "requests", "queue_size": 1})
    stopped.server.kill()
    for _ in range(3):
        run_failing_tasks(otel)
        time.sleep(1.5)  # The balancer makes a batch each second.

    stopped.server.start()
    assert_each_span_arrives_once(otel, samplers)


def test_without_a_queue_for_each_sampler_the_healthy_one_gets_its_spans_again_and_again(samplers, start_balancer):
    """This is why the file has those queues. If it fails, the Collector has learned to retry only what failed."""
    healthy, stopped = samplers
    otel = start_balancer(sending_queue={"enabled": False}, retry_on_failure={"enabled": False})
    stopped.server.kill()
    run_failing_tasks(otel)

    def most_copies():
        return max(Counter(healthy.span_ids()).values(), default=0)

    wait_until(lambda: most_copies() >= 20, "20 copies of one span")
