"""Tool calls that nobody measured: inferred from the next request, or run by the API."""

import time

import pytest
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan
from taskspan._tracing.tools import pending_store

SEARCH = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {"query": "tides"}}


def found(result):
    return {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": result}


def loop(client):
    reply = ask(client)
    first, second = reply.content
    messages = HELLO + turn(reply, tool_result(first, "sunny"), tool_result(second, "no such city", is_error=True))
    ask(client, messages=messages)
    ask(client, messages=messages)


def two_calls():
    return Api(message(tool_use("weather", "a", city="Vigo"), tool_use("weather", "b", city="Oz"))).client()


def test_calls_are_inferred_once_and_lie_between_the_two_requests():
    otel = Telemetry().instrument(content="masked")
    with taskspan.agent("a") as run:
        loop(two_calls())

    good, bad = sorted(otel.tools, key=lambda span: span.attributes["gen_ai.tool.call.id"])
    assert [span.attributes["taskspan.tool.is_error"] for span in (good, bad)] == [False, True]
    assert (good.start_time, good.end_time) == (otel.chats[0].end_time, otel.chats[1].start_time)
    assert (good.attributes["taskspan.tool.source"], otel.parent(good)) == ("inferred", otel.agents[0])
    assert content(good, "gen_ai.tool.call.arguments") == {"city": "Vigo"}
    assert content(good, "gen_ai.tool.call.result") == "sunny"
    assert (run.totals.tool_calls, run.totals.tool_errors) == (2, 1)


def test_with_no_parent_an_inferred_call_is_the_child_of_the_chat_that_asked(otel):
    loop(two_calls())

    assert [otel.parent(span) for span in otel.tools] == [otel.chats[0]] * 2


def test_under_a_request_span_it_is_a_sibling(otel):
    with otel.tracer.start_as_current_span("request"):
        loop(two_calls())

    assert [otel.parent(span).name for span in otel.tools] == ["request"] * 2


def test_a_result_sent_by_a_later_task_belongs_to_that_task(otel):
    client = Api(message(tool_use("refund"))).client()
    with taskspan.agent("ask") as first:
        reply = ask(client)
    with taskspan.agent("approve") as second:
        ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0])))

    assert (first.totals.tool_calls, second.totals.tool_calls) == (0, 1)
    assert otel.parent(otel.tools[0]).name == "invoke_agent approve"


def test_what_waits_for_a_result_is_bounded_in_count(otel):
    calls = [tool_use("t") for _ in range(pending_store.MAX_PENDING + 10)]
    client = Api(message(*calls)).client()
    ask(client, messages=HELLO + turn(ask(client), *map(tool_result, calls)))

    assert len(otel.tools) == pending_store.MAX_PENDING


def test_what_waits_for_a_result_is_bounded_in_age(otel, monkeypatch):
    client = Api(message(tool_use("t"))).client()
    reply = ask(client)
    later = time.monotonic() + pending_store.MAX_SECONDS + 1
    monkeypatch.setattr("time.monotonic", lambda: later)
    ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0])))

    assert otel.tools == []


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("code", [None, "max_uses_exceeded"])
def test_a_server_tool_is_a_child_of_its_chat(otel, stream, code):
    result = found({"type": "web_search_tool_result_error", "error_code": code} if code else [])
    with taskspan.agent("a") as run:
        list(ask(Api(message(SEARCH, result, "Done")).client(), stream=stream))

    (span,) = otel.tools
    assert (span.name, span.attributes["taskspan.tool.source"]) == ("execute_tool web_search", "server")
    assert (otel.parent(span), span.attributes.get("error.type")) == (otel.chat, code)
    assert (run.totals.tool_calls, run.totals.tool_errors) == (1, int(bool(code)))
    assert "taskspan.requested_tools" not in otel.chat.attributes


def test_a_server_tool_that_is_answered_after_a_pause_is_one_span(otel):
    failed = found({"type": "web_search_tool_result_error", "error_code": "unavailable"})
    client = Api(message(SEARCH, stop="pause_turn"), message(failed, "Sorry")).client()
    with taskspan.agent("a") as run:
        ask(client, messages=[*HELLO, {"role": "assistant", "content": ask(client).content}])

    assert [span.attributes["error.type"] for span in otel.tools] == ["unavailable"]
    assert (run.totals.tool_calls, run.totals.tool_errors, run.symptoms) == (1, 1, [])
