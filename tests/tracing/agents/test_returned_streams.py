import asyncio
import gc
import inspect

import pytest
from fastapi import FastAPI
from starlette.responses import StreamingResponse
from starlette.testclient import TestClient
from support import run_example
from support.api import Api, ask

import taskspan

pytestmark = pytest.mark.anyio

route = taskspan.agent("route")(lambda stream: stream)


def words():
    for _ in range(2):
        yield ask(Api().client()).role


async def async_words():
    for word in words():
        yield word


def outcome(otel):
    (agent,) = otel.agents
    assert agent.status.is_ok and all(otel.parent(chat) is agent for chat in otel.chats)
    return agent.attributes["taskspan.total.turns"], agent.attributes.get("taskspan.agent.stopped")


def test_the_task_lasts_until_its_generator_is_finished(otel):
    stream = route(words())
    assert inspect.isgenerator(stream) and not otel.agents
    for _ in stream:
        otel.tracer.start_span("the reader's own").end()
    assert outcome(otel) == (2, None)
    assert not [span for span in otel.spans() if span.name == "the reader's own" and span.parent]


@pytest.mark.parametrize("taken", [0, 1])
@pytest.mark.parametrize("how", ["closed", "dropped"])
def test_a_generator_that_is_given_up_ends_the_task(otel, taken, how):
    stream = route(words())
    for _ in range(taken):
        next(stream)
    if how == "closed":
        stream.close()
    del stream
    assert outcome(otel) == (taken, "disconnected")


async def test_an_async_generator_from_a_coroutine(otel):
    @taskspan.agent("route")
    async def answer():
        return async_words()

    stream = await answer()
    assert inspect.isasyncgen(stream) and len([word async for word in stream]) == 2
    assert outcome(otel) == (2, None)


async def test_a_generator_that_has_begun_can_still_be_sent_a_value(otel):
    def echo():
        yield (yield)

    async def async_echo():
        yield (yield)

    next(begun := echo())
    await anext(async_begun := async_echo())
    assert route(begun).send(1) == await route(async_begun).asend(1) == 1


def test_an_error_in_the_stream_fails_the_task(otel):
    with pytest.raises(ZeroDivisionError):
        list(route(1 / number for number in (1, 0)))
    assert otel.agents[0].attributes["error.type"] == "ZeroDivisionError"


async def serve(response, *, leaves, version="2.3"):
    has_left = asyncio.Event()

    async def receive():
        await has_left.wait()
        return {"type": "http.disconnect"}

    async def send(message):
        if leaves and message.get("body"):
            if version == "2.4":
                raise OSError
            has_left.set()
            await asyncio.Event().wait()

    try:
        await response({"type": "http", "asgi": {"spec_version": version}}, receive, send)
    except Exception as error:
        assert type(error).__name__ == "ClientDisconnect"


@pytest.mark.parametrize("body", [words, async_words])
async def test_a_streaming_response(otel, body):
    response = StreamingResponse(body())
    assert route(response) is response
    await serve(response, leaves=False)
    assert outcome(otel) == (2, None)


def test_the_route_in_the_docs(otel):
    given = {"taskspan": taskspan, "StreamingResponse": StreamingResponse, "words_of_answer": lambda question: words()}
    app = run_example("reference/long-tasks.md", "StreamingResponse", **given, app=FastAPI())["app"]

    assert TestClient(app).post("/chat", params={"question": "Why?"}).text == "assistant" * 2
    assert outcome(otel) == (2, None)


@pytest.mark.parametrize("version", ["2.3", "2.4"])
async def test_a_client_that_disconnects(otel, version):
    await serve(route(StreamingResponse(async_words())), leaves=True, version=version)
    async with asyncio.timeout(10):
        while not otel.agents:
            await asyncio.sleep(0.01)
    assert outcome(otel) == (1, "disconnected")


async def test_a_cancelled_task_says_so(otel):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0), taskspan.agent("slow"):
            await asyncio.Event().wait()
    assert outcome(otel) == (0, "cancelled")


@pytest.mark.parametrize("in_cycle", [False, True])
def test_dropping_the_returned_generator_leaves_open_one_that_is_still_held(otel, in_cycle):
    held = (number for number in range(3))
    holder = [route(held)]
    next(holder[0])
    if in_cycle:
        holder.append(holder)
    del holder
    gc.collect()
    assert outcome(otel) == (0, "disconnected")
    assert list(held) == [1, 2]


async def test_dropping_the_returned_async_generator_leaves_open_one_that_is_still_held(otel):
    await anext(held := async_words())
    route(held)
    async with asyncio.timeout(10):
        while not otel.agents:
            await asyncio.sleep(0)
    assert [word async for word in held] == ["assistant"]


def test_closing_the_returned_generator_closes_the_one_that_is_held(otel):
    next(held := words())
    route(held).close()
    assert list(held) == []


def test_a_dropped_generator_that_nothing_holds_cleans_up_within_the_task(otel):
    def cleans_up():
        try:
            yield
        finally:
            ask(Api().client())

    next(route(cleans_up()))
    assert outcome(otel) == (1, "disconnected")


def words_in_a_block():
    with taskspan.agent("support"):
        yield "Looking..."
        yield from words()


@pytest.mark.parametrize("leaves", [False, True])
async def test_a_block_that_loses_its_context_warns_and_gives_no_exact_total(otel, caplog, leaves):
    body = words_in_a_block()
    await serve(StreamingResponse(body), leaves=leaves, version="2.4")
    body.close()

    attributes = otel.agents[0].attributes
    assert attributes["taskspan.total.partial_calls"] == attributes["taskspan.unattributed.partial_calls"] == 1
    assert "put @taskspan.agent(...) on the generator" in caplog.text


async def test_a_block_in_a_generator_is_exact_where_its_context_is_kept(otel, caplog):
    list(words_in_a_block())
    await serve(StreamingResponse(taskspan.agent("route")(words_in_a_block)()), leaves=False)

    assert [agent.attributes["taskspan.total.turns"] for agent in otel.agents] == [2, 2, 2]
    assert not [agent for agent in otel.agents if "taskspan.total.partial_calls" in agent.attributes]
    assert not caplog.records
