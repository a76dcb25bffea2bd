"""Tools are answered from the tape, and a miss never runs one."""

import asyncio
import json
import queue
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import anyio
import pytest
from anthropic import beta_async_tool, beta_tool
from anthropic.lib.tools import ToolError
from support.api import HELLO, Api, ask, message, request, tool_result, tool_use, turn

import taskspan
from taskspan import ReplayMiss, record, replay

ran = []


@pytest.fixture(autouse=True)
def nothing_has_run():
    ran.clear()


@taskspan.tool
def refund(order: str, amount: float = 10) -> str:
    """Refunds an order."""
    ran.append(order)
    return f"refund {len(ran)}"


@pytest.fixture
def refunded(tape):
    with record(tape):
        refund("A-1")
    ran.clear()


def test_repeats_come_back_in_order_however_the_arguments_are_written(tape):
    with record(tape):
        assert [refund("A"), refund("B", 5), refund("A")] == ["refund 1", "refund 2", "refund 3"]
    with replay(tape):
        assert [refund(amount=5.0, order="B"), refund("A", 10), refund(order="A")] == [
            "refund 2",
            "refund 1",
            "refund 3",
        ]

    assert ran == ["A", "B", "A"]


@pytest.mark.usefixtures("refunded")
class TestMisses:
    def test_shows_the_nearest_recording_and_the_difference(self, tape):
        with pytest.raises(ReplayMiss) as caught, replay(tape):
            refund("A-2")

        assert 'nearest recording is refund({"order":"A-1"})' in str(caught.value)
        assert '- "order": "A-1"\n+ "order": "A-2"' in str(caught.value)
        assert not ran

    def test_one_call_too_many(self, tape):
        with pytest.raises(ReplayMiss, match="recorded 1 time"), replay(tape):
            assert refund("A-1") == "refund 1"
            refund("A-1")

    def test_in_another_agent(self, tape):
        with pytest.raises(ReplayMiss, match="in the agent other"), replay(tape), taskspan.agent("other"):
            refund("A-1")

    def test_swallowed_it_still_fails_the_block(self, tape):
        with pytest.raises(ReplayMiss, match="A-2"), replay(tape):
            with pytest.raises(ReplayMiss):
                refund("A-2")
            assert refund("A-1") == "refund 1"

    def test_swallowed_by_the_runner(self, tape):
        client = Api(message(tool_use("refund", order="A-2"))).client()
        with pytest.raises(ReplayMiss, match="A-2"), replay(tape):
            client.beta.messages.tool_runner(**request(tools=[beta_tool(refund.__wrapped__)])).until_done()

        assert not ran

    def test_a_live_tool_runs(self, tape):
        with replay(tape, live_tools="refund"):
            refund("A-2")

        assert ran == ["A-2"]

    def test_a_thread_that_was_there_before_cannot_run_the_tool(self, tape):
        jobs, results = queue.Queue(), []
        worker = threading.Thread(target=lambda: results.append(refund(jobs.get())))
        worker.start()
        with replay(tape):
            jobs.put("A-1")
            worker.join()

        assert (results, ran) == (["refund 1"], [])

    def test_a_thread_that_outlives_the_block_stays_in_the_replay(self, tape):
        api, go, caught = Api(), threading.Event(), []

        def work():
            go.wait()
            for call in (lambda: refund("A-3"), lambda: ask(api.client())):
                with pytest.raises(ReplayMiss) as miss:
                    call()
                caught.append(miss)

        with pytest.raises(ReplayMiss), replay(tape, model="recorded"):
            (thread := threading.Thread(target=work)).start()
            refund("A-2")
        go.set()
        thread.join()

        assert (len(caught), ran, api.bodies) == (2, [], [])

    @pytest.mark.anyio
    async def test_a_shared_worker_that_started_in_the_block_serves_others_afterwards(self, tape):
        with replay(tape):
            await anyio.to_thread.run_sync(refund, "A-1")
        await anyio.to_thread.run_sync(refund, "A-2")

        assert ran == ["A-2"]

    def test_a_miss_is_no_failed_call_in_the_metrics(self, otel, tape):
        with pytest.raises(ReplayMiss), replay(tape, live_tools="other"):
            taskspan.tool(name="other")(list)()
            refund("A-2")

        assert otel.spans()[-1].attributes["taskspan.replay.played_back"] is True
        assert [point.attributes["gen_ai.tool.name"] for point in otel.points("taskspan.tool.calls")] == ["other"]

    def test_a_fault_in_tracing_does_not_run_the_tool(self, tape, monkeypatch, faults):
        monkeypatch.setattr("taskspan._tracing.tools.decorators.ToolSpan", None)
        with replay(tape):
            assert refund("A-1") == "refund 1"

        assert faults.pop("taskspan._tracing.tools.decorators.begin_tool") and not ran

    def test_after_the_block_tools_run_again(self, tape):
        with ThreadPoolExecutor(1) as pool:
            with replay(tape):
                pool.submit(refund, "A-1").result()
            pool.submit(refund, "A-2").result()

        assert ran == ["A-2"]

    def test_a_replay_can_be_recorded(self, tape):
        with replay(tape), record(tape.with_name("again")):
            refund("A-1")
        with replay(tape.with_name("again")):
            assert (refund("A-1"), ran) == ("refund 1", [])


def test_threads_started_in_the_block_are_recorded_and_others_are_not(tape):
    go = threading.Event()
    bystander = threading.Thread(target=lambda: go.wait() and refund("bystander"))
    bystander.start()
    with record(tape), ThreadPoolExecutor(1) as pool:
        pool.submit(refund, "pool").result()
        (thread := threading.Thread(target=refund, args=["thread"])).start()
        thread.join()
        go.set()
        bystander.join()

    tools = [line for line in map(json.loads, tape.read_text().splitlines()) if line.get("type") == "tool"]
    assert [tool["arguments"]["order"] for tool in tools] == ["pool", "thread"]


