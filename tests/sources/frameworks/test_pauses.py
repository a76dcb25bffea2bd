"""A framework's own way of waiting for a person is a pause, and the run that answers it is the same task."""

import asyncio

import pytest
from support import framework_apps as shop
from support.api import tool_use

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow]


def on_pydantic_ai(app):
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, Tool

    clerk = app.make("clerk", Tool(shop.locate, requires_approval=True), output_type=[str, DeferredToolRequests])
    first = asyncio.run(clerk.run(shop.QUESTION))
    yield
    approval = DeferredToolResults(approvals={first.output.approvals[0].tool_call_id: True})
    asyncio.run(clerk.run(message_history=first.all_messages(), deferred_tool_results=approval))


def on_langgraph(app):
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.types import Command, interrupt

    def locate(parcel: str) -> str:
        """Find a parcel, if a person agrees."""
        interrupt("May I?")
        return shop.locate(parcel)

    clerk = app.make("clerk", locate, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": 7}}
    # No chunk of this mode tells of the interrupt.
    list(clerk.stream(app.asking(shop.QUESTION), config, stream_mode="messages"))
    yield
    clerk.invoke(Command(resume=True), config)


def on_strands(app):
    from strands import ToolContext, tool

    @tool(context=True)
    def locate(parcel: str, tool_context: ToolContext) -> str:
        """Find a parcel, if a person agrees."""
        tool_context.interrupt("approval")
        return shop.locate(parcel)

    clerk = app.make("clerk", locate)
    (waiting,) = clerk(shop.QUESTION).interrupts
    yield
    clerk([{"interruptResponse": {"interruptId": waiting.id, "response": "yes"}}])


def on_agno(app):
    from agno.tools import tool

    clerk = app.make("clerk", tool(requires_confirmation=True)(shop.locate))
    first = clerk.run(shop.QUESTION)
    yield
    first.requirements[0].confirm()
    clerk.continue_run(first)


PARTS = {"pydantic_ai": on_pydantic_ai, "langgraph": on_langgraph, "strands": on_strands, "agno": on_agno}


@pytest.fixture(params=PARTS)
def framework(request):
    return request.param


@pytest.fixture
def parts(app, framework, model):
    model.script = [tool_use("locate", parcel="P-7"), "Done."]
    return PARTS[framework](app)


def test_a_pause_and_its_answer_are_one_task(parts, otel, traces):
    next(parts)
    assert [task.status for task in taskspan.read(traces)] == ["paused"]
    assert not otel.points("taskspan.task.cost")
    next(parts, None)

    (task,) = taskspan.read(traces)
    assert (task.status, task.result, task.totals.turns, task.totals.tool_errors) == ("ok", "Done.", 2, 0)
    assert task.called("locate") and shop.ran == ["locate"]
    assert [point.count for point in otel.points("taskspan.task.cost")] == [1]


@pytest.mark.parametrize("content", ["off", "raw"])
def test_a_call_that_waits_is_unanswered_and_then_counts_once(parts, otel, traces, cli, content):
    otel.instrument(content=content)

    def calls(task):
        return task.totals.tool_calls, len(task.tool_calls), len(task.unanswered)

    with taskspan.capture() as captured:
        next(parts)
        assert [calls(task) for task in (*captured.tasks, *taskspan.read(traces))] == [(0, 0, 1)] * 2
        next(parts, None)

    assert [calls(task) for task in (captured.tasks[-1], *taskspan.read(traces))] == [(1, 1, 0)] * 2
    assert otel.agents[-1].attributes["taskspan.total.tool_calls"] == 1
    assert sum(point.value for point in otel.points("taskspan.tool.calls")) == 1
    stats = cli.json("stats", "--from", traces)
    assert [(tool["name"], tool["calls"]) for tool in stats["tools"]] == [("locate", 1)]
    assert not stats["cost_is_lower_bound"]


def test_inside_the_applications_agent_its_own_state_joins_the_parts(parts, otel, traces):
    with taskspan.agent("desk") as run:
        next(parts)
        state = run.pause()
    with taskspan.agent("desk", resume=state):
        next(parts, None)

    (task,) = taskspan.read(traces)
    assert (task.agent, task.status, task.totals.turns) == ("desk", "ok", 2)
    assert [span.attributes.get("taskspan.agent.paused", False) for span in otel.agents] == [True, True, False, False]
    assert otel.tools[-1].links
