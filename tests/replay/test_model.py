"""With `model="recorded"`, responses come from the tape and nothing is sent."""

import anthropic
import pytest
from support import data_files, traffic
from support.api import HELLO, MODEL, Api, ask, error, events, message, request, sse, tool_result, tool_use, turn

import taskspan
from taskspan import ReplayMiss, record, replay
from taskspan._sources.anthropic.transport import http


def unplugged():
    return Api(lambda _: pytest.fail("a request was sent"))


def outcome(result):
    if isinstance(result, anthropic.APIStatusError):
        return type(result), result.status_code, result.body
    return [each.to_dict(warnings=False) for each in (result if isinstance(result, list) else [result])]


@pytest.mark.parametrize("name", data_files("traffic/*.json"))
def test_each_recorded_conversation_replays_to_equal_responses(tape, name):
    exchanges = traffic.exchanges(name)
    with record(tape), taskspan.agent("a"):
        recorded = [outcome(traffic.play(exchange)) for exchange in exchanges]
    blocks = [block for each in exchanges for block in traffic.final_message(each).get("content", [])]
    tools = [block["name"] for block in blocks if block["type"] == "tool_use"]

    with replay(tape, model="recorded", live_tools=tools), taskspan.agent("a"):
        assert [outcome(traffic.play(exchange, unplugged())) for exchange in exchanges] == recorded


async def whole(client):
    return await ask(client)


async def streamed(client):
    async with client.messages.stream(**request()) as stream:
        return await stream.get_final_message()


async def raw(client):
    async with client.messages.with_streaming_response.create(**request()) as response:
        return await response.parse()


@pytest.mark.anyio
@pytest.mark.parametrize("kind", [anthropic.AsyncAnthropic, anthropic.AsyncAnthropicBedrock])
@pytest.mark.parametrize("now", [whole, streamed, raw])
@pytest.mark.parametrize("then", [whole, streamed, raw])
async def test_a_call_plays_in_any_form_on_any_client(tape, then, now, kind):
    with record(tape):
        await then(Api(message("¿Qué tal, amigo?", output=7)).async_client())
    with replay(tape, model="recorded"):
        reply = await now(unplugged().async_client(kind))

    assert (reply.content[0].text, reply.usage.output_tokens, reply.stop_reason) == ("¿Qué tal, amigo?", 7, "end_turn")


def test_no_key_is_needed(tape):
    with record(tape):
        recorded = ask(Api().client())
    with replay(tape, model="recorded"):
        assert ask(unplugged().client(api_key=None)) == recorded


def test_a_changed_request_is_a_miss_that_shows_the_change(tape):
    with record(tape):
        ask(Api().client(), system="Be brief. Be kind.")
    with pytest.raises(ReplayMiss, match=r'(?s)-Be kind\.".*\+Be bold\."'), replay(tape, model="recorded"):
        ask(unplugged().client(max_retries=2), system="Be brief. Be bold.")


def test_other_endpoints_are_not_reached(tape):
    with record(tape):
        pass
    with pytest.raises(ReplayMiss, match="/v1/models"), replay(tape, model="recorded"):
        unplugged().client().models.list()


def test_only_the_outcome_of_retries_is_played(tape):
    with record(tape):
        api = Api(error(529, "overloaded_error"), message("At last"), *(error(429, "rate_limit_error") for _ in "ab"))
        ask(api.client(max_retries=1))
        with pytest.raises(anthropic.RateLimitError):
            ask(api.client(max_retries=1))
    with replay(tape, model="recorded"):
        assert ask(unplugged().client(max_retries=1)).content[0].text == "At last"
        with pytest.raises(anthropic.RateLimitError, match="It failed"):
            ask(unplugged().client(max_retries=1))


def time_out(_):
    raise http.ConnectTimeout("slow")


@pytest.mark.parametrize("reply", [lambda: time_out, lambda: sse(events(message())[:2], http.ReadError("reset"))])
def test_a_failed_connection_fails_again(tape, reply):
    def seen(api):
        got = []
        with pytest.raises((anthropic.APIConnectionError, http.ReadError)) as caught:
            for event in ask(api.client(), stream=True):
                got.append(event.type)
        return got, caught.type

    with record(tape):
        recorded = seen(Api(reply()))
    with replay(tape, model="recorded"):
        assert seen(unplugged()) == recorded


def task(client):
    with taskspan.agent("support") as run:
        reply = ask(client)
        result = taskspan.call_tool(reply.content[0], lambda: "late")
        ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0], result)))
    return run


@pytest.mark.parametrize(("model", "spent_calls"), [("recorded", 2), ("live", 4)])
def test_replayed_spans_are_marked_and_linked_and_played_calls_are_no_spend(otel, tape, model, spent_calls):
    with record(tape):
        recorded = task(Api(message(tool_use("status"))).client())
    with replay(tape, model=model):
        again = task(Api(message(tool_use("status"))).client())

    originals, replayed = otel.spans()[:4], otel.spans()[4:]
    assert [span.attributes.get("taskspan.replayed") for span in otel.spans()] == [None] * 4 + [True] * 4
    assert {span.links[-1].context.trace_id for span in replayed} == {originals[0].context.trace_id}
    assert replayed[2].links[-1].context.span_id == originals[2].context.span_id
    played = [span.name for span in replayed if span.attributes.get("taskspan.replay.played_back")]
    assert played == (
        [f"chat {MODEL}", "execute_tool status", f"chat {MODEL}"] if spent_calls == 2 else ["execute_tool status"]
    )
    assert again.totals == recorded.totals
    assert sum(point.value for point in otel.points("taskspan.cost")) == pytest.approx(spent_calls * 105e-6)
    assert sum(point.sum for point in otel.points("taskspan.task.cost")) == pytest.approx(spent_calls * 105e-6)


def test_a_played_response_counts_no_call_of_the_tools_that_the_api_ran(otel, tape):
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "parcel"}}
    client = Api(message(search, {"type": "web_search_tool_result", "tool_use_id": "s", "content": []})).client()
    with record(tape):
        ask(client)
    with replay(tape, model="recorded"):
        ask(client)

    assert [span.attributes.get("taskspan.replay.played_back") for span in otel.spans("execute_tool")] == [None, True]
    assert [point.value for point in otel.points("taskspan.tool.calls")] == [1]
