from decimal import Decimal

import anthropic
import genai_prices
import pytest
from genai_prices import data_snapshot, types
from support import run_example
from support.api import MODEL, Api, ask, message
from support.telemetry import Telemetry

import taskspan
from taskspan._pricing.prices import Prices
from taskspan._sources.anthropic.clients import sdk_models

RATES = {"input": 2, "output": 10, "cache_read": 0.2, "cache_write_5m": 2.5, "cache_write_1h": 4}
TOML = '["my.model"]\ninput = 2\noutput = 10\n'


def split(short, long):
    return {"ephemeral_5m_input_tokens": short, "ephemeral_1h_input_tokens": long}


def cost_of(otel, reply, kind=anthropic.Anthropic, **fields):
    ask(Api(reply).client(kind), **{"model": reply["model"], **fields})
    return otel.chats[-1].attributes.get("taskspan.cost.usd")


@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"write": 100_000, "cache_creation": split(0, 100_000)}, 0.60),
        ({"write": 100_000, "cache_creation": split(1, 40_000)}, 0.04 * 6 + 0.06 * 3.75),
        ({"server_tool_use": {"web_search_requests": 2, "web_fetch_requests": 1}}, 0.02),
        ({"input": 100_000, "service_tier": "batch"}, 0.15),
        ({"input": 100_000, "inference_geo": "us"}, 0.33),
        ({"input": 100_000, "inference_geo": "us", "model": "claude-sonnet-4-5"}, 0.30),
        ({"input": 200_000, "output": 1000, "model": "claude-sonnet-4-5"}, 0.6 + 0.015),
        ({"input": 1, "read": 200_000, "output": 1000, "model": "claude-sonnet-4-5"}, 0.000006 + 0.12 + 0.0225),
        ({"input": 100_000, "speed": "fast", "model": "claude-opus-4-8"}, 1.0),
    ],
)
def test_what_is_billed(otel, usage, usd):
    assert cost_of(otel, message(**{"input": 0, "output": 0, **usage})) == pytest.approx(usd)


def test_iterations_are_priced_at_their_own_model_and_kept_out_of_gen_ai_usage(otel):
    iterations = [
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
        {"type": "advisor_message", "model": "claude-opus-4-6", "input_tokens": 1000, "output_tokens": 100},
    ]
    with taskspan.agent("a") as run:
        assert cost_of(otel, message(iterations=iterations)) == pytest.approx((30 + 75 + 5000 + 2500) / 1e6)

    assert otel.chat.attributes["gen_ai.usage.input_tokens"] == 10
    assert otel.chat.attributes["taskspan.billed.input_tokens"] == run.totals.input_tokens == 1010


def test_a_bedrock_region_is_read_from_the_request(otel):
    reply = message(model="claude-haiku-4-5-20251001", input=100_000, output=0)
    for region, usd in (("eu", 0.11), ("global", 0.10)):
        model = f"{region}.anthropic.claude-haiku-4-5-20251001-v1:0"
        assert cost_of(otel, reply, anthropic.AnthropicBedrock, model=model) == pytest.approx(usd)


@pytest.mark.parametrize("model", ["nobody-knows", "claude-opus-4-99"])
def test_an_unknown_model_is_unpriced_and_warns_once(otel, caplog, model):
    with taskspan.agent("a") as run:
        assert cost_of(otel, message(model=model)) is cost_of(otel, message(model=model)) is None

    assert otel.chats[0].attributes["taskspan.cost.status"] == "unpriced"
    assert (run.totals.unpriced_calls, run.totals.input_tokens) == (2, 20)
    assert otel.points("taskspan.cost") == otel.points("taskspan.task.cost") == []
    (warning,) = caplog.messages
    assert model in warning and "prices=" in warning


def test_an_unknown_advisor_makes_the_whole_call_unpriced(otel):
    advisor = {"type": "advisor_message", "model": "oracle", "input_tokens": 1, "output_tokens": 1}

    assert cost_of(otel, message(iterations=[{"type": "message", "input_tokens": 10}, advisor])) is None


@pytest.mark.parametrize("model", ["my-model", MODEL])
def test_own_rates_add_a_model_or_replace_its_list_price(model):
    otel = Telemetry().instrument(prices={model: RATES})
    reply = message(model=model, input=1, output=10, read=100, write=3000, cache_creation=split(1000, 2000))

    assert cost_of(otel, reply) == pytest.approx((2 + 100 + 20 + 2500 + 8000) / 1e6)


def test_tokens_with_no_rate_are_not_free():
    otel = Telemetry().instrument(prices={"mine": {"input": 2, "output": 10}})

    assert cost_of(otel, message(model="mine", read=100)) is None


@pytest.mark.parametrize("saved", [TOML.encode(), TOML.replace("\n", "\r\n").encode("utf-8-sig")])
def test_rates_from_the_file_that_the_variable_names(tmp_path, monkeypatch, saved):
    (tmp_path / "prices.toml").write_bytes(saved)
    monkeypatch.setenv("TASKSPAN_PRICES", str(tmp_path / "prices.toml"))

    assert cost_of(Telemetry().instrument(), message(model="my.model")) == pytest.approx(70 / 1e6)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (TOML.encode("utf-16"), "UTF-8"),
        (TOML.replace('"', "").encode(), "quote a model id"),
        (TOML.replace("output", "outptu").encode(), "unknown rate 'outptu'"),
        (TOML.replace("2", "-2").encode(), "0 or more"),
        (TOML.replace("2", "2,5").encode(), "line 2"),
        (b"[m]\ninput = 2", "lacks its output"),
    ],
)
def test_a_wrong_price_file_names_its_fault(tmp_path, saved, cause):
    (tmp_path / "prices.toml").write_bytes(saved)

    with pytest.raises(ValueError, match=cause):
        taskspan.instrument(prices=tmp_path / "prices.toml")


