"""`model_call()`, for calls that do not pass through the anthropic SDK."""

from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import sampling
from support.api import Api, ask, message
from support.telemetry import Telemetry

import taskspan

GPT_4O = (600 * 2.5 + 400 * 1.25 + 100 * 10) / 1e6
"""Of 1,000 input tokens, of which 400 were cached, and 100 output tokens."""


def ask_gpt():
    with taskspan.model_call("gpt-4o") as call:
        call.usage(1000, 100, cache_read_tokens=400)


def totals_of(model, *counts, provider=None, **more):
    with taskspan.agent("support") as run, taskspan.model_call(model, provider=provider) as call:
        call.usage(*counts, **more)
    return run.totals


def test_it_is_a_turn_with_a_span_totals_limits_and_metrics(otel):
    with taskspan.agent("support", max_cost_usd=0.001) as run, taskspan.model_call("gpt-4o") as call:
        current = trace.get_current_span().get_span_context()
        call.usage(1000, 100, cache_read_tokens=400)

    assert run.totals == taskspan.Totals(1, GPT_4O, input_tokens=1000, output_tokens=100, cache_read_tokens=400)
    assert run.symptoms == ["cost_limit"]
    assert (otel.chat.name, otel.chat.context, otel.parent(otel.chat)) == ("chat gpt-4o", current, otel.agents[0])
    assert otel.chat.attributes["gen_ai.provider.name"] == "openai"
    assert otel.chat.attributes["gen_ai.usage.input_tokens"] == 1000
    assert [point.value for point in otel.points("taskspan.cost")] == [pytest.approx(GPT_4O)]


def test_the_span_claims_no_output_and_no_stop_reason():
    otel = Telemetry().instrument(content="masked")
    ask_gpt()
    assert not {"gen_ai.output.messages", "gen_ai.response.finish_reasons"} & set(otel.chat.attributes)


def test_it_counts_under_a_sampler():
    otel = Telemetry(sampler=sampling.ALWAYS_OFF).instrument()
    assert totals_of("gpt-4o", 1000, 100, cache_read_tokens=400).cost_usd == GPT_4O
    assert otel.spans() == []


@pytest.mark.parametrize(
    ("model", "provider", "listed_model", "listed_provider"),
    [
        ("openai/gpt-4o", None, "gpt-4o", "openai"),
        ("gemini-2.5-pro", None, "gemini-2.5-pro", "google"),
        ("gemini-2.5-pro", "gcp.gen_ai", "gemini-2.5-pro", "google"),
        ("llama-3.3-70b-versatile", "Groq", "llama-3.3-70b-versatile", "groq"),
        ("grok-3", "x_ai", "grok-3", "x-ai"),
        ("mistral-large-latest", "mistral_ai", "mistral-large-latest", "mistral"),
        ("sonar", "perplexity", "sonar", "perplexity"),
        ("claude-haiku-4-5", None, "claude-haiku-4-5", "anthropic"),
    ],
)
def test_the_price_is_that_of_genai_prices(otel, model, provider, listed_model, listed_provider):
    usage = genai_prices.Usage(input_tokens=300_000, output_tokens=100)
    now = datetime.now(UTC)
    listed = genai_prices.calc_price(usage, listed_model, provider_id=listed_provider, genai_request_timestamp=now)
    assert totals_of(model, 300_000, 100, provider=provider).cost_usd == pytest.approx(float(listed.total_price))


@pytest.mark.parametrize("cost", [0, 0.25, Decimal("0.25")])
@pytest.mark.parametrize("model", ["gpt-4o", "in-house"])
def test_a_given_cost_replaces_the_price(otel, caplog, model, cost):
    totals = totals_of(model, 10, 5, cost_usd=cost)
    assert (totals.cost_usd, totals.is_lower_bound, caplog.text) == (float(cost), False, "")


def test_an_unknown_model_is_unpriced_until_it_has_rates(otel):
    assert totals_of("in-house", 10, 5) == taskspan.Totals(1, unpriced_calls=1, input_tokens=10, output_tokens=5)
    otel.instrument(prices={"in-house": {"input": 1, "output": 2}})
    assert totals_of("in-house", 10, 5).cost_usd == 20 / 1e6


@pytest.mark.parametrize(
    ("counts", "more"),
    [
        ((None, 5), {}),
        ((-1, 5), {}),
        ((1.5, 5), {}),
        ((10, 5), {"cache_read_tokens": 11}),
        ((10, 5), {"cost_usd": float("nan")}),
    ],
)
def test_usage_that_cannot_be_right_leaves_the_call_unpriced(otel, caplog, counts, more):
    assert totals_of("gpt-4o", *counts, **more) == taskspan.Totals(1, unpriced_calls=1)
    assert "its usage cannot be right" in caplog.text


def test_capture_and_read_agree(folder):
    otel = Telemetry().instrument(content="masked")
    with taskspan.capture() as captured, taskspan.agent("support"):
        ask_gpt()
        ask(Api(message("Hi", read=30, write=20)).client())
        with taskspan.model_call("gpt-4o"):
            pass
        with pytest.raises(TimeoutError), taskspan.model_call("gpt-4o"):
            raise TimeoutError
    taskspan.JSONLExporter(folder).export(otel.spans())

    (live,) = captured.tasks
    (stored,) = taskspan.read(folder)
    assert (stored.model_calls, stored.totals) == (live.model_calls, live.totals)
    cached = [(call.cache_read_tokens, call.cache_write_tokens) for call in stored.model_calls]
    assert cached == [(400, 0), (30, 20), (None, None), (None, None)]
    assert [call.is_error for call in stored.model_calls] == [False, False, False, True]
    assert (stored.totals.turns, stored.totals.unpriced_calls) == (4, 2)


def test_a_call_of_the_sdk_inside_the_block_warns(otel, caplog):
    with taskspan.model_call("claude-haiku-4-5"):
        ask(Api(message("Hi")).client())
    assert "may be counted twice" in caplog.text


def test_a_recorded_replay_refuses_it_and_a_live_one_does_not(otel, tape, caplog):
    sent = []

    @taskspan.agent("support")
    def support():
        with taskspan.model_call("gpt-4o"):
            sent.append("request")

    with taskspan.record(tape):
        support()
    assert "The tape will not hold the calls to gpt-4o" in caplog.text
    with pytest.raises(taskspan.ReplayMiss, match="gpt-4o"), taskspan.replay(tape, model="recorded"):
        support()
    assert len(sent) == 1
    with taskspan.replay(tape, model="live"):
        support()
    assert len(sent) == 2


def test_without_tracing_the_block_just_runs(caplog):
    ask_gpt()
    assert caplog.text == ""
