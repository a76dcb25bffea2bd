"""The fleet's two tiers in front of Jaeger and Prometheus, with the sampler's waits shortened."""

import contextlib
import time

import pytest
from support.api import Api, ask, message
from support.servers import fetch, wait_until
from support.stack import CONFIG, Stack, filled_in, panel_queries
from support.stack.prometheus import running_prometheus

import taskspan

pytestmark = pytest.mark.any_version


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """Jaeger, and a sampler on the Collector's ports."""
    stack = Stack(tmp_path_factory.mktemp("stack"))
    variables = {"TRACES_ENDPOINT": stack.address("JAEGER_GRPC_PORT"), "DECISION_WAIT_AFTER_ROOT": "1s"}
    with stack.server("jaeger"), stack.collector(CONFIG / "gateway-sampler.yaml", **variables):
        yield stack


@pytest.fixture(scope="module")
def balancer(stack, tmp_path_factory):
    balancer = Stack(tmp_path_factory.mktemp("balancer"))
    variables = {
        "SAMPLER_HOST": "127.0.0.1",
        "SAMPLER_PORT": str(stack.ports["COLLECTOR_GRPC_PORT"]),
        "METRICS_ENDPOINT": f"{stack.url('PROMETHEUS_PORT')}/api/v1/otlp",
    }
    with balancer.collector(CONFIG / "gateway-balancer.yaml", **variables):
        yield balancer


@pytest.fixture
def otel(service, balancer):
    return service(balancer.url("COLLECTOR_HTTP_PORT"))


def sampler_count(stack, metric):
    page = fetch(f"{stack.url('COLLECTOR_TELEMETRY_PORT')}/metrics").decode()
    return sum(float(line.split()[-1]) for line in page.splitlines() if line.startswith(metric))


def failed(pause):
    with contextlib.suppress(KeyError), taskspan.agent("lead"):
        ask(Api(message("Fine so far")).client())
        pause()
        raise KeyError("order")


def with_a_symptom(pause):
    with taskspan.agent("lead"):
        ask(Api(message("Fine so far")).client())
        pause()
        ask(Api(message("It was cut sh", stop="max_tokens")).client())


def costly(pause):
    """No call costs a dollar, so only the task's own span shows it."""
    with taskspan.agent("lead"):
        ask(Api(message(output=40_000)).client())
        pause()
        ask(Api(message(output=40_000)).client())


def test_failed_symptomatic_and_costly_tasks_are_kept_whole_and_most_others_dropped(jaeger, otel):
    for _ in range(100):
        with taskspan.agent("healthy"):
            otel.tracer.start_span("step").end()
    healthy = otel.spans()
    otel.exporter.clear()
    # Five of each, since one trace in twenty is kept by chance.
    for task in [failed, with_a_symptom, costly] * 5:
        task(pause=lambda: None)

    stored = jaeger.wait_for_spans(otel.spans())
    by_chance = {span.context.trace_id for span in healthy if span.context.span_id in stored}
    assert len(by_chance) < 25
    assert all(span.context.span_id in stored for span in healthy if span.context.trace_id in by_chance)


def test_a_task_is_kept_whole_when_its_root_comes_long_after_its_first_span(stack, jaeger, otel):
    def outlast_the_wait_after_the_root():
        before = sampler_count(stack, "otelcol_processor_tail_sampling_new_trace_id_received")
        otel.provider.force_flush()
        wait_until(
            lambda: sampler_count(stack, "otelcol_processor_tail_sampling_new_trace_id_received") > before,
            "the sampler to get the first span",
        )
        time.sleep(2.5)  # The wait after a root, and the sampler's tick of a second.

    costly(outlast_the_wait_after_the_root)
    assert len(jaeger.wait_for_spans(otel.spans())) == 3


def test_a_score_is_kept_although_its_task_was_dropped_before_it_came(stack, jaeger, otel):
    decided = "otelcol_processor_tail_sampling_global_count_traces_sampled"
    before = sampler_count(stack, decided)
    tasks = []
    for _ in range(10):
        with taskspan.agent("healthy") as task:
            tasks.append(task)
    wait_until(lambda: sampler_count(stack, decided) >= before + 10, "the sampler to decide")
    otel.exporter.clear()
    for task in tasks:
        taskspan.score("thumbs", True, task=task)

    assert len(jaeger.wait_for_spans(otel.spans())) < 20


def test_a_task_that_fails_a_score_in_time_is_kept_whole_and_one_that_passes_need_not_be(jaeger, otel):
    for name in ["good"] * 10 + ["bad"] * 5:
        with taskspan.agent(name):
            taskspan.score("thumbs", name == "good")

    stored = jaeger.wait_for_spans([span for span in otel.spans() if span.name != "invoke_agent good"])
    assert len(stored) < len(otel.spans())


def test_the_balancer_pushes_metrics_that_count_every_task(stack, balancer, jaeger, run_demo):
    with running_prometheus(stack, "--web.enable-otlp-receiver") as prometheus:
        demo = run_demo(balancer.url("COLLECTOR_HTTP_PORT"), jaeger.url)
        assert prometheus.wait_for(filled_in(panel_queries()["Turns per task"], service="taskspan-demo")) == [({}, 8)]
        assert all("started" in labels for labels, _ in prometheus.wait_for("taskspan_cost_total"))
    assert len(jaeger.wait_for(demo.trace_id, 16)["spans"]) == 16  # One of its tools fails.
