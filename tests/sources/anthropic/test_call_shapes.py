"""Each way of making a call gives one span, and gives the application what it would get without tracing."""

import inspect
import json
from contextlib import AsyncExitStack

import anthropic
import pytest
from support.api import MODEL, Api, message, request, tool_use
from support.telemetry import Telemetry, content

import taskspan

pytestmark = pytest.mark.anyio


async def done(value):
    return await value if inspect.isawaitable(value) else value


async def items(source):
    return [item async for item in source] if hasattr(source, "__aiter__") else list(source)


async def enter(stack, manager):
    is_async = hasattr(manager, "__aenter__")
    return await stack.enter_async_context(manager) if is_async else stack.enter_context(manager)


async def create(messages, fields, _):
    return await done(messages.create(**fields))


async def events_iterated(messages, fields, _):
    stream = await done(messages.create(**fields, stream=True))
    return isinstance(stream, anthropic.Stream | anthropic.AsyncStream), await items(stream)


async def events_in_with(messages, fields, stack):
    return await items(await enter(stack, await done(messages.create(**fields, stream=True))))


async def helper_iterated(messages, fields, stack):
    return [event.type for event in await items(await enter(stack, messages.stream(**fields)))]


async def helper_text(messages, fields, stack):
    return await items((await enter(stack, messages.stream(**fields))).text_stream)


async def helper_final(messages, fields, stack):
    return await done((await enter(stack, messages.stream(**fields))).get_final_message())


async def parse(messages, fields, _):
    return await done(messages.parse(**fields))


async def raw(messages, fields, _):
    response = await done(messages.with_raw_response.create(**fields))
    return type(response), response.status_code, await done(response.parse())


async def raw_streamed(messages, fields, _):
    response = await done(messages.with_raw_response.create(**fields, stream=True))
    return await items(await done(response.parse()))


async def streaming_response(messages, fields, stack):
    response = await enter(stack, messages.with_streaming_response.create(**fields))
    return type(response), await done(response.parse())


async def streaming_response_streamed(messages, fields, stack):
    response = await enter(stack, messages.with_streaming_response.create(**fields, stream=True))
    return await items(await done(response.parse()))


async def streaming_response_as_lines(messages, fields, stack):
    response = await enter(stack, messages.with_streaming_response.create(**fields, stream=True))
    return await items(response.iter_lines())


async def streaming_response_as_bytes(messages, fields, stack):
    response = await enter(stack, messages.with_streaming_response.create(**fields))
    return json.loads(b"".join(await items(response.iter_bytes())))


SHAPES = [
    create,
    events_iterated,
    events_in_with,
    helper_iterated,
    helper_text,
    helper_final,
    parse,
    raw,
    raw_streamed,
    streaming_response,
    streaming_response_streamed,
    streaming_response_as_lines,
    streaming_response_as_bytes,
]
REPLY = message("¿Qué tal? 你好", tool_use("search", "toolu_a", q="tides"), input=5, output=15, read=1000, write=100)
FIELDS = request(system="Be brief.", tools=[{"name": "search", "input_schema": {"type": "object"}}])


async def call(shape, is_async, beta):
    api = Api(REPLY)
    client = api.async_client() if is_async else api.client()
    async with AsyncExitStack() as stack:
        result = await shape(client.beta.messages if beta else client.messages, FIELDS, stack)
    return result, api.requests[0].content


@pytest.mark.parametrize("beta", [False, True], ids=["stable", "beta"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("shape", SHAPES)
async def test_one_span_and_an_unchanged_call(shape, is_async, beta):
    untraced = await call(shape, is_async, beta)
    otel = Telemetry().instrument(content="masked")

    with taskspan.agent("support") as run:
        assert await call(shape, is_async, beta) == untraced

    assert [span.name for span in otel.spans()] == ["invoke_agent support", f"chat {MODEL}"]
    cost = (5 * 3 + 15 * 15 + 1000 * 0.30 + 100 * 3.75) / 1e6
    expected = {
        "anthropic.message.stop_reason": "tool_use",
        "gen_ai.response.finish_reasons": ("tool_call",),
        "gen_ai.response.id": REPLY["id"],
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.max_tokens": 100,
        "gen_ai.usage.input_tokens": 1105,
        "gen_ai.usage.output_tokens": 15,
        "gen_ai.usage.cache_read.input_tokens": 1000,
        "gen_ai.usage.cache_write.input_tokens": 100,
        "gen_ai.usage.cache_creation.input_tokens": 100,
        "taskspan.requested_tools": ("search",),
        "taskspan.turn": 1,
        "taskspan.cost.usd": pytest.approx(cost),
        "taskspan.cost.status": "complete",
    }
    assert {name: otel.chat.attributes.get(name) for name in expected} == expected
    assert len(otel.chat.attributes["taskspan.prompt.hash"]) == len(otel.chat.attributes["taskspan.tools.hash"]) == 16
    assert otel.chat.kind.name == "CLIENT"
    assert run.totals.cost_usd == pytest.approx(cost)
    assert "¿Qué tal? 你好" in otel.chat.attributes["gen_ai.output.messages"]
    assert content(otel.chat, "gen_ai.output.messages")[0]["parts"][1]["arguments"] == {"q": "tides"}
