"""Message Batches: each billed result is a model call of the task that reads it."""

import gc
import itertools
import json
import sys

import anthropic
import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support import data_path
from support.api import HELLO, Api, message, request, response, tool_use
from support.telemetry import Telemetry, content

import taskspan

USD = (1000 * 3 + 100 * 15) / 2 / 1e6
"""The cost of one of the results below."""

_ids = itertools.count(1)


def succeeded(custom_id, *blocks, **fields):
    reply = message(*blocks, **{"input": 1000, "output": 100, "service_tier": "batch", **fields})
    return {"custom_id": custom_id, "result": {"type": "succeeded", "message": reply}}


def failed(custom_id, outcome):
    return {"custom_id": custom_id, "result": {"type": outcome}}


class BatchApi(Api):
    def __init__(self, lines):
        super().__init__()
        self.lines, self.id = lines, f"msgbatch_{next(_ids)}"

    def handle(self, request):
        if request.url.path.endswith("/results"):
            return response((json.dumps(line).encode() + b"\n" for line in self.lines), "application/binary")
        batch = {"id": self.id, "results_url": f"http://api.invalid/v1/messages/batches/{self.id}/results"}
        return response([json.dumps(batch).encode()])

    def results(self):
        return self.client().messages.batches.results(self.id)


@pytest.mark.anyio
@pytest.mark.parametrize("is_beta", [False, True], ids=["stable", "beta"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
async def test_results_count_for_the_reader_and_link_to_the_sender(otel, is_async, is_beta):
    api = BatchApi([succeeded("a"), failed("b", "errored"), succeeded("c"), failed("d", "expired")])
    client = api.async_client() if is_async else api.client()
    batches = (client.beta if is_beta else client).messages.batches
    with taskspan.agent("sender") as sender:
        created = batches.create(requests=[{"custom_id": "a", "params": request()}])
        batch = await created if is_async else created
    with taskspan.agent("reader") as reader:
        results = batches.results(message_batch_id=batch.id)
        lines = [line async for line in await results] if is_async else list(results)

    assert [line.custom_id for line in lines] == ["a", "b", "c", "d"]
    assert (sender.totals.cost_usd, reader.totals.cost_usd, reader.totals.turns) == (0, 2 * USD, 2)
    sending, reading = otel.agents
    assert [span.attributes["taskspan.batch.custom_id"] for span in otel.chats] == ["a", "c"]
    for span in otel.chats:
        assert span.attributes["anthropic.message.batch.id"] == api.id and otel.parent(span) is reading
        assert [link.context.span_id for link in span.links] == [sending.context.span_id]
    assert reading.attributes["taskspan.batch.failed_results"] == 2
    counts = {each.attributes["taskspan.batch.outcome"]: each.value for each in otel.points("taskspan.batch.results")}
    assert counts == {"succeeded": 2, "errored": 1, "expired": 1}
    assert [each.value for each in otel.points("taskspan.cost")] == [pytest.approx(2 * USD)]


def test_a_result_has_no_duration_and_is_no_turn_of_a_conversation(otel):
    with taskspan.agent("a", max_turns=1) as run:
        list(BatchApi([succeeded("a", block := tool_use("search")), succeeded("b", stop="max_tokens")]).results())
        answer = [*HELLO, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": block["id"]}]}]
        assert not otel.points("gen_ai.client.operation.duration")
        Api().client().messages.create(**request(messages=answer))

    assert (run.symptoms, run.totals.tool_calls) == (["max_tokens"], 0)


def test_a_second_reading_counts_only_new_lines_in_whatever_order_they_come(otel):
    api = BatchApi([succeeded(str(number), input=10**number, output=0) for number in range(4)])
    with taskspan.agent("a") as run:
        next(api.results())
        api.lines.reverse()
        for _ in zip(api.results(), api.results(), strict=True):
            pass
        list(api.results())

    assert (run.totals.turns, run.totals.input_tokens) == (4, 1111)


def test_a_raw_response_that_is_parsed(otel):
    api = BatchApi([succeeded("a")])
    batches = api.client().messages.batches.with_raw_response
    if not hasattr(batches, "results"):
        pytest.skip("this anthropic gives no raw response for results")
    with taskspan.agent("a") as run:
        list(batches.results(api.id).parse())

    assert run.totals.cost_usd == USD


def test_lines_as_a_gateway_may_send_them(otel):
    no_usage = succeeded("b")
    del no_usage["result"]["message"]["usage"]
    with taskspan.agent("a") as run:
        list(BatchApi([succeeded("a", service_tier=None), no_usage, failed("c", "succeeded")]).results())

    assert (run.totals.cost_usd, run.totals.unpriced_calls) == (USD, 2)


def test_the_output_is_masked():
    otel = Telemetry().instrument(content="masked")
    list(BatchApi([succeeded("a", "Write to ann@example.com")]).results())

    said = content(otel.chat, "gen_ai.output.messages")[0]["parts"][0]["content"]
    assert said.startswith("Write to") and "ann@" not in said
    assert "gen_ai.input.messages" not in otel.chat.attributes


@pytest.mark.any_version
def test_no_object_is_held_for_each_line():
    Telemetry(sampler=ALWAYS_OFF).instrument()
    api = BatchApi(succeeded(str(number), tool_use("search")) for number in range(2000))
    held = []
    with taskspan.agent("a") as run:
        results = api.results()
        for _ in range(2):
            for _ in range(900):
                next(results)
            gc.collect()
            held.append(sys.getallocatedblocks())
        list(results)

    assert held[1] - held[0] < 900
    assert run.totals.cost_usd == pytest.approx(2000 * USD)


def test_the_recorded_batch(otel):
    exchanges = json.loads(data_path("other-sources/batches/two-succeeded.json").read_bytes())
    created, _, ended, results = (response([each["response"].encode()]) for each in exchanges)
    answers = iter([created, ended, results])
    api = Api()
    api.handle = lambda _: next(answers)
    batches = api.client(anthropic.Anthropic).messages.batches
    with taskspan.agent("a") as run:
        list(batches.results(batches.create(**exchanges[0]["request"]).id))

    assert (run.totals.turns, run.totals.input_tokens, run.totals.output_tokens) == (2, 39, 9)
    assert run.totals.cost_usd == 0.000042
