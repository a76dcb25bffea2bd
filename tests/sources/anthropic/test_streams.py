"""However a stream ends, it leaves one ended span that says how."""

import asyncio
import gc

import anthropic
import pytest
from support.api import Api, ask, events, message, request, sse, tool_use
from support.telemetry import Telemetry, content

import taskspan
from taskspan._sources.anthropic.transport import http

EVENTS = events(message("A long enough answer", input=10, output=15))


@pytest.fixture(autouse=True)
def no_cycle_collector():
    gc.disable()
    yield
    gc.enable()


def assert_partial(span):
    assert span.attributes["taskspan.cost.status"] == "partial"
    assert span.attributes["gen_ai.response.finish_reasons"] == ("error",)
    assert span.attributes["taskspan.cost.usd"] == pytest.approx((10 * 3 + 1 * 15) / 1e6)


def test_the_last_usage_overwrites_the_first_and_may_be_lower(otel):
    stream = events(message(input=900, output=3))
    stream[-2]["usage"] = {"input_tokens": 10, "output_tokens": 15}
    list(ask(Api(sse(stream)).client(), stream=True))

    attributes = otel.chat.attributes
    assert (attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"]) == (10, 15)


def test_break_after_one_event(otel):
    for _ in ask(Api(sse(EVENTS)).client(), stream=True):
        break

    assert_partial(otel.chat)


def test_close_after_one_event(otel):
    stream = ask(Api(sse(EVENTS)).client(), stream=True)
    next(stream)
    stream.close()

    assert_partial(otel.chat)


@pytest.mark.anyio
async def test_leaving_an_async_helper_early(otel):
    async with Api(sse(EVENTS)).async_client().messages.stream(**request()) as stream:
        await anext(stream)

    assert_partial(otel.chat)


def test_a_stream_dropped_unread_has_no_cost_and_is_partial(otel):
    ask(Api(sse(EVENTS)).client(), stream=True)

    assert otel.chat.attributes["taskspan.cost.status"] == "partial"
    assert "taskspan.cost.usd" not in otel.chat.attributes


def test_an_error_event_after_http_200(otel):
    failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    with pytest.raises(anthropic.APIStatusError):
        list(ask(Api(sse([*EVENTS[:3], failure])).client(), stream=True))

    assert_partial(otel.chat)
    assert (otel.chat.attributes["error.type"], otel.chat.status.is_ok) == ("overloaded_error", False)


def test_a_body_that_ends_early_raises_nothing_new(otel):
    assert len(list(ask(Api(sse(EVENTS[:3])).client(), stream=True))) == 3
    assert_partial(otel.chat)


def test_a_broken_connection_raises_what_it_would_without_tracing():
    def raised():
        with pytest.raises(Exception) as caught:
            list(ask(Api(sse(EVENTS[:3], http.ReadError("reset"))).client(), stream=True))
        return caught.type

    untraced = raised()
    otel = Telemetry().instrument()

    assert raised() is untraced
    assert_partial(otel.chat)
    assert not otel.chat.status.is_ok


def test_unknown_events_are_passed_over(otel):
    list(ask(Api(sse([EVENTS[0], {"type": "weather"}, {"type": "ping"}, *EVENTS[1:]])).client(), stream=True))

    assert otel.chat.attributes["taskspan.cost.status"] == "complete"


def test_a_tool_call_with_no_arguments_and_one_cut_by_max_tokens():
    otel = Telemetry().instrument(content="raw")
    stream = events(message(tool_use("now"), tool_use("write", text="a long letter"), stop="max_tokens"))
    del stream[-5:-3]
    list(ask(Api(sse(stream)).client(), stream=True))

    empty, cut = content(otel.chat, "gen_ai.output.messages")[0]["parts"]
    assert (empty["arguments"], cut["arguments"]) == ({}, '{"text": "a long')


def test_a_stream_still_open_when_its_agent_ends_is_counted_so_far(otel):
    with taskspan.agent("a") as run:
        stream = ask(Api(sse(EVENTS)).client(), stream=True)
        next(stream)
    assert otel.named("invoke_agent a").attributes["taskspan.agent.open_calls"] == 1
    assert run.totals.output_tokens == 1

    list(stream)
    assert (run.totals.input_tokens, run.totals.output_tokens) == (10, 15)


@pytest.mark.anyio
async def test_a_stream_opened_in_one_task_and_closed_in_another(otel, caplog):
    stream = await asyncio.create_task(ask(Api(sse(EVENTS)).async_client(), stream=True))
    await asyncio.create_task(anext(stream))
    await asyncio.create_task(stream.close())

    assert_partial(otel.chat)
    assert not caplog.records


@pytest.mark.anyio
async def test_cancelling_a_call_ends_its_span(otel):
    sent = asyncio.Event()

    async def hang(_):
        sent.set()
        await asyncio.Event().wait()

    api = Api()
    api.handle = hang
    task = asyncio.create_task(ask(api.async_client()))
    await sent.wait()
    task.cancel("enough")

    with pytest.raises(asyncio.CancelledError, match="enough"):
        await task
    assert "taskspan.cost.usd" not in otel.chat.attributes
