import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, MODEL, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan

TOOLS = [{"name": "search", "input_schema": {"type": "object"}}]


def task(*names):
    client = Api(message(*map(tool_use, names), write=2000), message(read=2000)).client()
    with taskspan.agent("support", task_id="secret-id", conversation_id="secret-id"):
        reply = ask(client, tools=TOOLS, system="Be brief.")
        results = [tool_result(block, is_error=block.name != "search") for block in reply.content]
        with taskspan.agent("writer"):
            list(ask(client, tools=TOOLS, messages=HELLO + turn(reply, *results), stream=True, system="Be brief."))


def by(otel, metric, label, field="value"):
    found = {}
    for point in otel.points(metric):
        found[point.attributes[label]] = found.get(point.attributes[label], 0) + getattr(point, field)
    return found


@pytest.mark.parametrize("options", [{}, {"sampler": ALWAYS_OFF}], ids=["sampled", "not sampled"])
def test_the_metrics_of_one_task(options):
    otel = Telemetry(**options).instrument()
    task("search", "teleport")

    cost = pytest.approx((20 * 3 + 10 * 15 + 2000 * 3.75 + 2000 * 0.30) / 1e6)
    assert by(otel, "taskspan.cost", "gen_ai.response.model") == {MODEL: cost}
    assert by(otel, "taskspan.cache.tokens", "taskspan.cache.type") == {"read": 2000, "write": 2000}
    assert by(otel, "gen_ai.client.token.usage", "gen_ai.token.type", "sum") == {"input": 4020, "output": 10}
    assert by(otel, "taskspan.task.cost", "gen_ai.agent.name", "sum") == {"support": cost}
    assert by(otel, "taskspan.task.turns", "gen_ai.agent.name", "sum") == {"support": 2}
    assert by(otel, "taskspan.task.duration", "gen_ai.agent.name", "count") == {"support": 1}
    assert by(otel, "gen_ai.invoke_agent.duration", "gen_ai.agent.name", "count") == {"support": 1, "writer": 1}
    assert by(otel, "taskspan.tool.calls", "taskspan.tool.outcome") == {"ok": 1, "error": 1}
    assert by(otel, "gen_ai.execute_tool.duration", "gen_ai.tool.name", "count") == {"search": 1, "_OTHER": 1}
    assert by(otel, "gen_ai.client.operation.duration", "gen_ai.request.model", "count") == {MODEL: 2}
    assert by(otel, "gen_ai.client.operation.time_to_first_chunk", "gen_ai.request.model", "count") == {MODEL: 1}


def test_the_standard_buckets(otel):
    task("search")

    def bounds(name):
        return list(otel.points(name)[0].explicit_bounds)

    assert bounds("gen_ai.client.operation.duration") == pytest.approx([0.01 * 2**n for n in range(14)])
    assert bounds("gen_ai.invoke_agent.duration") == pytest.approx([0.1 * 2**n for n in range(13)])
    assert bounds("gen_ai.client.token.usage") == [4**n for n in range(14)]


def test_ids_and_made_up_names_create_no_series(otel):
    def series():
        return {
            (metric.name, *point.attributes.items()) for metric in otel.metrics() for point in metric.data.data_points
        }

    task("search", "invented")
    before = series()
    task("search", *(f"invented_{n}" for n in range(300)))

    assert series() == before
    assert "secret-id" not in str(before)


def test_agent_names_built_from_data_are_bounded(otel):
    for n in range(500):
        with taskspan.agent(f"customer {n}"):
            pass

    counts = by(otel, "taskspan.task.turns", "gen_ai.agent.name", "count")
    assert (len(counts), sum(counts.values())) == (201, 500)


@pytest.mark.parametrize("inputs", [[100], [100, 200, 400]])
def test_the_exemplar_of_a_cost_has_one_call_and_that_calls_own_cost(otel, inputs):
    for count in inputs:
        ask(Api(message(input=count, output=0)).client())

    (point,) = otel.points("taskspan.cost")
    (exemplar,) = point.exemplars
    assert point.value == pytest.approx(sum(inputs) * 3e-6)
    assert (exemplar.span_id, exemplar.value) == (otel.chats[-1].context.span_id, pytest.approx(inputs[-1] * 3e-6))


def test_a_symptom_and_a_tool_call_have_their_own_spans_as_exemplars(otel):
    with taskspan.agent("support"):
        ask(Api(message(stop="max_tokens")).client())
        taskspan.tool(name="find")(lambda: "found")()

    # The SDK gives an exemplar to one collection only.
    points = {metric.name: metric.data.data_points for metric in otel.metrics()}
    for name, span in (("taskspan.symptoms", otel.chat), ("taskspan.tool.calls", otel.tools[0])):
        (point,) = points[name]
        assert [exemplar.span_id for exemplar in point.exemplars] == [span.context.span_id]
