import anthropic
import pytest
from support.api import HELLO, Api, ask, message, request, tool_result, tool_use, turn

import taskspan
from taskspan import ReplayMiss, record, replay


def never(**arguments):
    pytest.fail("the real tool ran")


@taskspan.tool
def stock(item):
    return "recorded" if item == "lamp" else never()


@pytest.fixture
def recorded(tape):
    with record(tape), taskspan.agent("a"):
        stock("lamp")
    return tape


async def async_stub(item):
    return f"stubbed {item}"


STUBS = [lambda item: f"stubbed {item}", async_stub]


@pytest.mark.anyio
@pytest.mark.parametrize("stub", STUBS)
async def test_a_stub_answers_only_what_the_tape_lacks_and_counts_as_played(otel, recorded, stub):
    @taskspan.tool
    async def price(item):
        never()

    with replay(recorded, stubs={"stock": stub, "price": stub}), taskspan.agent("a"):
        results = [stock("desk"), stock("lamp"), stock("lamp"), await price("desk")]

    assert results == ["stubbed desk", "recorded", "stubbed lamp", "stubbed desk"]
    assert [span.attributes["taskspan.replay.played_back"] for span in otel.tools[1:]] == [True] * 4


@pytest.mark.anyio
async def test_a_stub_gives_a_generators_items(recorded):
    @taskspan.tool
    def pages():
        yield never()

    @taskspan.tool
    async def chunks():
        yield never()

    async def two():
        yield 2

    with replay(recorded, stubs={"pages": two, "chunks": lambda: [1]}):
        assert (list(pages()), [each async for each in chunks()]) == ([2], [1])


def test_the_runner_gets_a_stub_for_a_tool_that_was_never_recorded(recorded):
    @anthropic.beta_tool
    def weigh(item: str) -> str:
        """Weigh."""
        return never()

    api = Api(message(tool_use("weigh", item="desk")))
    with replay(recorded, stubs={"weigh": async_stub}), taskspan.agent("a"):
        api.client().beta.messages.tool_runner(**request(), tools=[weigh]).until_done()

    assert "stubbed desk" in str(api.bodies[1]["messages"][-1])


@pytest.mark.anyio
async def test_so_does_the_async_streaming_runner(recorded):
    @anthropic.beta_async_tool
    async def weigh(item: str) -> str:
        """Weigh."""
        return never()

    api = Api(message(tool_use("weigh", item="desk")))
    with replay(recorded, stubs={"weigh": STUBS[0]}):
        await api.async_client().beta.messages.tool_runner(**request(), tools=[weigh], stream=True).until_done()

    assert "stubbed desk" in str(api.bodies[1]["messages"][-1])


def test_a_loop_that_was_recorded_with_call_tool_gets_a_stub_for_a_new_tool(tape):
    def loop(name, function):
        with taskspan.agent("a"):
            return taskspan.call_tool(ask(Api(message(tool_use(name, item="desk"))).client()).content[0], function)

    with record(tape):
        loop("old_tool", lambda item: 1)
    with replay(tape, stubs={"new_tool": async_stub}):
        assert loop("new_tool", never) == "stubbed desk"


def test_a_stub_does_not_let_through_a_tool_that_nothing_intercepts(recorded):
    client = Api(message(tool_use("undecorated", item="desk"))).client()
    words = "stub can answer only if the tool is decorated"
    with pytest.raises(ReplayMiss, match=words), replay(recorded, stubs={"undecorated": never}), taskspan.agent("a"):
        reply = ask(client)
        ask(client, messages=[*HELLO, *turn(reply, tool_result(reply.content[0], never()))])


@pytest.mark.parametrize(
    ("stubs", "words"),
    [
        (None, "pass stubs={'stock': function}, or --stub stock="),
        ({"stock": lambda thing: 1}, "its stub cannot take those arguments"),
        ({"stock": stock}, "A stub must not call the tool"),
    ],
)
def test_a_miss_says_what_to_do(recorded, stubs, words):
    with pytest.raises(ReplayMiss, match=words), replay(recorded, stubs=stubs), taskspan.agent("a"):
        stock("desk")


def test_a_name_that_is_no_tool_is_reported(recorded, caplog):
    with replay(recorded, stubs={"stok": never, "offered": never}, live_tools=["other"]):
        ask(Api().client(), tools=[{"name": "offered", "input_schema": {"type": "object"}}])

    assert caplog.messages == [
        "'stok' is named in stubs, but is no tool of this run. Did you mean 'stock'?",
        "'other' is named in live_tools, but is no tool of this run.",
    ]


def test_wrong_stubs_are_refused_at_once(recorded):
    with pytest.raises(TypeError, match="must be a function"):
        replay(recorded, stubs={"stock": "a value"})
    with pytest.raises(ValueError, match="cannot both"):
        replay(recorded, stubs={"stock": never}, live_tools=["stock"])
