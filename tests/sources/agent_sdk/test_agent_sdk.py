"""The real Claude Agent SDK on a fake transport. Sonnet costs $3 in and $15 out a million tokens, Haiku $1 and $5."""

import asyncio
import functools
import importlib.util
import json
import sys
from types import SimpleNamespace

import pytest
from support import data_path, processes, require, run_example
from support.agent_sdk import (
    HAIKU,
    SONNET,
    FakeCli,
    answered,
    assistant,
    init,
    mcp_request,
    result,
    stream_event,
    system,
    task_ended,
    task_started,
)
from support.api import tool_use
from support.telemetry import content

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.anyio]


@pytest.fixture(autouse=True)
def sdk(monkeypatch):
    """The package, made unable to start its own program."""
    require(importlib.util.find_spec("claude_agent_sdk"), "the claude-agent-sdk package")
    import claude_agent_sdk
    from claude_agent_sdk._internal.transport.subprocess_cli import SubprocessCLITransport

    def refuse(*args, **kwargs):
        pytest.fail("the real CLI must never be started")

    for name in ("__init__", "connect"):
        monkeypatch.setattr(SubprocessCLITransport, name, refuse)
    for name in ("ENABLE_TELEMETRY", "USE_BEDROCK", "USE_VERTEX"):
        monkeypatch.delenv(f"CLAUDE_CODE_{name}", raising=False)
    return claude_agent_sdk


@pytest.fixture
def ask(sdk):
    async def run(*frames, prompt="Hello", **options):
        messages = sdk.query(prompt=prompt, options=sdk.ClaudeAgentOptions(**options), transport=FakeCli(frames))
        return [message async for message in messages]

    return run


@pytest.fixture
def connect(sdk):
    return lambda cli, **options: sdk.ClaudeSDKClient(sdk.ClaudeAgentOptions(**options), transport=cli)


async def reply(client, prompt=None):
    if prompt:
        await client.query(prompt)
    return [message async for message in client.receive_response()]


async def task(client, name):
    with taskspan.agent(name) as run:
        await reply(client, "Hello")
    return run


def spent(run):
    """Input, output, millionths of a dollar, and whether that is exact."""
    totals = run.totals
    is_exact = not (totals.partial_calls or totals.unpriced_calls)
    return totals.input_tokens, totals.output_tokens, round(totals.cost_usd * 1e6), is_exact


def path(otel, span):
    above = otel.parent(span)
    return [*(path(otel, above) if above else ()), span.name.partition(" ")[2]]


def recording(name):
    turns = [[]]
    for frame in map(json.loads, data_path(f"other-sources/agent-sdk/{name}.jsonl").read_text().splitlines()):
        if frame["type"] != "control_request":
            turns[-1].append(frame)
        if frame["type"] == "result":
            turns.append([])
    return turns[:-1]


@pytest.mark.parametrize(
    ("name", "calls", "tools", "subagents", "tokens", "usd"),
    [
        ("one-answer", 1, 0, 0, (3, 17_024, 0, 4), 0.0051762),
        ("subagent-old-cli", 4, 2, 1, (8, 59_771, 306, 373), 0.0246978),
        ("tool-with-hooks", 2, 1, 0, (4, 17_653, 1_215, 415), 0.01608915),
        ("subagent-other-model", 4, 2, 1, (4 + 573, 40_618 + 7_699, 7_281 + 7_824, 576 + 134), 0.0763163),
        ("two-prompts", 2, 0, 0, (6, 21_247, 2_356, 14), 0.0207381),
    ],
)
async def test_a_recording_gives_its_totals(
    otel, agrees, cli, traces, connect, name, calls, tools, subagents, tokens, usd
):
    turns = recording(name)
    with taskspan.agent("coder") as run:
        async with connect(FakeCli(*turns)) as client:
            for _ in turns:
                await reply(client, "Hello")

    totals, (uncached, read, written, output) = run.totals, tokens
    assert (totals.turns, totals.tool_calls, totals.tool_errors, len(otel.agents) - 1) == (calls, tools, 0, subagents)
    assert (totals.cache_read_tokens, totals.cache_write_tokens) == (read, written)
    assert spent(run) == (uncached + read + written, output, round(usd * 1e6), True)
    assert totals.cost_usd == pytest.approx(usd, abs=1e-11)
    agrees(run)
    assert f"${usd:.4f}, " in cli("show", run.task_id, "--from", traces).out.replace(" ·", ",")


