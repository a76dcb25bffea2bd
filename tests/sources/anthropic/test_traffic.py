"""Recordings of the real API. Expected values come from the recording and the published price list."""

import re
from collections import Counter

import pytest
from support import data_files
from support.traffic import exchanges, final_message, is_call, play, requested_model

import taskspan

RECORDINGS = data_files("traffic/*.json")

# USD a million: input, output, cache read, 5-minute write, 1-hour write.
PRICE_LIST = {
    "claude-3-haiku": (0.25, 1.25, 0.03, 0.30, 0.50),
    "claude-haiku-4-5": (1, 5, 0.10, 1.25, 2),
    "claude-sonnet-5": (2, 10, 0.20, 2.50, 4),
    "claude-(3-[57]-sonnet|sonnet-4)": (3, 15, 0.30, 3.75, 6),
    "claude-opus-(4-[5-8]|5)": (5, 25, 0.50, 6.25, 10),
    "claude-fable-5": (10, 50, 1, 12.50, 20),
    "claude-(3-opus|opus-4-1)": (15, 75, 1.50, 18.75, 30),
}


def counts(usage):
    write = usage.get("cache_creation_input_tokens") or 0
    hour = (usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0
    return usage["input_tokens"], usage["output_tokens"], usage.get("cache_read_input_tokens") or 0, write - hour, hour


def expected_cost(exchange, message):
    usage, total = message["usage"], 0
    for part in usage.get("iterations") or [usage]:
        model = part.get("model") or message["model"]
        (rates,) = [rates for pattern, rates in PRICE_LIST.items() if re.match(pattern, model)]
        fresh, output, read, minutes, hour = counts(part)
        if "sonnet-4-5" in model and fresh + read + minutes + hour > 200_000:
            rates = (6, 22.50, 0.60, 7.50, 12)
        total += sum(n * rate for n, rate in zip((fresh, output, read, minutes, hour), rates, strict=True)) / 1e6
    if requested_model(exchange).startswith("eu.anthropic.claude-haiku-4-5") or usage.get("inference_geo") == "us":
        total *= 1.1
    return total + 0.01 * (usage.get("server_tool_use") or {}).get("web_search_requests", 0)


@pytest.mark.parametrize("name", RECORDINGS)
def test_each_exchange_is_one_span_with_its_tokens_stop_reason_tools_and_cost(otel, name):
    for exchange in exchanges(name):
        otel.exporter.clear()
        play(exchange)
        if not is_call(exchange):
            assert not otel.chats
            continue
        span, message = otel.chat, final_message(exchange)
        assert span.name == f"chat {requested_model(exchange)}"
        if exchange["status"] != 200:
            assert span.attributes["error.type"] == message["error"]["type"]
            assert not span.status.is_ok
            assert not [key for key in span.attributes if "cost" in key or "usage" in key]
            continue
        fresh, output, read, minutes, hour = counts(message["usage"])
        tools = [block["name"] for block in message["content"] if block["type"] == "tool_use"]
        assert span.attributes["gen_ai.usage.input_tokens"] == fresh + read + minutes + hour
        assert span.attributes["gen_ai.usage.output_tokens"] == output
        assert span.attributes["gen_ai.usage.cache_read.input_tokens"] == read
        assert span.attributes["gen_ai.usage.cache_write.input_tokens"] == minutes + hour
        assert span.attributes["gen_ai.usage.cache_creation.input_tokens"] == minutes + hour
        assert span.attributes["anthropic.message.stop_reason"] == message["stop_reason"]
        assert list(span.attributes.get("taskspan.requested_tools", ())) == tools
        assert span.attributes["taskspan.cost.status"] == "complete"
        assert span.attributes["taskspan.cost.usd"] == pytest.approx(expected_cost(exchange, message), abs=1e-10)


@pytest.mark.parametrize(
    ("name", "index", "usd", "billed_input"),
    [
        # 2,081 × $3 + 8,239 × $3.75 + 28,289 × $0.30 + 561 × $15, a million, and 3 searches at a cent.
        ("web-search-cache-split-mismatch", 0, 0.08404095, None),
        # 17 × $3 + 11,627 × $3.75 + 64,992 × $0.30 + 606 × $15, and 2 searches. The split names only 366 writes.
        ("web-search-cache-split-mismatch", 1, 0.09223985, None),
        # 2,254 × $1 + 17,269 × $1.25 + 112 × $5, and 1 search.
        ("stream-web-search-cache-split-stale", 0, 0.03440025, None),
        # Compaction: 100 × $3 + 55,096 × $3.75 + 131 × $15. Message: 229 × $3 + 5 × $15.
        ("compaction-iterations-with-cache", 0, 0.209637, 55_425),
        # Compaction: 100 × $3 + 55,096 × $0.30 + 83 × $15. Message: 181 × $3 + 8 × $15.
        ("stream-compaction-iterations-with-cache", 0, 0.0187368, 55_377),
        # Sonnet 5: 2,390 × $2 + 121 × $10. The advisor, Opus 4.8: 2,518 × $5 + 22 × $25.
        ("advisor-iterations", 0, 0.01913, 4_908),
    ],
)
def test_costs_that_the_top_level_usage_hides(otel, name, index, usd, billed_input):
    with taskspan.agent("task") as run:
        play(exchanges(f"traffic/{name}.json")[index])
    assert otel.chat.attributes["taskspan.cost.usd"] == run.totals.cost_usd == pytest.approx(usd, abs=1e-10)
    assert otel.chat.attributes.get("taskspan.billed.input_tokens") == billed_input
    assert run.totals.input_tokens == (billed_input or otel.chat.attributes["gen_ai.usage.input_tokens"])


@pytest.mark.parametrize("name", RECORDINGS)
def test_each_answered_or_server_tool_call_is_one_span_with_its_outcome(otel, name):
    waiting, expected = set(), []
    with taskspan.agent("task") as run:
        for exchange in filter(is_call, exchanges(name)):
            play(exchange)
            sent = [m["content"] for m in exchange["request"]["messages"] if isinstance(m, dict)]
            for block in (block for content in sent if isinstance(content, list) for block in content):
                if block["type"] == "tool_result" and block["tool_use_id"] in waiting:
                    waiting.remove(block["tool_use_id"])
                    expected.append((block["tool_use_id"], "inferred", bool(block.get("is_error"))))
            blocks = final_message(exchange).get("content", [])
            failed = {b["tool_use_id"] for b in blocks if b.get("is_error") or "error_code" in (b.get("content") or ())}
            waiting |= {block["id"] for block in blocks if block["type"] == "tool_use"}
            expected += [(b["id"], "server", b["id"] in failed) for b in blocks if b["type"].endswith("_tool_use")]
    names = ("gen_ai.tool.call.id", "taskspan.tool.source", "taskspan.tool.is_error")
    assert Counter(tuple(span.attributes[name] for name in names) for span in otel.tools) == Counter(expected)
    assert (run.totals.tool_calls, run.totals.tool_errors) == (len(expected), sum(error for *_, error in expected))


@pytest.mark.parametrize("name", RECORDINGS)
def test_the_only_symptoms_are_those_of_the_recorded_stop_reasons(otel, name):
    recorded = exchanges(name)
    with taskspan.agent("task", max_turns=len(recorded) + 1) as run:
        for exchange in recorded:
            play(exchange)
    reasons = {final_message(exchange).get("stop_reason") for exchange in recorded}
    if "fallback-block" in name:
        reasons.add("refusal")
    assert set(run.symptoms) == reasons & {"max_tokens", "refusal"}