@pytest.mark.anyio
async def test_each_kind_of_function(tape):
    async def coroutine():
        ran.append("coroutine")
        return 1

    def generator() -> Iterator[bytes]:
        ran.append("generator")
        yield b"2"

    async def async_generator():
        ran.append("async generator")
        yield 3

    async def use():
        return [
            await taskspan.tool(coroutine)(),
            await taskspan.call_tool(tool_use("hidden"), lambda: coroutine()),
            await asyncio.to_thread(refund, "thread"),
            list(taskspan.tool(generator)()),
            [item async for item in taskspan.tool(async_generator)()],
        ]

    with record(tape):
        recorded = await use()
    ran.clear()
    async with replay(tape):
        assert await use() == recorded == [1, 1, "refund 3", [b"2"], [3]]

    assert not ran


@pytest.mark.anyio
async def test_a_call_that_was_cancelled_is_a_miss(tape):
    wait = taskspan.tool(name="wait")(asyncio.sleep)
    with record(tape), pytest.raises(TimeoutError):
        await asyncio.wait_for(wait(60), 0.001)
    with pytest.raises(ReplayMiss, match="cancelled"), replay(tape):
        await wait(60)


def test_a_call_inside_a_played_tool_does_not_answer_one_outside_it(tape):
    outer = taskspan.tool(name="outer")(lambda: refund("A"))
    with record(tape):
        recorded = [outer(), refund("A")]
    for live_tools in ((), ["outer"]):
        with replay(tape, live_tools=live_tools):
            assert [outer(), refund("A")] == recorded

    assert len(ran) == 2


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["beta_tool", "stacked", "mcp"])
async def test_the_runner_sends_the_recorded_results_to_a_live_model(tape, kind):
    async def lookup(order: str) -> str:
        """Looks up an order."""
        ran.append(order)
        if order == "B":
            raise ToolError("declined")
        return "late"

    async def results():
        api = Api(message(tool_use("lookup", "a", order="A"), tool_use("lookup", "b", order="B")))
        tool = (
            mcp_tool(lookup)
            if kind == "mcp"
            else beta_async_tool(taskspan.tool(lookup) if kind == "stacked" else lookup)
        )
        await api.async_client().beta.messages.tool_runner(**request(tools=[tool])).until_done()
        return api.bodies[1]["messages"][-1]["content"]

    with record(tape):
        recorded = await results()
    with replay(tape):
        assert await results() == recorded

    assert (ran, [each.get("is_error") for each in recorded]) == (["A", "B"], [None, True])


def mcp_tool(function):
    from anthropic.lib.tools.mcp import async_mcp_tool
    from mcp import types

    class Session:
        async def call_tool(self, name, arguments, **_):
            return types.CallToolResult(content=[types.TextContent(type="text", text=await function(**arguments))])

    return async_mcp_tool(types.Tool(name=function.__name__, inputSchema={"type": "object"}), Session())


def bare_loop(client, stream):
    if stream:
        with client.messages.stream(**request()) as events:
            reply = events.get_final_message()
    else:
        reply = ask(client)
    ran.append("bare")
    ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0])))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("model", ["live", "recorded"])
def test_an_inferred_tool_warns_and_is_stopped_before_it_runs(otel, tape, caplog, model, stream):
    def client():
        return Api(message(tool_use("bare", "a"))).client()

    with record(tape):
        bare_loop(client(), stream)
    assert ["'bare' was only inferred" in warning for warning in caplog.messages] == [True]

    with pytest.raises(ReplayMiss, match="live_tools"), replay(tape, model=model):
        bare_loop(client(), stream)
    assert ran == ["bare"]
    assert otel.chats[-1].attributes["gen_ai.usage.output_tokens"] == 5

    with replay(tape, model=model, live_tools=["bare"]):
        bare_loop(client(), stream)
    assert ran == ["bare", "bare"]


def test_a_tool_that_the_tape_never_saw_is_stopped_too(tape, refunded):
    with pytest.raises(ReplayMiss, match="no call of that tool"), replay(tape):
        bare_loop(Api(message(tool_use("bare"))).client(), stream=False)

    assert not ran


def measured_loop(client):
    reply = ask(client)
    taskspan.call_tool(reply.content[0], lambda: ran.append("measured"))
    ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0])))


def asking_for_bare():
    return Api(message(tool_use("bare", "a"))).client()


def test_that_one_agent_intercepts_a_tool_says_nothing_of_another(tape):
    with record(tape):
        taskspan.agent("clerk")(measured_loop)(asking_for_bare())
        taskspan.agent("manager")(ask)(Api().client())
    with pytest.raises(ReplayMiss, match="only in another agent"), replay(tape), taskspan.agent("manager"):
        bare_loop(asking_for_bare(), stream=False)

    assert ran == ["measured"]


def test_a_tool_may_be_asked_for_in_one_agent_and_run_in_another(tape):
    @taskspan.agent("executor")
    def work():
        reply = taskspan.agent("planner")(ask)(Api(message(tool_use("refund", order="A"))).client())
        return taskspan.call_tool(reply.content[0], refund)

    with record(tape):
        work()
    with replay(tape):
        assert (work(), ran) == ("refund 1", ["A"])


@pytest.mark.parametrize("model", ["live", "recorded"])
def test_a_tool_that_has_lost_its_wrapper_since_the_recording_fails_the_block(tape, model):
    with record(tape):
        measured_loop(asking_for_bare())
    with pytest.raises(ReplayMiss, match="may have run for real"), replay(tape, model=model):
        bare_loop(asking_for_bare(), stream=False)
