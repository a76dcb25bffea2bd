"""Each agent's totals are the sum over the spans beneath it, however its work is spread."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, MODEL, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan

tokens = st.integers(0, 5000)
calls = st.fixed_dictionaries(
    {
        "usage": st.fixed_dictionaries(dict.fromkeys(("input", "output", "read", "write"), tokens)),
        "model": st.sampled_from([MODEL, "claude-haiku-4-5", "unknown"]),
        "stream": st.booleans(),
        "tool": st.sampled_from([None, "inferred", "measured"]),
        "fails": st.booleans(),
    }
)
ways = st.sampled_from(["in turn", "coroutines", "threads"])
trees = st.recursive(calls, lambda inner: st.tuples(ways, st.lists(inner, min_size=1, max_size=4)), max_leaves=14)


async def call(usage, model, stream, tool, fails):
    block = tool_use("t")
    client = Api(message(block if tool else "Hi", model=model, **usage)).async_client()
    await asyncio.sleep(0)
    if stream:
        async with client.messages.stream(model=model, max_tokens=9, messages=HELLO) as events:
            reply = await events.get_final_message()
    else:
        reply = await ask(client, model=model)
    if tool == "measured":
        await taskspan.call_tool(block, lambda: asyncio.sleep(0))
    if tool:
        await ask(client, messages=HELLO + turn(reply, tool_result(block, is_error=fails)))


async def work(tree, name, runs):
    if isinstance(tree, dict):
        return await call(**tree)
    way, children = tree
    async with taskspan.agent(name) as runs[name]:
        parts = [work(child, f"{name}.{n}", runs) for n, child in enumerate(children)]
        if way == "coroutines":
            await asyncio.gather(*parts)
        elif way == "threads":
            with ThreadPoolExecutor(3) as pool:
                list(pool.map(asyncio.run, parts))
        else:
            for part in parts:
                await part


def totals_of(tree):
    runs = {}
    asyncio.run(work(("in turn", [tree]), "task", runs))
    return {name: asdict(run.totals) for name, run in runs.items()}


def sum_beneath(otel, agent):
    parents = {span.context.span_id: span.parent and span.parent.span_id for span in otel.spans()}

    def is_beneath(span_id):
        return span_id is not None and (span_id == agent.context.span_id or is_beneath(parents[span_id]))

    chats, tools = (
        [span.attributes for span in spans if is_beneath(span.context.span_id)] for spans in (otel.chats, otel.tools)
    )
    return {
        "turns": len(chats),
        "cost_usd": sum(chat.get("taskspan.cost.usd", 0) for chat in chats),
        "unpriced_calls": sum(chat["taskspan.cost.status"] == "unpriced" for chat in chats),
        "partial_calls": sum(chat["taskspan.cost.status"] == "partial" for chat in chats),
        "tool_calls": len(tools),
        "tool_errors": sum(tool["taskspan.tool.is_error"] for tool in tools),
        "input_tokens": sum(chat["gen_ai.usage.input_tokens"] for chat in chats),
        "output_tokens": sum(chat["gen_ai.usage.output_tokens"] for chat in chats),
        "cache_read_tokens": sum(chat["gen_ai.usage.cache_read.input_tokens"] for chat in chats),
        "cache_write_tokens": sum(chat["gen_ai.usage.cache_write.input_tokens"] for chat in chats),
    }


@pytest.mark.slow
@pytest.mark.any_version
@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(trees)
def test_totals_equal_the_sum_over_spans_with_and_without_sampling(tree):
    otel = Telemetry().instrument()
    sampled = totals_of(tree)
    Telemetry(sampler=ALWAYS_OFF).instrument()
    unsampled = totals_of(tree)

    assert len(otel.agents) == len(sampled)
    for agent in otel.agents:
        name, expected = agent.attributes["gen_ai.agent.name"], pytest.approx(sum_beneath(otel, agent))
        assert sampled[name] == expected
        assert unsampled[name] == expected
        assert {
            key: agent.attributes.get(f"taskspan.total.{key.replace('_usd', '.usd')}", 0) for key in sampled[name]
        } == expected
