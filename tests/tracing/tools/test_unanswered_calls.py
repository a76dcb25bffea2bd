"""Matching a tool call among the `tool_use` blocks that other tasks left unanswered."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass

import pytest
from support.api import Api, ask, message, tool_use

import taskspan
from taskspan._tracing.tools import pending


@taskspan.tool
def find_order(order=None, shop="main", session=None):
    return "shipped"


@dataclass
class Order:
    number: int


def leave_unanswered(blocks):
    with taskspan.agent("clerk"):
        ask(Api(message(*blocks)).client())


def steps_of(work):
    """Counts the Python lines and calls that the pending calls and the matching of arguments run."""
    files = ("pending.py", "pending_call.py", "pending_store.py", "arguments.py", "index.py", "recent.py")
    steps = 0

    def count(frame, event, argument):
        nonlocal steps
        if not frame.f_code.co_filename.endswith(files):
            return None
        steps += 1
        return count

    earlier = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(earlier)
    return steps


@pytest.mark.parametrize("in_task", [True, False])
@pytest.mark.parametrize(
    "arguments",
    [lambda n: {"order": f"B-{n}"}, lambda n: {"shop": "main", "order": n}, lambda n: {"order": "A-1"}, lambda n: {}],
    ids=["distinct", "one value shared", "identical", "empty"],
)
def test_the_work_does_not_grow_with_what_other_tasks_left(otel, arguments, in_task):
    def call():
        with taskspan.agent("clerk") if in_task else nullcontext():
            find_order("A-1")

    def steps_among(responses):
        pending.forget()
        for start in range(0, 32 * responses, 32):
            leave_unanswered(tool_use("find_order", f"toolu_{n}", **arguments(n)) for n in range(start, start + 32))
        return steps_of(call)

    assert 0 < steps_among(10) <= 1.1 * steps_among(2)


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({"order": "A-1", "shop": "main"}, {"order": "A-1", "shop": "main"}),
        ({"order": "A-1", "shop": "main"}, {"order": "A-1", "shop": "main", "session": object()}),
        ({"number": "77"}, {"order": 77}),
        ({"order": 77}, {"order": 77.0}),
        ({"number": 77}, {"order": Order(77), "session": list(range(1000))}),
        ({"order": []}, {"order": []}),
    ],
)
def test_a_later_task_finds_the_oldest_block_among_many(otel, asked, given):
    leave_unanswered([tool_use("find_order", "wanted", **asked)])
    for task in range(40):
        leave_unanswered([tool_use("find_order", f"toolu_{task}", order=f"B-{task}", shop="main")])
    with taskspan.agent("approve"):
        find_order(**given)

    assert [span.attributes["gen_ai.tool.call.id"] for span in otel.tools] == ["wanted"]


def test_identical_blocks_are_each_answered_once_and_the_latest_response_first(otel):
    responses = [[f"toolu_{task}_{n}" for n in range(20)] for task in range(3)]
    for ids in responses:
        leave_unanswered(tool_use("find_order", each, order="A-1") for each in ids)
    for _ in range(60):
        with taskspan.agent("approve"):
            find_order("A-1")

    expected = [each for ids in reversed(responses) for each in ids]
    assert [span.attributes["gen_ai.tool.call.id"] for span in otel.tools] == expected