async def test_a_placeholder_is_never_a_token_count(otel, cli, traces, ask):
    otel.instrument(content="masked")
    await ask(*recording("subagent-other-model")[0], prompt="Count the files for ann@example.com")

    assert [chat.attributes.get("gen_ai.usage.output_tokens") for chat in otel.chats] == [None, None, 4, 38]
    statuses = [chat.attributes["taskspan.cost.status"] for chat in otel.chats]
    assert statuses == ["input_only", "input_only", "complete", "complete"]
    assert all(point.min > 0 for point in otel.points("gen_ai.client.token.usage"))
    root, explore = otel.agents
    assert root.attributes["taskspan.unattributed.output_tokens"] == 710 - 4 - 38
    assert root.attributes["taskspan.unattributed.input_tokens"] == 564
    assert path(otel, otel.named("execute_tool Bash")) == ["claude_agent", "Agent", "Explore", "Bash"]
    assert "Count how many" in explore.attributes["taskspan.agent.brief"]
    assert "21" in explore.attributes["taskspan.agent.result"]
    assert "Count the files" in root.attributes["taskspan.agent.brief"]
    assert "ann@example.com" not in str([dict(span.attributes) for span in otel.spans()])
    shown = cli("show", root.attributes["taskspan.task.id"], "--from", traces).out
    assert "24k→?" in shown and "16k→4+" in shown and "668 out are on no model call" in " ".join(shown.split())


async def test_the_application_and_the_cli_get_what_they_would_without_tracing(sdk, otel):
    async def conversation():
        cli = FakeCli(*recording("subagent-other-model"))
        messages = [message async for message in sdk.query(prompt="Hello", transport=cli)]
        return messages, [{**each, "request_id": None} for each in cli.written], cli.is_connected

    traced = await conversation()
    taskspan.uninstrument()
    assert await conversation() == traced
    assert len(otel.chats) == 4


async def test_partial_messages_give_each_call_its_output_and_stop_reason(otel, ask):
    frame = assistant("A long")
    start = stream_event("message_start", message={**frame["message"], "content": []})
    end = stream_event("message_delta", delta={"stop_reason": "max_tokens"}, usage={"output_tokens": 40})
    with taskspan.agent("coder") as run:
        await ask(init(), start, stream_event("content_block_delta"), frame, end, assistant("one"), result((200, 47)))

    assert [chat.attributes.get("gen_ai.usage.output_tokens") for chat in otel.chats] == [40, None]
    assert (spent(run), run.symptoms) == ((200, 47, 1305, True), ["max_tokens"])


async def test_a_long_lived_client_bills_each_prompt_to_its_task(otel, connect):
    first = [init(), assistant("a"), result((100, 10))]
    second = [init(), assistant("b", 200), result((200, 20), {SONNET: (300, 30), HAIKU: (50, 2)})]
    with taskspan.agent("start-up") as start_up:
        await (client := connect(FakeCli(first, second))).connect()
    runs = [await task(client, "first"), await task(client, "second")]
    await client.disconnect()

    assert [spent(run) for run in (start_up, *runs)] == [(0, 0, 0, True), (100, 10, 450, True), (250, 22, 960, True)]
    assert [path(otel, chat)[0] for chat in otel.chats] == ["first", "second"]


async def test_each_streamed_prompt_is_an_agent(otel, sdk):
    async def prompts():
        for text in ("One", "Two"):
            yield {"type": "user", "message": {"role": "user", "content": text}}

    otel.instrument(content="raw")
    cli = FakeCli([init(), assistant("a"), result((100, 1))], [assistant("b"), result((100, 2), {SONNET: (200, 3)})])
    assert len([message async for message in sdk.query(prompt=prompts(), transport=cli)]) == 5

    assert [agent.attributes["taskspan.total.output_tokens"] for agent in otel.agents] == [1, 2]
    assert [content(chat, "gen_ai.input.messages")[0]["parts"][0]["content"] for chat in otel.chats] == ["One", "Two"]
    assert {span.attributes["gen_ai.conversation.id"] for span in otel.spans()} == {"session-1"}


