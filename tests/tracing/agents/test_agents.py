import asyncio
import inspect
from dataclasses import dataclass

import pytest
from support.api import Api, ask, message, tool_use
from support.telemetry import Telemetry, content

import taskspan

pytestmark = pytest.mark.anyio


def test_nested_agents_share_a_task_and_roll_up(otel):
    client = Api().client()
    with taskspan.agent("support", task_id=4711, conversation_id="c1", prompt_version="v2") as run:
        ask(client)
        with taskspan.agent("research", task_id="ignored") as inner:
            ask(client)
            ask(client)
        ask(client)

    task, sub = otel.agents
    assert otel.parent(sub) is task
    assert {span.attributes["taskspan.task.id"] for span in otel.spans()} == {"4711"} == {run.task_id, inner.task_id}
    assert {span.attributes["gen_ai.conversation.id"] for span in otel.spans()} == {"c1"}
    assert [span.attributes["taskspan.turn"] for span in otel.chats] == [1, 1, 2, 2]
    assert [span.attributes.get("gen_ai.prompt.version") for span in otel.chats] == ["v2", None, None, "v2"]
    assert [span.attributes["taskspan.agent.depth"] for span in otel.agents] == [0, 1]
    assert (task.attributes["taskspan.agent.turns"], task.attributes["taskspan.total.turns"]) == (2, 4)
    assert task.attributes["taskspan.total.cost.usd"] == run.totals.cost_usd == pytest.approx(4 * 105e-6)
    assert 0 < task.attributes["taskspan.agent.time_to_first_output"] <= (sub.start_time - task.start_time) / 1e9
    assert not [name for name in task.attributes if name.startswith("gen_ai.usage")]
    assert run.trace_id == f"{task.context.trace_id:032x}"


def test_any_depth(otel):
    @taskspan.agent("level")
    def descend(levels):
        return descend(levels - 1) if levels else ask(Api().client())

    descend(100)
    assert [span.attributes["taskspan.agent.depth"] for span in otel.agents] == list(range(101))
    assert {span.attributes["taskspan.total.turns"] for span in otel.agents} == {1}


async def test_agents_under_gather_keep_their_own_calls(otel):
    client, shared = Api().async_client(), taskspan.agent("worker")

    async def work(calls):
        async with shared as run:
            for _ in range(calls):
                await asyncio.sleep(0)
                await ask(client)
        return run.totals.turns

    async with taskspan.agent("boss") as run:
        assert await asyncio.gather(work(3), work(1), work(2)) == [3, 1, 2]

    assert run.totals.turns == 6
    assert [sum(otel.parent(chat) is span for chat in otel.chats) for span in otel.agents] == [0, 3, 1, 2]


def test_a_decorated_functions_arguments_and_result_are_its_brief_and_result():
    otel = Telemetry().instrument(content="raw")

    @dataclass
    class Brief:
        goal: str

    class Team:
        @taskspan.agent("research")
        def research(self, brief: Brief, depth: int = 1) -> str:
            """Finds things."""
            brief.goal = "changed"
            return "found"

    assert Team().research(Brief("tides"), depth=2) == "found"
    assert (Team.research.__doc__, list(inspect.signature(Team().research).parameters)) == (
        "Finds things.",
        ["brief", "depth"],
    )
    assert content(otel.agents[0], "taskspan.agent.brief") == {"brief": {"goal": "tides"}, "depth": 2}
    assert content(otel.agents[0], "taskspan.agent.result") == "found"


def test_a_generator_lasts_until_it_ends_and_does_not_adopt_its_consumer(otel):
    @taskspan.agent("writer")
    def write():
        sent = yield ask(Api().client())
        yield sent
        ask(Api().client())

    steps = write()
    next(steps)
    with otel.tracer.start_as_current_span("consumer"):
        assert steps.send("more") == "more"
    assert otel.agents == []
    list(steps)

    assert inspect.isgeneratorfunction(write)
    assert otel.named("consumer").parent is None
    assert [otel.parent(span) for span in otel.chats] == otel.agents * 2


@pytest.mark.parametrize("decorated", [True, False])
async def test_an_async_generator_closed_by_another_task(otel, caplog, decorated):
    async def write():
        yield await ask(Api().async_client())
        yield "never"

    async def write_in_block():
        async with taskspan.agent("writer"):
            yield await ask(Api().async_client())

    steps = taskspan.agent("writer")(write)() if decorated else write_in_block()
    await asyncio.ensure_future(anext(steps))
    await asyncio.ensure_future(steps.aclose())

    assert otel.parent(otel.chat) is otel.named("invoke_agent writer")
    assert otel.agents[0].status.is_ok
    assert not caplog.records


def test_an_exception_passes_unchanged_and_leaves_only_its_type(otel):
    failure = ValueError("a@example.com")
    with pytest.raises(ValueError) as caught, taskspan.agent("a"):
        raise failure

    assert caught.value is failure
    assert (otel.agents[0].attributes["error.type"], otel.agents[0].status.is_ok) == ("ValueError", False)
    assert "example.com" not in otel.agents[0].to_json()


def test_without_instrument_an_agent_just_runs():
    with taskspan.agent("a", task_id="t") as run:
        assert taskspan.agent("b")(taskspan.tool(lambda: 3))() == 3

    assert (run.task_id, run.totals.turns) == ("t", 0)


def test_a_decorator_without_a_name_says_what_to_write():
    with pytest.raises(TypeError, match="needs a name"):
        taskspan.agent(len)


def test_limits_may_be_text_as_from_a_variable(otel, caplog):
    with taskspan.agent("support", max_turns="1", max_cost_usd=" 0.0001") as run:
        ask(Api(message(tool_use("refund"))).client())
    assert sorted(run.symptoms) == ["cost_limit", "turn_limit"] and not caplog.text


@pytest.mark.parametrize(
    ("name", "value"), [("max_turns", "five"), ("max_cost_usd", [1]), ("max_cost_usd", -1), ("parent", "00-ab")]
)
def test_a_wrong_argument_warns_once_by_name(otel, caplog, name, value):
    for _ in range(2):
        with taskspan.agent("support", **{name: value}):
            ask(Api().client())
    assert caplog.text.count(f"agent({name}=...) is ignored") == 1 and len(otel.agents) == 2


def test_a_label_outside_any_task_warns(otel, caplog):
    taskspan.label(tenant="acme")
    assert "outside any task" in caplog.text
