"""Steps that overlap, outlive their agent, or end in a garbage collection."""

import atexit
import gc
import tracemalloc

import pytest
from support.api import HELLO, Api, ask, events, message, sse, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan
from taskspan._pricing.prices import Prices
from taskspan._tracing.tools import pending


@taskspan.tool
def refund(order=None):
    return "done"


def leave_unanswered(*blocks, **options):
    with taskspan.agent("first", **options):
        ask(Api(message(*blocks)).client())


def test_empty_arguments_do_not_match_another_tasks_block(otel):
    leave_unanswered(tool_use("refund", "theirs"))
    with taskspan.agent("second"):
        refund("A-1")
        refund()
    refund()

    assert [span.attributes.get("gen_ai.tool.call.id") for span in otel.tools] == [None] * 3


def test_a_later_run_of_the_same_task_still_answers_its_block(otel):
    leave_unanswered(tool_use("refund", "ours"), task_id="t-1")
    with taskspan.agent("second", task_id="t-1"):
        refund()

    assert otel.tools[0].attributes["gen_ai.tool.call.id"] == "ours"


def test_equal_ids_in_one_turn_are_separate_calls():
    otel = Telemetry().instrument(content="raw")
    client = Api(message(*(tool_use("look", "same", n=n) for n in range(3)))).client()
    with taskspan.agent("a") as run:
        reply = ask(client)
        ask(client, messages=HELLO + turn(reply, *(tool_result(each, f"r{each.input['n']}") for each in reply.content)))

    found = [[content(span, f"gen_ai.tool.call.{part}") for part in ("arguments", "result")] for span in otel.tools]
    assert (found, run.totals.tool_calls) == ([[{"n": n}, f"r{n}"] for n in range(3)], 3)


def test_totals_do_not_go_back_when_a_stream_ends_while_its_agent_is_ending(otel, monkeypatch):
    cost = Prices.cost

    def read_on_meanwhile(*args, **kwargs):
        monkeypatch.setattr(Prices, "cost", cost)
        list(stream)
        return cost(*args, **kwargs)

    with taskspan.agent("a") as run:
        stream = ask(Api(sse(events(message(output=15)))).client(), stream=True)
        next(stream)
        monkeypatch.setattr(Prices, "cost", read_on_meanwhile)

    assert (run.totals.output_tokens, run.totals.partial_calls) == (15, 0)


def test_a_tools_span_survives_its_agent_ending_just_as_it_is_held(otel, monkeypatch):
    block, is_pending = taskspan.agent("a"), pending.is_pending

    def end_the_agent_meanwhile(*args):
        found = is_pending(*args)
        block.__exit__(None, None, None)
        return found

    monkeypatch.setattr(pending, "is_pending", end_the_agent_meanwhile)
    with block:
        ask(Api(message(tool_use("refund", order="A-1"))).client())
        refund("A-1")

    assert (len(otel.agents), len(otel.tools)) == (1, 1)


def test_the_tools_hash_tells_1_from_true(otel):
    for default in (1, True, 1):
        ask(Api().client(), tools=[{"name": "t", "input_schema": {"type": "object", "default": default}}])

    one, true, one_again = (span.attributes["taskspan.tools.hash"] for span in otel.chats)
    assert one == one_again != true


def test_a_garbage_collected_streams_metrics_are_in_the_providers_next_collection(otel):
    cycle = [ask(Api().client(), stream=True)]
    next(cycle[0])
    cycle.append(cycle)
    del cycle
    gc.collect()

    assert [point.count for point in otel.points("gen_ai.client.operation.duration")] == [1]


def test_held_tool_calls_share_one_exit_handler(otel):
    def hold():
        ask(Api(message(tool_use("refund", order="A-1"))).client())
        refund("A-1")

    hold()
    before = atexit._ncallbacks()
    for _ in range(3):
        hold()

    assert (atexit._ncallbacks(), otel.tools) == (before, [])


def test_with_content_off_arguments_and_results_are_not_copied(otel):
    rows = [{"sku": n} for n in range(5000)]
    echo = taskspan.tool(name="echo")(lambda rows: rows)
    with taskspan.agent("a", brief=rows):
        echo([])
        ask(Api(message(tool_use("echo", rows=[{"sku": 0}]))).client())
        tracemalloc.start()
        echo(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

    # A copy would take a megabyte.
    assert peak < 50_000


@pytest.mark.parametrize(("make", "symptoms"), [(lambda: "A-1", ["tool_loop"]), (object, []), (lambda: b"%PDF", [])])
def test_calls_are_a_loop_only_if_their_arguments_can_be_compared(otel, make, symptoms):
    with taskspan.agent("a") as run:
        for _ in range(5):
            refund(make())

    assert run.symptoms == symptoms