async def test_a_prompt_that_is_answered_within_another_turn_does_not_shift_later_ones(otel, connect):
    later = [init(), assistant("c"), result((100, 7), {SONNET: (200, 17)})]
    async with connect(FakeCli([], [init(), assistant("a and b"), result((100, 10))], later)) as client:
        with taskspan.agent("first") as first:
            await client.query("a")
            await reply(client, "b")
        assert (spent(first), spent(await task(client, "second"))) == ((100, 10, 450, True), (100, 7, 405, True))


async def test_parallel_subagents_keep_their_own_calls(otel, agrees, ask):
    left, right = (tool_use("Agent", subagent_type=name, prompt="Look") for name in ("left", "right"))
    read, grep = tool_use("Read"), tool_use("Grep")
    last = {"status": "completed", "agentId": "a", "usage": {"input_tokens": 30, "output_tokens": 3}}
    with taskspan.agent("coder") as run:
        await ask(
            *(init(), assistant(left, id="m"), task_started(left), assistant(right, id="m"), task_started(right)),
            *(assistant(read, 20, model=HAIKU, within=left), assistant(grep, 20, model=HAIKU, within=right)),
            *(answered(grep, within=right, is_error=True), answered(read, within=left)),
            # With `forward_subagent_text`, a subagent's last call has a frame too.
            *(assistant("Found", 30, model=HAIKU, within=right), answered(right, **last), answered(left, **last)),
            *(assistant("Done"), result((200, 50), {SONNET: (200, 50), HAIKU: (100, 20)})),
        )

    assert path(otel, otel.named("execute_tool Read")) == ["coder", "Agent", "left", "Read"]
    assert path(otel, otel.named("execute_tool Grep")) == ["coder", "Agent", "right", "Grep"]
    assert (run.totals.turns, run.totals.tool_errors, spent(run)) == (6, 1, (300, 70, 1550, True))
    agrees(run)


def in_background():
    """The frames up to the first result, those of the subagent's end, and those of the turn which that starts."""
    call, read = tool_use("Agent", subagent_type="scout", prompt="Look"), tool_use("Read")
    launch = [init(), assistant(call), task_started(call), answered(call, status="async_launched", agentId="a")]
    work = [assistant(read, 20, model=HAIKU, within=call), answered(read, within=call), task_ended(call)]
    return [*launch, assistant("Started"), result((200, 20))], work, [init(), assistant("It found it")]


@pytest.mark.parametrize("ends_by", ["notification", "update", "both"])
async def test_a_background_subagent_and_the_turn_after_it_belong_to_the_prompt(otel, ask, ends_by):
    launch, work, follow_up = in_background()
    update = system("task_updated", task_id=work[-1]["task_id"], patch={"status": "completed"})
    work[-1:] = {"notification": work[-1:], "update": [update], "both": [update, work[-1]]}[ends_by]
    otel.instrument(content="raw")
    await ask(*launch, *work, *follow_up, result((100, 5), {SONNET: (300, 25), HAIKU: (50, 8)}))

    root, scout = otel.agents
    assert path(otel, otel.named("execute_tool Read")) == ["claude_agent", "Agent", "scout", "Read"]
    assert otel.named("execute_tool Agent").end_time < scout.end_time < root.end_time
    assert root.attributes["taskspan.total.cost.usd"] == pytest.approx(1365e-6)
    assert "taskspan.total.partial_calls" not in root.attributes
    assert ("Found it." in scout.attributes.get("taskspan.agent.result", "")) is (ends_by != "update")


async def test_background_work_is_not_billed_to_the_next_task(otel, connect):
    launch, work, _ = in_background()
    second = [init(), *work, assistant("b"), result((100, 7), {SONNET: (300, 27), HAIKU: (50, 8)})]
    async with connect(FakeCli(launch, second)) as client:
        runs = [await task(client, "first"), await task(client, "second")]

    assert not spent(runs[0])[3] and spent(runs[1])[:3] == (100, 7, 405)
    assert path(otel, otel.named("execute_tool Read"))[0] == "first"
    assert sum(point.value for point in otel.points("taskspan.cost")) == pytest.approx(1395e-6)


