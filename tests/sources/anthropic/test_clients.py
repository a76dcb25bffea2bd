import anthropic
import pytest
from support.api import HELLO, MODEL, SDK_TRACES, Api, ask, error, message, needs_sdk_tracing, request, text
from support.telemetry import Telemetry, content

import taskspan

needs_threads = pytest.mark.skipif(
    not hasattr(anthropic.resources.beta.Messages, "thread"), reason="this anthropic has no server-side threads"
)


@pytest.mark.parametrize(
    ("kind", "provider"),
    [("AnthropicBedrock", "aws.bedrock"), ("AnthropicVertex", "gcp.vertex_ai"), ("AnthropicFoundry", "anthropic")],
)
@pytest.mark.anyio
async def test_cloud_clients(otel, kind, provider):
    ask(Api().client(getattr(anthropic, kind)))
    await ask(Api().async_client(getattr(anthropic, f"Async{kind}")))

    for span in otel.chats:
        assert span.name == f"chat {MODEL}"
        assert span.attributes["gen_ai.provider.name"] == provider
        assert span.attributes["taskspan.cost.usd"] == pytest.approx((10 * 3 + 5 * 15) / 1e6)
    assert len(otel.spans()) == 2


def test_clients_made_earlier_and_their_copies_are_traced():
    client = Api().client()
    raw = client.messages.with_raw_response
    ask(client)
    otel = Telemetry().instrument()

    ask(client)
    ask(client.with_options(timeout=5))
    raw.create(**request())

    assert [span.attributes["taskspan.cost.status"] for span in otel.spans()] == ["complete"] * 3


def test_retries_are_one_span_and_one_turn(otel):
    api = Api(error(529, "overloaded_error"), error(429, "rate_limit_error"), message())
    with taskspan.agent("a") as run:
        ask(api.client(max_retries=2))

    assert len(api.requests) == 3
    assert run.totals.turns == 1
    assert otel.chat.status.is_ok


def test_a_failed_call_is_a_turn_with_no_cost(otel):
    with taskspan.agent("a") as run, pytest.raises(anthropic.RateLimitError):
        ask(Api(error(429, "rate_limit_error", "Slow down, a@example.com")).client())

    assert (run.totals.turns, run.totals.cost_usd, run.totals.unpriced_calls) == (1, 0, 0)
    assert otel.chat.attributes["error.type"] == "rate_limit_error"
    assert not otel.chat.status.is_ok
    assert "taskspan.cost.usd" not in otel.chat.attributes
    assert "example.com" not in otel.chat.to_json()


def test_a_call_outside_any_agent_belongs_to_no_task(otel):
    ask(Api().client())

    assert not {"taskspan.task.id", "taskspan.turn", "gen_ai.agent.name"} & set(otel.chat.attributes)


def test_counting_tokens_is_no_model_call(otel):
    with taskspan.agent("a") as run:
        Api({"input_tokens": 7}).client().messages.count_tokens(model=MODEL, messages=HELLO)

    assert (otel.chats, run.totals.turns) == ([], 0)


@needs_sdk_tracing
def test_a_client_with_tracing_off_has_no_span_and_still_counts(otel):
    with taskspan.agent("a") as run:
        ask(Api().client(open_telemetry=False))

    assert otel.chats == []
    assert run.totals.output_tokens == 5


@needs_sdk_tracing
def test_a_clients_own_provider_wins_over_ours(otel):
    own = Telemetry()
    ask(Api().client(open_telemetry={"tracer_provider": own.provider}))

    assert otel.spans() == []
    assert own.chat.attributes["taskspan.cost.status"] == "complete"


def test_the_sdks_span_names_can_be_kept():
    otel = Telemetry().instrument(span_names="sdk")
    ask(Api().client())

    assert otel.chat.name == "anthropic.messages.create"
    assert otel.chat.attributes["taskspan.cost.status"] == "complete"


@needs_sdk_tracing
def test_all_that_the_sdks_own_span_has_is_kept():
    bare, reply = Telemetry(), message(read=7, write=3, service_tier="standard")
    ask(Api(reply).client(open_telemetry={"tracer_provider": bare.provider}), stop_sequences=["x"])
    otel = Telemetry().instrument()
    ask(Api(reply).client(), stop_sequences=["x"])

    assert len(bare.chat.attributes) > 10
    assert bare.chat.attributes.items() <= otel.chat.attributes.items()


def test_omitted_arguments_leave_no_attribute(otel, caplog):
    ask(Api().client(), system=anthropic.omit, tools=anthropic.NOT_GIVEN)

    assert not {"taskspan.prompt.hash", "taskspan.tools.hash"} & set(otel.chat.attributes)
    assert not caplog.records


def test_generators_in_a_request_are_not_used_up():
    def send():
        api = Api()
        messages = ({"role": "user", "content": (text(words) for words in "ab")} for _ in range(1))
        ask(api.client(), messages=messages, tools=iter([{"name": "t", "input_schema": {"type": "object"}}]))
        return api.requests[0].content

    untraced = send()
    otel = Telemetry().instrument(content="raw")

    assert send() == untraced
    assert "taskspan.tools.hash" in otel.chat.attributes or not SDK_TRACES


def test_unknown_blocks_and_stop_reasons_keep_the_rest():
    otel = Telemetry().instrument(content="raw")
    ask(Api(message({"type": "hologram", "depth": 3}, "Hi", stop="bored")).client())

    assert otel.chat.attributes["gen_ai.response.finish_reasons"] == ("bored",)
    assert content(otel.chat, "gen_ai.output.messages")[0]["parts"][-1] == {"type": "text", "content": "Hi"}


@needs_threads
def test_a_server_side_thread_keeps_its_hashes_and_history():
    otel = Telemetry().instrument(content="raw", full_history=True)
    api, tools = Api(), [{"name": "t", "input_schema": {"type": "object"}}]
    thread = api.client().beta.messages.thread(model=MODEL, max_tokens=100, system="Be brief.", tools=tools)
    thread.send(*HELLO)
    thread.send({"role": "user", "content": "More"})

    first, second = otel.chats
    assert "system" not in api.bodies[1]
    for name in ("taskspan.prompt.hash", "taskspan.tools.hash"):
        assert second.attributes[name] == first.attributes[name]
    said = [each["parts"][0]["content"] for each in content(second, "gen_ai.input.messages")]
    assert said == ["Hello", "Hi", "More"]
