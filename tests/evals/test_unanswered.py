"""What a model asked for and never got an answer to, from `capture()`, from `read()` and in the views."""

import json
from pathlib import Path

import pytest
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn

import taskspan


def asking(*blocks, messages=HELLO):
    return ask(Api(message(*blocks)).client(), messages=messages)


@pytest.fixture(params=["off", "masked"])
def both(request, otel, folder):
    """Runs some work, and gives its last task as it was captured and as it was read."""

    def run(work):
        otel.instrument(content=request.param)
        with taskspan.capture() as captured:
            work()
        taskspan.JSONLExporter(folder).export(otel.spans())
        return captured.tasks[-1], list(taskspan.read(folder))[-1]

    run.has_content = request.param != "off"
    return run


def hand_over():
    with taskspan.agent("lead", task_id="t"):
        reply = asking(tool_use("find", order="A-1"))
        with taskspan.agent("clerk"):
            history = [*HELLO, *turn(reply, tool_result(reply.content[0]))]
            asking(tool_use("transfer", why="refund"), messages=history)


def test_a_hand_over_is_asked_for_and_changes_no_total(both):
    captured, stored = both(hand_over)

    for task in (captured, stored):
        (call,) = task.unanswered
        assert (call.name, call.agent, call.is_error) == ("transfer", "clerk", False)
        assert task.subagents[0].unanswered == task.unanswered
        assert task.asked_for("find", "transfer") and not task.asked_for("transfer", "find")
        assert not task.called("transfer") and task.totals.tool_calls == len(task.tool_calls) == 1
        with pytest.raises(taskspan.NotRecordedError, match="no answer"):
            _ = call.result
    assert captured.unanswered[0].arguments == {"why": "refund"}
    if both.has_content:
        assert stored.unanswered[0].arguments == {"why": "refund"}
    else:
        with pytest.raises(taskspan.NotRecordedError):
            _ = stored.unanswered[0].arguments


def test_parallel_calls_keep_the_order_in_which_they_were_asked_for(both):
    def work():
        with taskspan.agent("a"):
            reply = asking(tool_use("first"), tool_use("find", n=1), tool_use("find", n=2), tool_use("last"))
            taskspan.call_tool(reply.content[2], dict)

    for task in both(work):
        assert [call.name for call in task.unanswered] == ["first", "find", "last"]
        assert task.asked_for("first", "find", "find", "last")
        if both.has_content:
            assert task.unanswered[1].arguments == {"n": 1}


def test_an_earlier_call_of_the_same_tool_is_no_answer(both):
    def work():
        with taskspan.agent("a"):
            taskspan.tool(name="find")(dict)()
            asking(tool_use("find"))

    assert [len(task.unanswered) for task in both(work)] == [1, 1]


def test_a_call_that_a_later_part_answers_is_an_ordinary_call(both):
    def work():
        with taskspan.agent("a") as run:
            reply = asking(tool_use("refund"))
            state = run.pause()
        with taskspan.agent("a", resume=state):
            asking("Done", messages=[*HELLO, *turn(reply, tool_result(reply.content[0]))])

    for task in both(work):
        assert task.unanswered == () and task.called("refund") and not task.asked_for("refund", "refund")


def test_the_tree_the_json_and_the_page_show_it(both, cli, folder):
    both(hand_over)
    cli("show", "t", "--from", folder, "--html", "t.html")
    shown = json.loads(cli("show", "t", "--from", folder, "--json").out)

    assert cli("show", "t", "--from", folder).out.count("? asked for transfer: unanswered") == 1
    assert "asked for transfer: unanswered" in Path("t.html").read_text()
    assert shown["unanswered"] == ["transfer"]
    assert [step["unanswered"] for step in shown["steps"] if step["kind"] == "model"] == [[], ["transfer"]]