@pytest.mark.parametrize(("written", "expected"), [(0, (5100, 910, 28_950, True)), (1000, (6100, 910, 32_700, False))])
async def test_compaction_is_counted_though_it_has_no_frame(otel, agrees, ask, written, expected):
    boundary = system("compact_boundary", compact_metadata={"trigger": "auto", "pre_tokens": 5000})
    with taskspan.agent("coder") as run:
        await ask(init(), boundary, assistant("a"), result((100, 10), {SONNET: (5100, 910, written)}))

    assert spent(run) == expected
    agrees(run)


async def test_a_sum_of_short_prompts_is_not_priced_as_a_long_one(otel, ask):
    """Sonnet 4.5 costs twice as much beyond 200,000 tokens, and the sum does not say whether any prompt was."""
    old = "claude-sonnet-4-5"
    with taskspan.agent("coder") as run:
        await ask(init(), assistant("a", model=old), result((100, 10), {f"{old}[1m]": (300_100, 10)}))
    assert spent(run) == (300_100, 10, 900_450, False)


async def test_the_total_may_name_a_model_otherwise_than_its_calls(otel, ask):
    name = "us.anthropic.claude-sonnet-4-6"
    frames = init(model=name), assistant("a"), assistant("b"), result((200, 10), {name: (200, 10)})
    with taskspan.agent("coder") as run:
        await ask(*frames, env={"CLAUDE_CODE_USE_BEDROCK": "1"})
    assert spent(run) == (200, 10, 825, True)


@pytest.mark.parametrize(("region", "cost"), [("global", (750, True)), ("us-east5", (825, True)), ("", (750, False))])
async def test_vertex_is_priced_by_its_region(otel, ask, region, cost):
    with taskspan.agent("coder") as run:
        environment = {"CLAUDE_CODE_USE_VERTEX": "1", "CLOUD_ML_REGION": region}
        await ask(init(), assistant("a"), assistant("b"), result((200, 10)), env=environment)
    assert spent(run)[2:] == cost


async def test_clear_starts_the_total_again(otel, connect):
    reset = {"type": "conversation_reset", "new_conversation_id": "c", "uuid": "u", "session_id": "session-1"}
    turns = [assistant("a"), result((100, 10))], [reset, result((0, 0), {})], [assistant("b", 300), result((300, 30))]
    async with connect(FakeCli(*turns)) as client:
        found = [spent(await task(client, "coder")) for _ in turns]
    assert found == [(100, 10, 450, True), (0, 0, 0, True), (300, 30, 1350, True)]


@pytest.mark.parametrize(
    ("version", "earlier", "is_exact"), [("2.1.277", (9000, 900), False), ("2.1.276", (0, 0), True)]
)
async def test_a_resumed_session_is_not_billed_its_past(otel, cli, traces, connect, version, earlier, is_exact):
    def turn(number):
        total = {SONNET: (earlier[0] + 200 * number, earlier[1] + 20 * number)}
        return [init(version), assistant("a"), assistant("b"), result((200, 20), total)]

    async with connect(FakeCli(turn(1), turn(2)), resume="session-1") as client:
        first, second = await task(client, "coder"), await task(client, "coder")

    assert (spent(first), spent(second)) == ((200, 20, 900, is_exact), (200, 20, 900, True))
    assert ("The cost is a lower bound" in cli("show", first.task_id, "--from", traces).out) is not is_exact


async def test_an_interrupt_is_no_failure_and_leaves_a_lower_bound(otel, connect):
    call = tool_use("Bash")
    stopped = result((100, 10), subtype="error_during_execution", is_error=True, terminal_reason="aborted_streaming")
    cli = FakeCli([init(), assistant(call), answered(call), assistant("Then", 150)])
    async with connect(cli) as client:
        await client.query("Hello")
        await client.interrupt()
        cli.send(stopped)
        await reply(client)

    (agent,) = otel.agents
    assert "error.type" not in agent.attributes and agent.attributes["taskspan.total.partial_calls"]
    assert agent.attributes["taskspan.total.cost.usd"] == pytest.approx(900e-6)
    assert agent.attributes["taskspan.agent.stopped"] == "cancelled"


