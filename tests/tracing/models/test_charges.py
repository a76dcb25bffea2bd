"""`charge()`, for the application's own costs."""

import contextvars
import json
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest
from opentelemetry.sdk.trace import sampling
from support.runs import otlp, span, write
from support.servers import wait_until
from support.telemetry import Telemetry

import taskspan


@taskspan.tool
def search():
    taskspan.charge(0.005, "web search")
    taskspan.charge(Decimal("0.01"), "sms")
    taskspan.charge(0.005, "web search")


def charges_on(span):
    return dict(zip(span.attributes["taskspan.charge.names"], span.attributes["taskspan.charge.amounts"], strict=True))


def test_a_charge_is_on_the_current_tool_or_agent_and_in_totals_and_metrics(otel):
    with taskspan.agent("lead") as lead:
        taskspan.charge(1, "licence")
        with taskspan.agent("researcher") as researcher:
            search()

    assert (lead.totals.cost_usd, researcher.totals) == (1.02, taskspan.Totals(cost_usd=0.02, tool_calls=1))
    assert charges_on(otel.agents[0]) == {"licence": 1}
    assert charges_on(otel.tools[0]) == {"web search": 0.01, "sms": 0.01}
    assert otel.tools[0].attributes["taskspan.charge.usd"] == 0.02
    by_name = {point.attributes["taskspan.charge.name"]: point.value for point in otel.points("taskspan.cost")}
    assert by_name == {"licence": 1, "web search": 0.01, "sms": 0.01}
    assert [point.sum for point in otel.points("taskspan.task.cost")] == [1.02]


def test_it_counts_against_the_limit_under_any_sampler():
    Telemetry(sampler=sampling.ALWAYS_OFF).instrument()
    with taskspan.agent("lead", max_cost_usd=0.015) as run:
        search()
    assert run.symptoms == ["cost_limit"]


def test_capture_and_read_agree_across_a_pause_with_content_off(folder):
    otel = Telemetry().instrument(content="off")
    with taskspan.capture() as captured:
        with taskspan.agent("lead", max_cost_usd=1.01) as run:
            taskspan.charge(1, "licence")
            state = run.pause()
        with taskspan.agent("lead", resume=json.loads(json.dumps(state))):
            search()
    taskspan.JSONLExporter(folder).export(otel.spans())

    (stored,) = taskspan.read(folder)
    assert stored.totals == captured.tasks[-1].totals == taskspan.Totals(cost_usd=1.02, tool_calls=1)
    assert stored.symptoms == captured.tasks[-1].symptoms == ("cost_limit",)


def test_charges_from_many_threads_and_under_many_names_all_count(otel):
    with taskspan.agent("lead") as run, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: taskspan.charge(0.25, f"item {number}"), range(100)))
    charges = charges_on(otel.agents[0])
    assert (run.totals.cost_usd, sum(charges.values()), len(charges), charges["_OTHER"]) == (25, 25, 33, 17)


def test_a_late_charge_goes_to_the_nearest_open_agent_or_warns(otel, caplog):
    with taskspan.agent("lead") as lead:
        with taskspan.agent("researcher"):
            inside = contextvars.copy_context()
        inside.run(taskspan.charge, 1, "late")
    assert (charges_on(otel.agents[0]), caplog.text) == ({"late": 1}, "")

    inside.run(taskspan.charge, 2, "late")
    assert lead.totals.cost_usd == 1
    assert "after its agent had ended" in caplog.text
    assert [point.value for point in otel.points("taskspan.cost")] == [3]


@pytest.mark.parametrize(
    "arguments", [(-1, "refund"), (float("inf"), "x"), ("web search", 0.005), (True, "x"), (1, "")]
)
def test_a_wrong_charge_is_left_out_with_a_warning(otel, caplog, arguments):
    with taskspan.agent("lead") as run:
        taskspan.charge(*arguments)
    assert run.totals.cost_usd == 0
    assert "A charge is left out" in caplog.text


@pytest.mark.parametrize("arrays", [{}, {"taskspan.charge.names": '["sms"]', "taskspan.charge.amounts": "[0.25]"}])
def test_the_cost_is_read_whether_a_back_end_keeps_the_arrays_as_text_or_drops_them(folder, arrays):
    agent = {"gen_ai.operation.name": "invoke_agent", "taskspan.task.id": "t", "taskspan.charge.usd": "0.25"}
    write(folder / "a.json", otlp(span(1, None, "invoke_agent lead", **agent, **arrays)))
    assert [task.totals.cost_usd for task in taskspan.read(folder)] == [0.25]


def test_the_tree_lists_each_charge_and_stats_gives_no_model_their_cost(cli, folder):
    otel = Telemetry().instrument(content="off")
    with taskspan.agent("lead"):
        with taskspan.model_call("gpt-4o") as call:
            call.usage(10, 5, cost_usd=0.5)
        search()
        taskspan.charge(1, "<b>licence</b>")
    taskspan.JSONLExporter(folder).export(otel.spans())

    tree = cli("show").text
    assert all(words in tree for words in ("$1.52", "charged $0.0100 for web search", "for <b>licence</b>"))
    cli("show", "--html", "task.html")
    assert "for &lt;b&gt;licence" in (folder.parent / "task.html").read_text()
    groups = cli.json("stats", "--by", "model")["groups"]
    assert {group["key"]: group["totals"]["cost_usd"] for group in groups} == {"charges": 1.02, "gpt-4o": 0.5}


def test_charges_are_read_from_jaeger(jaeger, start):
    service = start(taskspan.OTLPExporter(jaeger.otlp_endpoint), name="charging-desk")
    taskspan.instrument(tracer_provider=service.provider, content="off")
    with taskspan.agent("lead"):
        search()
    assert service.flush()

    def costs():
        return [task.totals.cost_usd for task in taskspan.read(jaeger.url, service="charging-desk") if task.tool_calls]

    assert wait_until(costs, "the task in Jaeger") == [0.02]
