"""Recorded runs of a support agent, whose loop never sets `is_error`, sent through the real client."""

import json

import pytest
from support import data_path
from support.api import Api, ask, message, tool_result, tool_use

import taskspan


def play(run):
    """Script the model from a run in OpenAI's chat format, and send the history before each of its turns."""
    api = Api()
    client, history, waiting = api.client(), [], []
    with taskspan.agent("airline", task_id=run["id"]):
        for line in run["messages"]:
            if line["role"] == "user":
                history.append({"role": "user", "content": line["content"]})
            elif line["role"] == "tool":
                history.append({"role": "user", "content": [tool_result(waiting.pop(0), line["content"])]})
            elif line["role"] == "assistant":
                calls = [call["function"] for call in line.get("tool_calls") or ()]
                waiting = [tool_use(call["name"]) | {"input": json.loads(call["arguments"])} for call in calls]
                reply = message(*(waiting or [line["content"]]))
                api.replies.append(reply)
                ask(client, messages=history)
                history.append({"role": "assistant", "content": reply["content"]})


@pytest.mark.slow
@pytest.mark.any_version
def test_the_errors_and_the_hand_overs_are_counted_with_content_off(otel, folder, cli):
    runs = [json.loads(line) for line in data_path("conversations/airline.jsonl").read_text().splitlines()]
    otel.instrument(content="off")
    with taskspan.capture() as captured:
        for run in runs:
            play(run)
    taskspan.JSONLExporter(folder).export(otel.spans())

    # The data's own notes give 236 tool calls, 17 errors, and 9 last results that are never sent.
    last_tools = {run["id"]: [run["messages"][-1]["name"]] for run in runs if run["messages"][-1]["role"] == "tool"}
    for tasks in (captured.tasks, list(taskspan.read(folder))):
        totals = sum((task.totals for task in tasks), taskspan.Totals())
        unanswered = {task.task_id: [call.name for call in task.unanswered] for task in tasks if task.unanswered}
        assert (totals.tool_calls, totals.tool_errors) == (236 - 9, 17)
        assert unanswered == last_tools and len(unanswered) == 9
    figures = json.loads(cli("stats", "--from", folder, "--json").out)
    assert figures["tool_errors_from_results"] == 17
    assert figures["tool_error_rate"] == pytest.approx(17 / 227)
