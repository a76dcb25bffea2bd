import importlib
import json
import os

import pytest
from support import run_example
from support.api import Api, ask, message, tool_result, tool_use, turn
from support.telemetry import content

import taskspan
from taskspan._tracing.tools import pending

CALL = 105e-6

# Applications store states, so this one must always resume.
VERSION_1 = """{"version": 1, "task_id": "T1", "depth": 0,
"trace": {"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"},
"conversation_id": "c1", "prompt_version": null, "user_id": "u1", "labels": {"tenant": "acme"}, "max_turns": null,
"max_cost_usd": 0.5, "turns": 2, "seconds": 1.5, "totals": {"turns": 3, "cost_usd": 0.25}, "symptoms": ["refusal"],
"tool_calls": [{"id": "toolu_1", "name": "refund", "metric_name": "refund", "span_id": "00f067aa0ba902b7"}]}"""


@taskspan.tool
def refund(order):
    return "done"


def stored(state):
    """As another process gets it."""
    pending.forget()
    return json.loads(json.dumps(state))


def framework(name):
    return importlib.import_module(name) if os.environ.get("TASKSPAN_TEST_DATA") else pytest.importorskip(name)


def test_a_task_resumed_twice_is_one_task(otel):
    client = Api().client()
    given = {"task_id": "T1", "user_id": "u1", "labels": {"tenant": "acme"}, "conversation_id": "c1"}
    with taskspan.agent("support", max_cost_usd=1.5 * CALL, **given) as run:
        ask(client)
        state = run.pause()
    with (
        otel.tracer.start_as_current_span("approval") as request,
        taskspan.agent("other"),
        taskspan.agent("support", resume=stored(state)) as run,
    ):
        state = run.pause()
        ask(client)
    assert [point.attributes["gen_ai.agent.name"] for point in otel.points("taskspan.task.duration")] == ["other"]
    with taskspan.agent("support", resume=json.dumps(state)) as run:
        ask(client)

    first, other, second, third = otel.agents
    assert second.parent.span_id == third.parent.span_id == first.context.span_id
    assert second.context.trace_id == third.context.trace_id == first.context.trace_id
    assert [link.context for link in second.links] == [other.context] and other.parent == request.context
    assert other.attributes["taskspan.total.turns"] == 0
    for number, part in enumerate((first, second, third), 1):
        assert part.attributes.get("taskspan.agent.paused") == (number < 3 or None)
        names = ("taskspan.task.id", "taskspan.agent.depth", "user.id", "taskspan.label.tenant", "taskspan.total.turns")
        assert [part.attributes[name] for name in names] == ["T1", 0, "u1", "acme", number]
    assert [chat.attributes["taskspan.turn"] for chat in otel.chats] == [1, 2, 3]
    assert [span for span, _ in otel.symptoms()] == [otel.chats[1]] and run.symptoms == ["cost_limit"]
    cost, duration = (
        next(point for point in otel.points(name) if point.attributes["gen_ai.agent.name"] == "support")
        for name in ("taskspan.task.cost", "taskspan.task.duration")
    )
    assert (cost.count, cost.sum) == (1, pytest.approx(3 * CALL))
    assert duration.sum >= sum(part.end_time - part.start_time for part in (first, second, third)) / 1e9 - 1e-6


def test_a_stored_state_of_version_1_resumes_and_its_pause_is_no_work(otel):
    with pytest.raises(KeyError), taskspan.agent("support", resume=VERSION_1) as run:
        refund("A-1")
        raise KeyError

    assert (run.task_id, run.trace_id) == ("T1", "0af7651916cd43dd8448eb211c80319c")
    assert (run.totals.turns, run.totals.cost_usd, run.symptoms) == (3, 0.25, ["refusal"])
    assert otel.tools[0].attributes["gen_ai.tool.call.id"] == "toolu_1"
    (point,) = otel.points("taskspan.task.duration")
    assert point.attributes["error.type"] == "KeyError"
    assert point.sum == pytest.approx(1.5 + (otel.agents[0].end_time - otel.agents[0].start_time) / 1e9)


@pytest.mark.parametrize("elsewhere", [True, False])
@pytest.mark.parametrize("approved", ["A-1", "B-2"])
def test_each_tool_use_from_before_the_pause_gets_one_span(otel, approved, elsewhere):
    otel.instrument(content="raw")
    blocks = {order: tool_use("refund", order=order) for order in ("C-3", "A-1", "B-2")}
    client = Api(message(*blocks.values())).client()
    with taskspan.agent("support", brief="Ada wants money", sensitive=["Ada"]) as run:
        reply = ask(client)
        refund("C-3")
        state = run.pause()
    assert not [word for word in ("A-1", "B-2", "Ada") if word in json.dumps(state)]
    results = [tool_result(block, is_error=order not in (approved, "C-3")) for order, block in blocks.items()]
    with taskspan.agent("support", resume=stored(state) if elsewhere else state) as run:
        refund(approved)
        ask(client, messages=turn(reply, *results))
        ask(client, messages=turn(reply, *results))

    assert (run.totals.tool_calls, run.totals.tool_errors, len(otel.tools)) == (3, 1, 3)
    for span in otel.tools:
        order = content(span, "gen_ai.tool.call.arguments")["order"]
        assert span.attributes["gen_ai.tool.call.id"] == blocks[order]["id"]
        assert span.attributes["taskspan.tool.is_error"] == (order not in (approved, "C-3"))
        assert [link.context.span_id for link in span.links] == [otel.chats[0].context.span_id]


