import time
from typing import get_args

import pytest
from anthropic.types import StopReason
from anthropic.types.beta import BetaStopReason
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, Api, ask, message, text, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan
from taskspan._tracing.symptoms import BY_STOP_REASON

TOOL = {"name": "search", "input_schema": {"type": "object"}}
CACHED = {"cache_control": {"type": "ephemeral"}}


def loop(*replies, run_tool=lambda block: None, **fields):
    client, messages = Api(*replies).client(), list(HELLO)
    for _ in replies:
        reply = ask(client, messages=messages, **fields)
        calls = [block for block in reply.content if block.type == "tool_use"]
        for block in calls:
            run_tool(block)
        messages += turn(reply, *map(tool_result, calls))


def searches(*arguments):
    return [*(message(tool_use("search", **each)) for each in arguments), message()]


@pytest.mark.parametrize("run_tool", [lambda block: None, lambda block: taskspan.call_tool(block, dict)])
def test_a_tool_loop_shows_on_its_span_its_agents_and_a_metric(otel, run_tool):
    same = [{"q": "x", "page": 1}, {"page": 1, "q": "x"}] * 4
    with taskspan.agent("boss") as boss, taskspan.agent("worker") as worker:
        loop(*searches(*same), run_tool=run_tool)
        assert boss.symptoms == worker.symptoms == ["tool_loop"]

    ((span, event),) = otel.symptoms()
    assert (span, event["taskspan.symptom.name"]) == (otel.tools[4], "tool_loop")
    for agent in otel.agents:
        assert agent.attributes["taskspan.symptoms"] == ("tool_loop",)
        assert agent.attributes["taskspan.symptom.tool_loop"] is True
    assert [point.value for point in otel.points("taskspan.symptoms")] == [1]


@pytest.mark.parametrize(
    "arguments",
    [[{"page": page} for page in range(9)], [{}] * 4, [*[{}] * 4, {"q": 1}, *[{}] * 4]],
    ids=["paging", "four", "interrupted"],
)
def test_no_loop(otel, arguments):
    with taskspan.agent("a") as run:
        loop(*searches(*arguments))

    assert run.symptoms == []


@pytest.mark.parametrize("order", ["asked", "reversed", "inferred"])
@pytest.mark.parametrize(
    ("turns", "details"),
    [
        (["ab"] * 7, ["the same 2 tool calls were asked for in 5 turns in a row"]),
        (["ab", "ba", "ab", "ba", "ab"], ["the same 2 tool calls were asked for in 5 turns in a row"]),
        (["ba", "a", "a", "a", "ab"], ["a was called with the same arguments 5 times in a row"]),
        (["aa"] * 6, ["a was called with the same arguments 5 times in a row"]),
        (["ab", "a", "a", "a", "ba"], []),
        (["ab"] * 4 + ["c"] + ["ab"] * 4, []),
        (["ab", "ac", "ad", "ae", "af"], []),
    ],
)
def test_parallel_calls_are_judged_as_the_model_asked_for_them(otel, turns, details, order):
    client, messages = Api(*(message(*map(tool_use, names)) for names in turns), message()).client(), list(HELLO)
    with taskspan.agent("a"):
        for _ in turns:
            reply = ask(client, messages=messages)
            for block in {"asked": reply.content, "reversed": reply.content[::-1], "inferred": []}[order]:
                taskspan.call_tool(block, dict)
            messages += turn(reply, *map(tool_result, reply.content))
        ask(client, messages=messages)

    assert [event["taskspan.symptom.detail"] for _, event in otel.symptoms()] == details


def test_responses_that_are_discarded_are_no_loop(otel):
    client = Api(*(message(tool_use("a"), tool_use("b")) for _ in range(6))).client()
    messages = [*HELLO, {"role": "assistant", "content": "Yes?"}, *HELLO]
    with taskspan.agent("a") as run:
        replies = [ask(client, messages=messages) for _ in range(6)]
        for block in replies[-1].content:
            taskspan.call_tool(block, dict)

    assert run.symptoms == []


def test_the_threshold_is_a_setting_and_needs_no_sampling():
    Telemetry(sampler=ALWAYS_OFF).instrument(loop_threshold=2)
    with taskspan.agent("a") as run:
        loop(*searches({}, {}))

    assert run.symptoms == ["tool_loop"]


def test_two_agents_do_not_add_up_to_a_loop(otel):
    with taskspan.agent("boss") as run:
        for _ in range(5):
            with taskspan.agent("worker"):
                loop(*searches({}))

    assert run.symptoms == []


@pytest.mark.parametrize(("limit", "symptoms"), [(2, ["turn_limit"]), (3, [])])
def test_turn_limit_is_not_for_finishing_on_the_last_turn(otel, limit, symptoms):
    with taskspan.agent("a", max_turns=limit) as run:
        loop(*searches({"q": 1}, {"q": 2}))

    assert (run.symptoms, run.totals.turns) == (symptoms, 3)


def test_a_forced_tool_is_output_and_no_request_for_more(otel):
    with taskspan.agent("a", max_turns=1) as run:
        loop(message(tool_use("search")), tools=[TOOL], tool_choice={"type": "tool", "name": "search"})

    assert run.symptoms == []


@pytest.mark.parametrize(
    ("stop", "symptoms"),
    [
        ("max_tokens", ["max_tokens"]),
        ("refusal", ["refusal"]),
        ("model_context_window_exceeded", ["context_window"]),
        ("pause_turn", []),
        ("compaction", []),
    ],
)
def test_by_stop_reason(otel, stop, symptoms):
    with taskspan.agent("a") as run:
        loop(message(stop=stop))

    assert run.symptoms == [event["taskspan.symptom.name"] for span, event in otel.symptoms() if span is otel.chat]
    assert run.symptoms == symptoms


