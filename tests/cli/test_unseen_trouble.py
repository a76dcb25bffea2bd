"""Tasks that end well, though their model calls were not seen or the last one failed."""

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