def test_a_subagent_that_resumes_within_its_task_is_counted_once(otel):
    client = Api().client()
    with taskspan.agent("support") as task:
        with taskspan.agent("clerk") as clerk:
            ask(client)
            inner = clerk.pause()
        outer = task.pause()
    with taskspan.agent("support", resume=outer) as task, taskspan.agent("clerk", resume=inner) as clerk:
        ask(client)
    assert task.totals.turns == clerk.totals.turns == 2
    assert otel.parent(otel.agents[3]) is otel.agents[2]


@pytest.mark.parametrize(
    "change",
    [{"version": 2}, {"totals": {"turns": "many"}}, {"turns": -1}, {"tool_calls": [{}]}, {"task_id": None}, "{", [], 7],
)
def test_a_damaged_state_warns_and_starts_a_new_task(otel, caplog, change):
    state = json.loads(VERSION_1) | change if isinstance(change, dict) else change
    with taskspan.agent("support", task_id="new", resume=state) as run:
        pass
    assert (run.task_id, run.totals.turns, otel.agents[0].parent) == ("new", 0, None)
    assert "starts a new task" in caplog.text


def test_a_pause_needs_no_tracing(caplog):
    with taskspan.agent("support", task_id="T1") as run:
        state = run.pause()
    taskspan.instrument()
    with taskspan.agent("support", resume=state) as run:
        state = run.pause()
    with taskspan.agent("support", resume=state) as run:
        assert run.task_id == "T1" and not caplog.text


class NeedsApprovalError(Exception):
    pass


@pytest.mark.parametrize("error", [NeedsApprovalError(), ExceptionGroup("", [NeedsApprovalError()])])
def test_control_flow_pauses_the_tool_and_the_agents_that_it_passes(otel, error):
    otel.instrument(control_flow=[NeedsApprovalError])
    block = tool_use("refund", order="A-1")

    @taskspan.tool(name="refund")
    def ask_first(order):
        raise error

    with (
        taskspan.capture() as captured,
        pytest.raises(type(error)),
        taskspan.agent("support") as run,
        taskspan.agent("clerk"),
    ):
        ask(Api(message(block)).client())
        ask_first("A-1")
    assert captured.tasks[0].status == "paused" and not otel.points("taskspan.task.cost")
    assert [span.attributes["taskspan.agent.paused"] for span in otel.agents] == [True, True]
    with taskspan.agent("support", resume=stored(run.pause())) as run:
        refund("A-1")

    assert all(span.status.is_ok for span in otel.spans()) and run.totals.tool_errors == 0
    assert [span.attributes.get("taskspan.tool.paused") for span in otel.tools] == [True, None]
    assert run.totals.tool_calls == 1
    assert {span.attributes["gen_ai.tool.call.id"] for span in otel.tools} == {block["id"]}


def test_control_flow_takes_only_exception_classes():
    with pytest.raises(ValueError, match="exception classes"):
        taskspan.instrument(control_flow=["GraphInterrupt"])


@pytest.mark.any_version
def test_langgraph_interrupt(otel):
    graphs, types = framework("langgraph.graph"), framework("langgraph.types")
    approve = taskspan.tool(name="approve")(lambda: types.interrupt("May I?"))

    @taskspan.agent("clerk")
    def clerk(state: dict):
        return {"approved": approve()}

    builder = graphs.StateGraph(dict).add_node("clerk", clerk).add_edge(graphs.START, "clerk")
    graph = builder.compile(checkpointer=framework("langgraph.checkpoint.memory").InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    given = {"taskspan": taskspan, "graph": graph, "config": config}
    first = run_example("reference/long-tasks.md", "__interrupt__", **given, command={"n": 1}, state=None)
    resume = types.Command(resume=True)
    last = run_example("reference/long-tasks.md", "__interrupt__", **given, command=resume, state=first["state"])

    assert (last["answer"], last["state"], last["run"].task_id) == ({"approved": True}, None, first["run"].task_id)
    assert all(span.status.is_ok for span in otel.spans()) and last["run"].totals.tool_errors == 0
    assert [span.attributes.get("taskspan.agent.paused") for span in otel.agents] == [True, True, None, None]


@pytest.mark.any_version
def test_pydantic_ai_approval(otel):
    required = framework("pydantic_ai.exceptions").ApprovalRequired
    with pytest.raises(required), taskspan.agent("task"):
        raise required
    assert otel.agents[0].status.is_ok and otel.agents[0].attributes["taskspan.agent.paused"]