@pytest.mark.parametrize(
    ("model", "region", "usd"),
    [
        ("claude-opus-4-8", "global", 0.5),
        ("claude-opus-4-8", "us-east5", 0.55),
        ("claude-sonnet-4-5-20250929", "eu", 0.33),
        ("claude-sonnet-4-20250514", "us-east5", 0.3),
        ("claude-3-haiku-20240307", "us-east5", 0.025),
    ],
)
def test_a_vertex_region_costs_more_from_the_4_5_models_on(otel, model, region, usd):
    ask(
        Api(message(model=model, input=100_000, output=0)).client(anthropic.AnthropicVertex, region=region), model=model
    )

    assert otel.chat.attributes["taskspan.cost.usd"] == pytest.approx(usd)


@pytest.mark.parametrize(
    ("model", "usd"),
    [
        ("anthropic/claude-sonnet-4.6", 0.3),
        ("anthropic/claude-4.5-haiku-20251001", 0.1),
        ("anthropic/claude-3.5-haiku", 0.08),
        ("openrouter/anthropic/claude-opus-4.6", 0.5),
        ("vertex_ai/claude-sonnet-4-5@20250929", 0.3),
        ("bedrock/eu.anthropic.claude-haiku-4-5-20251001-v1:0", 0.11),
        ("claude-sonnet-4-6[1m]", 0.3),
        ("anthropic/claude-opus-4.99", None),
        ("openrouter/anthropic/claude-opus-4.6:free", None),
    ],
)
def test_a_gateways_name_for_a_model(otel, model, usd):
    assert cost_of(otel, message(model=model, input=100_000, output=0)) == pytest.approx(usd)


def test_own_rates_hold_under_a_gateways_name():
    otel = Telemetry().instrument(prices={MODEL: RATES})

    assert cost_of(otel, message(model="anthropic/claude-sonnet-4.6", input=100_000, output=0)) == pytest.approx(0.2)


def test_prices_that_the_hosts_updater_fetches_are_used_at_once(otel, monkeypatch):
    updaters = []

    def fetch(updater):
        updaters.append(updater)
        price = types.ModelPrice(input_mtok=Decimal(7), output_mtok=Decimal(9))
        model = types.ModelInfo(id="claude-opus-9", match=types.ClauseEquals("claude-opus-9"), prices=price)
        seller = types.Provider(id="anthropic", name="Anthropic", api_pattern="", models=[model])
        return data_snapshot.DataSnapshot([seller], from_auto_update=True)

    monkeypatch.setattr(genai_prices.UpdatePrices, "fetch", fetch)
    reply = message(model="claude-opus-9", input=100_000, output=0)
    assert cost_of(otel, reply) is None
    try:
        run_example("explanation/cost.md", "UpdatePrices")
        assert genai_prices.wait_prices_updated_sync(30)
        assert cost_of(otel, reply) == pytest.approx(0.7)
    finally:
        updaters[0].stop()
        data_snapshot.set_custom_snapshot(None)


def test_the_sdks_models_that_have_no_price():
    models = [*sdk_models(), "claude-opus-9", "mine"]
    lacking = Prices({"mine": RATES}).lacking(models)

    assert MODEL in models and "claude-opus-9" in lacking and not {MODEL, "mine"} & set(lacking)


def test_a_limit_that_cannot_be_watched_warns_once(otel, caplog):
    with taskspan.agent("boss", max_cost_usd=1), taskspan.agent("worker"):
        cost_of(otel, message())
        assert not caplog.records
        cost_of(otel, message(model="nobody-knows"))
        cost_of(otel, message(model="nobody-knows"))

    assert ["'boss'" in each for each in caplog.messages if "cannot be watched" in each] == [True]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("usage", "usd"),
    [
        ({"input_tokens": 1000.0, "output_tokens": "100"}, 0.0045),
        ({"input_tokens": 1000, "output_tokens": 100, "cache_read_input_tokens": None}, 0.0045),
        ({"input_tokens": None, "output_tokens": None}, None),
        ({"prompt_tokens": 1000, "output_tokens": 100}, None),
        ({"input_tokens": 10.5, "output_tokens": 100}, None),
        ({"input_tokens": -1, "output_tokens": 100}, None),
        ({"input_tokens": "many", "output_tokens": 100}, None),
        ({"input_tokens": True, "output_tokens": 100}, None),
    ],
)
def test_usage_as_gateways_send_it(otel, usage, usd, stream):
    with taskspan.agent("a") as run:
        list(ask(Api({**message(), "usage": usage}).client(), stream=stream))

    assert otel.chat.attributes.get("taskspan.cost.usd") == usd
    assert (run.totals.cost_usd, run.totals.unpriced_calls) == (usd or 0, usd is None)
    assert len(otel.points("taskspan.task.cost")) == (usd is not None)


@pytest.mark.parametrize("odd", ["cut \ud83d", float("nan")], ids=["lone surrogate", "NaN"])
def test_a_response_that_only_pythons_parser_accepts_is_priced(otel, odd):
    assert cost_of(otel, {**message(input=100_000, output=0), "extra": odd}) == pytest.approx(0.3)


def test_an_error_under_http_200_is_an_error(otel):
    with taskspan.agent("a") as run:
        ask(Api({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}).client())

    assert otel.chat.attributes["error.type"] == "overloaded_error"
    assert "taskspan.cost.usd" not in otel.chat.attributes and run.totals.unpriced_calls == 0
