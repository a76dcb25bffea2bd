"""A span holds only what is new, and the whole input of every turn can be rebuilt."""

import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace.sampling import Decision, Sampler, SamplingResult
from support.api import HELLO, Api, ask, message, text, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan

SKIPPED, PREVIOUS = "taskspan.input.skipped_messages", "taskspan.input.previous_span_id"
MESSAGES, SYSTEM, TOOLS = "gen_ai.input.messages", "gen_ai.system_instructions", "gen_ai.tool.definitions"
TOOL = {"name": "search", "input_schema": {"type": "object"}}


class EverySecondChat(Sampler):
    def __init__(self):
        self.keep = itertools.cycle([True, False])

    def should_sample(self, parent_context, trace_id, name, kind=None, attributes=None, *_, **__):
        keep = not name.startswith("chat") or next(self.keep)
        return SamplingResult(Decision.RECORD_AND_SAMPLE if keep else Decision.RECORD_ONLY, attributes)

    def get_description(self):
        return "every second chat"


def rebuilt(span, by_id):
    """The rule as the docs state it."""
    attributes = span.attributes
    before = rebuilt(by_id[attributes[PREVIOUS]], by_id) if PREVIOUS in attributes else {MESSAGES: []}
    whole = {MESSAGES: before[MESSAGES][: attributes.get(SKIPPED, 0)] + content(span, MESSAGES)}
    for name, its_hash in ((SYSTEM, "taskspan.prompt.hash"), (TOOLS, "taskspan.tools.hash")):
        if its_hash in attributes:
            whole[name] = content(span, name) if name in attributes else before[name]
    return whole


def said(role, words):
    return {"role": role, "content": [text(words)]}


def edit(fields, kind, at, words):
    messages = fields["messages"]
    at %= len(messages)
    if kind == "append":
        messages += [said("assistant", words), said("user", "Go on")]
    elif kind == "change in place":
        messages[at]["content"][0]["text"] = words
    elif kind == "trim the start":
        del messages[:at]
    elif kind == "trim the end":
        del messages[at + 1 :]
    elif kind == "compact":
        messages[1:at] = [said("assistant", words)]
    elif kind == "mark":
        messages[at]["content"][0]["cache_control"] = {"type": "ephemeral"}
    elif kind == "system":
        fields["system"] = words
    else:
        fields["tools"] = [TOOL | {"description": words}] if words else []


KINDS = ["append"] * 3 + ["change in place", "trim the start", "trim the end", "compact", "mark", "system", "tools"]
steps = st.tuples(st.integers(0, 2), st.sampled_from(KINDS), st.integers(0, 9), st.sampled_from(["", "a", "b", "ñ"]))


@pytest.mark.slow
@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(steps, min_size=2, max_size=25), st.booleans())
def test_every_turn_can_be_rebuilt_after_any_edits_to_interleaved_conversations(edits, sample_all):
    otel = Telemetry(**({} if sample_all else {"sampler": EverySecondChat()})).instrument(content="raw")
    api, conversations = Api(), [{"messages": [said("user", start)]} for start in ("Hello", "Hello", "Hi")]
    client = api.client()
    with taskspan.agent("a"):
        for which, *change in edits:
            edit(conversations[which], *change)
            ask(client, **conversations[which])

    by_id = {f"{span.context.span_id:016x}": span for span in otel.chats}
    for span, body in zip(otel.chats, api.bodies[:: 1 if sample_all else 2], strict=True):
        whole = rebuilt(span, by_id)
        seen = [(each["role"], each["parts"][0]["content"]) for each in whole[MESSAGES]]
        assert seen == [(each["role"], each["content"][0]["text"]) for each in body["messages"]]
        assert [part["content"] for part in whole.get(SYSTEM, [])] == [words for words in [body.get("system")] if words]
        assert [tool["description"] for tool in whole.get(TOOLS, [])] == [
            t["description"] for t in body.get("tools", [])
        ]


def three_turns():
    client = Api(message("Looking", tool_use("search", q="x")), message()).client()
    fields = {"system": "Be brief.", "tools": [TOOL]}
    marked = [{"role": "user", "content": [text("Hello") | {"cache_control": {"type": "ephemeral"}}]}]
    first = ask(client, messages=marked, **fields)
    answer, result = turn(first, tool_result(first.content[1]))
    second = ask(client, messages=[*HELLO, answer, result], **fields)
    as_dicts = {"role": "assistant", "content": [block.model_dump() for block in first.content]}
    ask(client, messages=[*HELLO, as_dicts, result, *turn(second)], **fields)


def test_a_moved_marker_or_dicts_in_place_of_objects_is_no_change():
    otel = Telemetry().instrument(content="masked")
    taskspan.agent("a")(three_turns)()

    assert [span.attributes.get(SKIPPED) for span in otel.chats] == [None, 1, 3]
    assert [len(content(span, MESSAGES)) for span in otel.chats] == [1, 2, 2]
    assert [{SYSTEM, TOOLS} & set(span.attributes) for span in otel.chats] == [{SYSTEM, TOOLS}, set(), set()]


def test_full_history_records_it_all_on_every_span():
    otel = Telemetry().instrument(content="masked", full_history=True)
    taskspan.agent("a")(three_turns)()

    assert [len(content(span, MESSAGES)) for span in otel.chats] == [1, 3, 5]
    assert all({SYSTEM, TOOLS} <= set(span.attributes) and PREVIOUS not in span.attributes for span in otel.chats)


def test_a_span_never_points_into_another_trace():
    otel = Telemetry().instrument(content="masked")
    three_turns()

    assert [len(content(span, MESSAGES)) for span in otel.chats] == [1, 3, 5]


@pytest.mark.parametrize("names", [("timetable", "weather"), ("worker", "worker")])
def test_nothing_is_left_out_on_account_of_another_agents_call(names):
    otel = Telemetry().instrument(content="masked")
    with taskspan.agent("desk"):
        three_turns()
        for name in names:
            taskspan.agent(name)(three_turns)()

    assert [len(content(span, MESSAGES)) for span in otel.chats] == [1, 2, 2] * 3
    assert all({SYSTEM, TOOLS} <= set(span.attributes) and PREVIOUS not in span.attributes for span in otel.chats[::3])


def test_a_repeated_or_shortened_request_still_shows_its_last_message():
    otel = Telemetry().instrument(content="masked")
    client = Api().client()
    history = [said("user", "Hello"), said("assistant", "Hi"), said("user", "Go on")]
    with taskspan.agent("a"):
        for messages in (history, history, history[:1]):
            ask(client, messages=messages)

    shown = [[each["parts"][0]["content"] for each in content(span, MESSAGES)] for span in otel.chats]
    assert shown == [["Hello", "Hi", "Go on"], ["Go on"], ["Hello"]]
    assert [span.attributes.get(SKIPPED) for span in otel.chats] == [None, 2, 0]