async def test_an_error_result_fails_the_agent(otel, ask):
    said = assistant("API Error: overloaded", 0, model="<synthetic>", error="server_error")
    await ask(init(), said, result((0, 0), {}, is_error=True, api_error_status=529))
    call = tool_use("Bash")
    await ask(init(), assistant(call), answered(call), result((100, 9), subtype="error_max_turns", is_error=True))

    assert [span.attributes.get("error.type") for span in otel.agents] == ["529", "error_max_turns"]
    assert [span.attributes.get("error.type") for span in otel.chats] == ["server_error", None]
    assert otel.agents[1].attributes["taskspan.symptoms"] == ("turn_limit",)


@pytest.mark.parametrize(
    ("subtype", "symptom"), [("error_during_execution", "error_result"), ("error_max_budget_usd", "cost_limit")]
)
async def test_an_error_result_is_a_symptom_of_the_applications_agent(otel, ask, subtype, symptom):
    with taskspan.agent("coder") as run:
        await ask(init(), assistant("a"), result((100, 9), subtype=subtype, is_error=True))

    ((span, event),) = otel.symptoms()
    assert (run.symptoms, span.name) == ([symptom], "invoke_agent coder")
    assert subtype in event["taskspan.symptom.detail"]


async def test_a_first_call_that_fails_has_the_prompt_and_the_session(otel, ask):
    otel.instrument(content="masked")
    said = assistant("API Error: overloaded", 0, model="<synthetic>", error="server_error")
    with taskspan.agent("coder"):
        await ask(init(), said, result((0, 0), {}, is_error=True, api_error_status=529), prompt="Fix it.")

    assert content(otel.chat, "gen_ai.input.messages")[0]["parts"][0]["content"] == "Fix it."
    assert otel.chat.attributes["gen_ai.conversation.id"] == "session-1"


async def test_a_query_that_is_cancelled_says_so_and_one_that_ends_does_not(otel, sdk, ask):
    cli = FakeCli([init(), assistant(tool_use("Bash"))])
    cli.end_input = asyncio.Event().wait
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit:
            async for message in sdk.query(prompt="Hello", transport=cli):
                if isinstance(message, sdk.AssistantMessage):
                    limit.reschedule(0)
    await ask(init(), assistant("a"), result((100, 10)))

    assert [span.attributes.get("taskspan.agent.stopped") for span in otel.agents] == ["cancelled", None]


async def test_the_zeros_of_a_crash_are_no_total(otel, connect):
    crash = result((0, 0), {SONNET: (0, 0)}, subtype="error_during_execution", is_error=True)
    after = [assistant("c"), result((100, 10), {SONNET: (300, 20)})]
    async with connect(FakeCli([assistant("a"), result((100, 10))], [assistant("b"), crash], after)) as client:
        found = [spent(await task(client, "coder")) for _ in range(3)]
    assert found == [(100, 10, 450, True), (100, 0, 300, False), (100, 10, 450, True)]


async def test_a_process_that_dies_ends_every_span(otel, sdk, ask):
    call = tool_use("Agent", subagent_type="scout")
    with pytest.raises(sdk.ProcessError):
        await ask(init(), assistant(call), assistant(tool_use("Read"), within=call), sdk.ProcessError("Killed", 137))

    root = otel.agents[0]
    assert (len(otel.agents), len(otel.chats), len(otel.tools)) == (2, 2, 2)
    assert root.attributes["error.type"] == "ProcessError" and root.attributes["taskspan.total.partial_calls"]


async def test_a_task_that_leaves_early_has_a_lower_bound(otel, agrees, connect):
    async with connect(FakeCli([assistant("a")])) as client:
        with taskspan.agent("coder") as run:
            await client.query("Hello")
            await anext(client.receive_messages())

    assert spent(run) == (100, 0, 300, False)
    agrees(run)


async def test_a_query_that_is_dropped_midway_ends_its_spans(otel, sdk):
    cli = FakeCli([init(), assistant(tool_use("Bash"))])
    cli.end_input = asyncio.Event().wait
    async for message in sdk.query(prompt="Hello", transport=cli):
        if isinstance(message, sdk.AssistantMessage):
            break
    while cli.is_connected:
        await asyncio.sleep(0.01)

    assert len(otel.spans()) == 3
    assert otel.agents[0].attributes["taskspan.total.partial_calls"] and "error.type" not in otel.agents[0].attributes


