"""What is new in Python 3.14: annotations that wait to be evaluated, interpreter pools, and inherited contexts."""

import concurrent.futures
import dataclasses
import functools
import sys
from typing import TYPE_CHECKING

import pytest
from support import processes
from support.telemetry import Telemetry, content

import taskspan
from taskspan._evals.briefs import arguments_for

if TYPE_CHECKING:
    from decimal import Decimal

pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14")


@dataclasses.dataclass
class Order:
    id: int


@pytest.mark.parametrize("decorator", [taskspan.tool, taskspan.agent("clerk")], ids=["tool", "agent"])
def test_the_decorators_evaluate_no_annotation(otel, decorator):
    evaluated = []

    class Till:
        def refund(self, amount: evaluated.append("amount"), *, note: Decimal = "") -> Decimal:
            return amount

    function, method = decorator(functools.cache(Till.refund)), decorator(Till().refund)
    assert function(Till(), 1) == method(1) == 1
    assert len(otel.spans()) == 2
    assert not evaluated


def test_arguments_keep_their_names_when_an_annotation_is_not_defined():
    otel = Telemetry().instrument(content="raw")

    class Refund:
        def __call__(self, amount: Decimal):
            return amount

    taskspan.tool(name="refund")(Refund())(1)
    assert content(otel.tools[0], "gen_ai.tool.call.arguments") == {"amount": 1}


def test_replay_uses_the_annotations_that_are_defined(otel, tmp_path):
    ran = []

    @taskspan.tool
    def find(id: int, above: Decimal = 0) -> Order:
        ran.append(id)
        return Order(id)

    @taskspan.tool
    def prices() -> list[Decimal]:
        return [1]

    def stub(id: int, above: Decimal = 0):
        return Order(-id)

    with taskspan.record(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
        find(1, above=0)
        prices()
    with taskspan.replay(tmp_path / "a.tape.jsonl", stubs={"find": stub}), taskspan.agent("clerk"):
        assert (find(1), prices(), find(2)) == (Order(1), [1], Order(-2))
    assert ran == [1]


def test_a_brief_fits_a_function_with_annotations_that_are_not_defined():
    def clerk(order: Order, amounts: list[Decimal], limit: Decimal): ...

    bound = arguments_for(clerk, None, {"order": {"id": 1}, "amounts": [2], "limit": 3})
    assert bound.args == (Order(1), [2], 3)


def test_an_interpreter_pool_gets_its_arguments_unchanged(otel, tmp_path):
    pool = concurrent.futures.InterpreterPoolExecutor(1)
    with pool, taskspan.record(tmp_path / "a.tape.jsonl"), taskspan.agent("clerk"):
        assert pool.submit(int, "11", base=2).result() == 3


def test_a_worker_does_not_stay_in_the_agent_that_started_it():
    """Free-threaded Python gives a new thread the context of its starter, as this option does."""
    script = """
import contextvars
from concurrent.futures import ThreadPoolExecutor
import taskspan

def task_id():
    with taskspan.agent("helper", task_id="own") as run:
        return run.task_id

taskspan.instrument()
with taskspan.agent("clerk", task_id="first"), ThreadPoolExecutor(1) as pool:
    assert pool.submit(task_id).result() == "first"
    assert contextvars.Context().run(pool.submit, task_id).result() == "own"
"""
    processes.run(sys.executable, "-X", "thread_inherit_context=1", "-c", script)
