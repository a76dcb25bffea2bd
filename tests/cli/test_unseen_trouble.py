"""Tasks that end well, though their model calls were not seen, the last one failed, or a tool failed."""

from contextlib import suppress
from pathlib import Path

import anthropic
import pytest
from support.api import Api, ask, error, message

import taskspan


@pytest.fixture
def stored(otel):
    return lambda: taskspan.JSONLExporter("traces").export(otel.spans())


def test_a_task_with_no_model_call_has_no_exact_cost(otel, stored, cli):
    with taskspan.agent("a", task_id="unseen"):
        pass
    with taskspan.agent("a", task_id="seen") as seen:
        ask(Api().client())
    stored()
    cli("show", "unseen", "--html", "page.html")

    for text in (cli("show", "unseen").out, cli("list").out, Path("page.html").read_text()):
        assert "no model call" in text and "$0.0000" not in text
    assert cli.json("show", "unseen")["cost_usd"] is None
    figures = cli.json("stats")
    assert figures["cost_usd"]["mean"] == pytest.approx(seen.totals.cost_usd)
    assert figures["tasks_without_model_calls"] == 1
    assert "1 task with no model call" in cli("stats").out
    assert [point.count for point in otel.points("taskspan.task.cost")] == [1]


def test_a_task_whose_last_model_call_failed_is_among_the_worst(stored, cli):
    refused = (400, "invalid_request_error")
    for task_id, replies in {"gave-up": [message(), error(*refused)], "retried": [error(*refused), message()]}.items():
        client = Api(*replies).client()
        with taskspan.agent("a", task_id=task_id):
            for _ in replies:
                with suppress(anthropic.APIError):
                    ask(client)
    stored()

    worst = cli("list", "--worst", 5).out
    assert "gave-up" in worst and "last model call failed: invalid_request_error" in worst
    assert "retried" not in worst


def test_tasks_with_only_a_tool_error_take_the_places_left_among_the_worst(stored, cli):
    @taskspan.tool
    def find_order(is_down):
        if is_down:
            raise TimeoutError

    for task_id in ("crashed-1", "crashed-2"):
        with suppress(TimeoutError), taskspan.agent("a", task_id=task_id):
            find_order(True)
    for task_id in ("guessed", "fine"):
        with taskspan.agent("a", task_id=task_id), suppress(TimeoutError):
            find_order(False)
            find_order(task_id == "guessed")
    stored()

    reasons = [task["reasons"] for task in cli.json("list", "--worst", 5)]

    assert reasons == [["failed: TimeoutError"], ["failed: TimeoutError"], ["1 of 2 tool calls failed"]]