async def test_a_missing_frame_never_gives_a_wrong_number_that_is_called_exact(otel, ask):
    (frames,) = recording("subagent-other-model")
    frames = [each for each in frames if each.get("subtype") != "thinking_tokens"]
    for at in range(len(frames)):
        for kept in (frames[:at], frames[:at] + frames[at + 1 :]):
            with taskspan.agent("coder") as run:
                await ask(*kept)
            *_, usd, is_exact = spent(run)
            assert usd == 76_316 if is_exact else usd <= 76_316
            assert not is_exact or frames[-1] in kept
    assert all(otel.parent(span) for span in otel.spans() if span.parent)


async def test_capture_sees_the_task(otel, ask):
    with taskspan.capture() as captured:
        await ask(*recording("subagent-other-model")[0])
    (found,) = captured.tasks
    assert found.called("Agent", "Bash") and found.subagents[0].result == "21"
    assert found.totals.cost_usd == pytest.approx(0.0763163)


async def test_a_call_with_only_input_tokens_has_unknown_output(otel, ask, tmp_path):
    with taskspan.capture() as captured:
        await ask(*recording("subagent-other-model")[0])
    taskspan.JSONLExporter(tmp_path).export(otel.spans())

    for (found,) in (captured.tasks, taskspan.read(tmp_path)):
        assert [call.output_tokens for call in found.model_calls] == [None, None, 4, 38]
        assert all(call.input_tokens for call in found.model_calls)


async def test_symptoms_are_found_as_for_any_source(otel, ask):
    calls = [tool_use("Bash", command="ls") for _ in range(5)]
    with taskspan.agent("coder", max_cost_usd=0.01) as run:
        await ask(*(frame for call in calls for frame in (assistant(call), answered(call))), result((500, 1000)))
    assert run.symptoms == ["tool_loop", "cost_limit"]


@pytest.mark.parametrize("has_id", [True, False])
async def test_an_in_process_tool_has_one_span(otel, sdk, connect, has_id):
    @taskspan.tool
    def look_up(order):
        return "shipped"

    @sdk.tool("find_order", "Finds an order.", {"order": str})
    @taskspan.tool
    async def find(arguments):
        return {"content": [{"type": "text", "text": look_up(arguments["order"])}]}

    call = tool_use("mcp__shop__find_order", order="A-1")
    meta = {"_meta": {"claudecode/toolUseId": call["id"]}} if has_id else {}
    request = mcp_request("tools/call", name="find_order", arguments=call["input"], **meta)
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "cli", "version": "1"}}
    handshake = mcp_request("initialize", **hello), mcp_request("notifications/initialized")
    cli = FakeCli([*handshake, init(), assistant(call), request, answered(call), result((100, 10))])
    async with connect(cli, mcp_servers={"shop": sdk.create_sdk_mcp_server("shop", tools=[find])}) as client:
        await task(client, "coder")

    assert "shipped" in json.dumps(cli.written[-1])
    assert [path(otel, span) for span in otel.tools] == [["coder", call["name"]], ["coder", call["name"], "look_up"]]


async def test_concurrent_queries_stay_apart(otel, ask):
    async def work(output):
        with taskspan.agent("coder") as run:
            await ask(init(), assistant("a"), assistant("b"), result((200, output)))
        return run.totals.output_tokens

    assert await asyncio.gather(*map(work, (5, 6, 7))) == [5, 6, 7]


async def test_the_clis_own_export_is_warned_of_once(otel, ask, caplog):
    for _ in range(2):
        await ask(result((0, 0)), env={"CLAUDE_CODE_ENABLE_TELEMETRY": "1"})
    assert caplog.text.count("CLAUDE_CODE_ENABLE_TELEMETRY is on") == 1


async def test_a_client_that_connected_too_early_gives_no_exact_zero(connect, caplog):
    async with connect(FakeCli([assistant("a"), result((100, 10))])) as client:
        taskspan.instrument()
        assert spent(await task(client, "coder")) == (0, 0, 0, False)
    assert "connected before taskspan was set up" in caplog.text