def test_cost_limit_fires_once_for_the_agent_whose_limit_it_is(otel):
    dollar = message(input=0, output=100_000)
    with taskspan.agent("boss", max_cost_usd=3) as boss, taskspan.agent("worker") as worker:
        loop(dollar, dollar)
        assert boss.symptoms == []
        loop(dollar, dollar)

    assert (boss.symptoms, worker.symptoms) == (["cost_limit"], [])
    assert [span for span, _ in otel.symptoms()] == [otel.chats[2]]


def cached_turns(second, change=dict, first=None):
    client = Api(first or message(tool_use("search"), write=5000), second).client()
    fields = {"system": [text("Be brief.") | CACHED], "tools": [TOOL]}
    with taskspan.agent("a"):
        reply = ask(client, **fields)
        messages = HELLO + turn(reply, *(tool_result(block) for block in reply.content if block.type == "tool_use"))
        ask(client, **change({**fields, "messages": messages}))


def edited(fields):
    return {**fields, "messages": [{"role": "user", "content": "Hullo"}, *fields["messages"][1:]]}


@pytest.mark.parametrize(
    ("change", "cause", "detail"),
    [
        (lambda fields: {**fields, "system": [text("Be bold.") | CACHED]}, "system_prompt_changed", "system prompt"),
        (lambda fields: {**fields, "tools": [TOOL | {"description": "New"}]}, "tools_changed", "tools changed"),
        (lambda fields: {**fields, "model": "claude-opus-4-6"}, "model_changed", "model changed"),
        (edited, "history_edited", "history edited at message 0"),
        (dict, "unknown", "unknown"),
    ],
)
def test_a_cache_break_names_its_cause(otel, change, cause, detail):
    cached_turns(message(write=5100), change)

    ((span, event),) = otel.symptoms()
    assert (span, event["taskspan.symptom.cause"]) == (otel.chats[1], cause)
    assert detail in event["taskspan.symptom.detail"]


def test_a_cache_break_after_idling(otel, monkeypatch):
    def idle(fields):
        now = time.time_ns
        monkeypatch.setattr(time, "time_ns", lambda: now() + 301 * 10**9)
        return fields

    cached_turns(message(write=5100), idle)

    assert [event["taskspan.symptom.cause"] for _, event in otel.symptoms()] == ["idle_past_ttl"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (None, message(read=5000, write=100)),
        (message(), message()),
        (message({"type": "compaction", "content": "So far"}, "Hi", write=5000), message(write=300)),
    ],
    ids=["reading", "never cached", "compaction"],
)
def test_no_cache_break(otel, first, second):
    cached_turns(second, first=first)

    assert otel.symptoms() == []


def with_fields(**changed):
    return lambda fields: {**fields, "extra_body": changed}


@pytest.mark.parametrize("read", [0, 500, 3500])
@pytest.mark.parametrize(
    ("change", "detail"),
    [
        (with_fields(tool_choice={"type": "any"}), "tool_choice changed"),
        (with_fields(thinking={"type": "adaptive"}, speed="fast"), "thinking and speed changed"),
        (with_fields(output_config={"effort": "low"}), "effort changed"),
        (edited, "history edited at message 0"),
    ],
)
def test_a_cache_break_while_the_system_prompt_is_still_read(otel, change, detail, read):
    cached_turns(message(read=read, write=5100 - read), change)

    assert [event["taskspan.symptom.detail"] for _, event in otel.symptoms()] == [detail]


def test_a_changed_parameter_that_loses_nothing_is_no_break(otel):
    cached_turns(message(read=5000, write=2000), with_fields(tool_choice={"type": "any"}))

    assert otel.symptoms() == []


def diagnosed(reason, tokens=5000):
    miss = {"type": reason, "cache_missed_input_tokens": tokens}
    return {**message(write=5100), "diagnostics": {"cache_miss_reason": miss}}


@pytest.mark.parametrize(
    ("reason", "change", "detail"),
    [
        ("tools_changed", dict, "tools changed"),
        ("messages_changed", edited, "history edited at message 0"),
        ("model_changed", with_fields(speed="fast"), "speed changed"),
        ("unavailable", with_fields(tool_choice={"type": "any"}), "tool_choice changed"),
    ],
)
def test_the_apis_own_reason_for_a_miss_comes_first(otel, reason, change, detail):
    cached_turns(diagnosed(reason), change)

    assert [event["taskspan.symptom.detail"] for _, event in otel.symptoms()] == [detail]


@pytest.mark.parametrize("stream", [False, True])
def test_the_apis_reason_needs_no_earlier_turn_in_this_process(otel, stream):
    client = Api(diagnosed("system_changed"), diagnosed("system_changed", tokens=0)).client()
    list(ask(client, stream=stream))
    list(ask(client, stream=stream))

    assert [event["taskspan.symptom.cause"] for _, event in otel.symptoms()] == ["system_prompt_changed"]


@pytest.mark.parametrize("stop", ["schema_enforcement_failed", "server_timeout"])
def test_a_response_that_is_not_to_be_used_does_not_pass_for_a_success(otel, stop):
    with taskspan.agent("a") as run:
        ask(Api(message(stop=stop)).client())

    assert run.symptoms == [stop]


def test_each_stop_reason_of_the_sdk_is_classified():
    """When this fails, give the new reason a symptom in `BY_STOP_REASON`, or name it here as an ordinary one."""
    ordinary = {"end_turn", "stop_sequence", "tool_use", "pause_turn", "compaction"}
    known = {*get_args(StopReason), *get_args(BetaStopReason)}

    assert ordinary < known and known - ordinary <= set(BY_STOP_REASON)
