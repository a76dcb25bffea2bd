"""Measured tool calls, in a hand-written loop."""

import asyncio
import datetime
import time
from dataclasses import dataclass

import pytest
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan


@taskspan.tool
def search(q):
    if q == "bad":
        raise ValueError("a@example.com")
    return f"about {q}"


def described(otel):
    names = ("gen_ai.tool.call.id", "taskspan.tool.source", "taskspan.tool.is_error")
    return [tuple(span.attributes.get(name) for name in names) for span in otel.tools]


def test_a_decorated_tool_finds_its_call_by_arguments(otel):
    client = Api(message(tool_use("search", "a", q="one"), tool_use("search", "b", q="two"))).client()
    with taskspan.agent("a") as run:
        reply = ask(client)
        results = [tool_result(block, search(block.input["q"])) for block in reversed(reply.content)]
        ask(client, messages=HELLO + turn(reply, *results))

    assert described(otel) == [("b", "measured", False), ("a", "measured", False)]
    assert [span.links[0].context for span in otel.tools] == [otel.chats[0].context] * 2
    assert [otel.parent(span) for span in otel.tools] == otel.agents * 2
    assert run.totals.tool_calls == 2


@pytest.mark.parametrize("function", [search, search.__wrapped__], ids=["decorated", "plain"])
@pytest.mark.parametrize("form", [lambda block: block, lambda block: block.to_dict()], ids=["object", "dict"])
def test_call_tool_gives_one_span(otel, function, form):
    with taskspan.agent("a"):
        reply = ask(Api(message(tool_use("web", "a", q="one"))).client())
        assert taskspan.call_tool(form(reply.content[0]), function) == "about one"

    assert described(otel) == [("a", "measured", False)]
    assert otel.tools[0].name == "execute_tool web"


@pytest.mark.anyio
async def test_an_async_tool_is_timed_until_it_is_done_and_parents_its_work(otel):
    async def delegate():
        await asyncio.sleep(0)
        async with taskspan.agent("sub"):
            return await ask(Api().async_client())

    async with taskspan.agent("a"):
        await taskspan.call_tool(tool_use("delegate"), delegate)

    assert otel.parent(otel.named("invoke_agent sub")) is otel.tools[0]
    assert otel.tools[0].end_time >= otel.chat.end_time


def test_a_failure_is_marked_without_its_text(otel):
    with taskspan.agent("a") as run, pytest.raises(ValueError, match="example"):
        search("bad")

    (span,) = otel.tools
    assert (span.attributes["error.type"], span.attributes["taskspan.tool.is_error"]) == ("ValueError", True)
    assert "example.com" not in span.to_json()
    assert run.totals.tool_errors == 1


@pytest.mark.parametrize("in_agent", [True, False])
def test_an_error_value_shows_once_the_result_is_sent(otel, in_agent):
    def loop():
        client = Api(message(tool_use("search", "a", q="one"))).client()
        reply = ask(client)
        result = search("one")
        returned_at = time.time_ns()
        assert otel.tools == []
        ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0], result, is_error=True)))
        return returned_at

    returned_at = (taskspan.agent("a")(loop) if in_agent else loop)()

    assert described(otel) == [("a", "measured", True)]
    assert otel.tools[0].end_time <= returned_at
    assert [span.attributes["taskspan.total.tool_errors"] for span in otel.agents] == [1] * in_agent


def test_a_held_span_outside_any_agent_is_released_by_flush(otel):
    ask(Api(message(tool_use("search", "a", q="one"))).client())
    search("one")

    assert taskspan.flush()
    assert described(otel) == [("a", "measured", False)]


def test_a_tool_can_be_named(otel):
    taskspan.tool(name="lookup")(lambda: None)()

    assert otel.tools[0].attributes["gen_ai.tool.name"] == "lookup"


@dataclass
class Point:
    x: int


class Hostile:
    def __repr__(self):
        raise RuntimeError


CYCLE = []
CYCLE.append(CYCLE)


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (b"\xff\x00", "<2 bytes>"),
        (datetime.datetime(2026, 1, 2, 3, 4), "2026-01-02T03:04:00"),
        (Point(1), {"x": 1}),
        (CYCLE, ["<cycle>"]),
        (Hostile(), "<Hostile>"),
        ("cut \ud83d", "cut \ufffd"),
        (float("inf"), "inf"),
        ({(1, 2): {3}}, {"[1, 2]": [3]}),
    ],
    ids=["bytes", "datetime", "dataclass", "cycle", "repr raises", "surrogate", "infinity", "odd keys"],
)
def test_any_value_works_and_is_shown_sensibly(value, shown):
    otel = Telemetry().instrument(content="masked")
    with taskspan.agent("a"):
        assert taskspan.tool(lambda given: given)(value) is value

    assert content(otel.tools[0], "gen_ai.tool.call.arguments") == {"given": shown}
    assert content(otel.tools[0], "gen_ai.tool.call.result") == shown


def test_an_iterator_that_a_tool_returns_is_not_used_up():
    Telemetry().instrument(content="raw")

    assert list(taskspan.tool(lambda items: items)(iter([1, 2]))) == [1, 2]