async def test_record_warns_and_replay_refuses_before_the_process_starts(otel, sdk, ask, connect, tmp_path, caplog):
    tape, cli = tmp_path / "task.tape.jsonl", FakeCli()
    with taskspan.record(tape), taskspan.agent("coder"):
        await ask(init(), assistant("a"), result((100, 10)))
    assert "Claude Agent SDK" in caplog.text

    with pytest.raises(taskspan.ReplayMiss, match="Claude Agent SDK"), taskspan.replay(tape):
        await anext(sdk.query(prompt="Hello", transport=cli))
    with pytest.raises(taskspan.ReplayMiss, match="Claude Agent SDK"), taskspan.replay(tape):
        await connect(cli).connect()
    assert not cli.is_connected and not cli.written


@pytest.mark.slow
def test_the_package_is_patched_when_it_is_imported_and_not_before():
    script = """
import importlib.util, sys, taskspan
finders = list(sys.meta_path)
taskspan.instrument()
assert importlib.util.find_spec("claude_agent_sdk")
assert not [name for name in sys.modules if name.startswith(("claude_agent_sdk", "taskspan._sources.agent_sdk."))]
import claude_agent_sdk as sdk
assert hasattr(sdk.ClaudeSDKClient.query, "__wrapped__")
assert type(sdk.__loader__).__name__ == "SourceFileLoader" and sdk.__spec__.loader is sdk.__loader__
assert not [each for each in sys.meta_path if each not in finders and "taskspan" in repr(each)]
taskspan.uninstrument()
assert not hasattr(sdk.ClaudeSDKClient.query, "__wrapped__")
"""
    processes.python(script)


def test_nothing_waits_for_a_package_that_is_absent(monkeypatch):
    monkeypatch.setattr("taskspan._sources.agent_sdk.PACKAGE", "no_such_package")
    finders = list(sys.meta_path)
    taskspan.instrument()
    assert sys.meta_path == finders


async def test_the_example_in_the_docs(otel, sdk, monkeypatch, capsys):
    cli = FakeCli([init(), assistant("Fixed."), result((100, 10))])
    monkeypatch.setattr(sdk, "query", functools.partial(sdk.query, transport=cli))
    # It would set the providers of the whole process. The fixture has instrumented this test's own.
    monkeypatch.setattr(taskspan, "configure", lambda service: None)
    await run_example("reference/frameworks.md", "claude_agent_sdk")["fix"](SimpleNamespace(id="T1", text="Fix it."))

    assert float(capsys.readouterr().out) == pytest.approx(450e-6)


@pytest.mark.parametrize("on_bedrock", [False, True])
async def test_a_total_under_an_opaque_name_is_priced_as_its_canonical_model(otel, ask, monkeypatch, on_bedrock):
    if on_bedrock:
        monkeypatch.setenv("CLAUDE_CODE_USE_BEDROCK", "1")
    ending = result((1000, 10_000), {"profile/abc123": (1000, 10_000)})
    ending["modelUsage"]["profile/abc123"]["canonicalModel"] = SONNET
    ending["usage"] = {}
    with taskspan.agent("desk") as run:
        await ask(init(), assistant("Noon.", 1000), ending)
    assert (run.totals.cost_usd, run.totals.unpriced_calls) == (pytest.approx(0.153), 0)
    assert run.totals.is_lower_bound == on_bedrock


async def test_your_own_rates_for_an_opaque_name_come_before_its_canonical_model(otel, ask):
    otel.instrument(prices={"profile/abc123": {"input": 1, "output": 1}})
    ending = result((0, 0), {"profile/abc123": (1000, 10_000)})
    ending["modelUsage"]["profile/abc123"]["canonicalModel"] = SONNET
    with taskspan.agent("desk") as run:
        await ask(init(), ending)
    assert run.totals.cost_usd == pytest.approx(0.011)


async def test_a_deferred_tool_pauses_its_call_and_its_task(otel, ask):
    refund = tool_use("Bash", command="./refund A-7")
    ending = result((100, 10), terminal_reason="tool_deferred", deferred_tool_use=refund)
    with taskspan.capture() as captured:
        await ask(init(), assistant(refund), ending)
    assert [task.status for task in captured.tasks] == ["paused"]
    assert [tool.attributes["taskspan.tool.paused"] for tool in otel.tools] == [True]
