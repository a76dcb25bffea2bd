"""`taskspan.read()` and the `Task` that it gives."""

import dataclasses

import pytest
from support.api import Api, ask, message
from support.runs import FACT, chat, otlp, span, spans_in, support, write

import taskspan
from taskspan import read


def clerk():
    with taskspan.agent("clerk") as run:
        taskspan.tool(name="find_order")(lambda order: None)("A-1")
        with taskspan.agent("cashier"), pytest.raises(ValueError):
            taskspan.tool(name="refund")(int)("all of it")
        taskspan.tool(name="notify")(lambda: "sent")()
    return run


@pytest.mark.parametrize("name", ["as written", "mixed.jsonl"])
def test_a_task_has_its_calls_and_subagents_with_their_content(trace, folder, name):
    run = trace(support)
    if name != "as written":
        next(folder.iterdir()).rename(folder / name)

    (task,) = read()
    assert (task.task_id, task.trace_id, task.totals) == (run.task_id, run.trace_id, run.totals)
    assert (task.agent, task.status, task.brief, task.result) == ("support", "ok", "Where is it?", FACT)
    assert [(call.agent, call.stop_reason) for call in task.model_calls] == [
        ("researcher", "tool_use"),
        ("researcher", "end_turn"),
        ("writer", "end_turn"),
    ]
    assert [(call.name, call.arguments, call.result) for call in task.tool_calls] == [("track", {"id_": "P1"}, FACT)]
    assert [(each.agent, each.brief, each.totals.turns, each.called("track")) for each in task.subagents] == [
        ("researcher", "Find it", 2, True),
        ("writer", FACT, 1, False),
    ]
    with pytest.raises(dataclasses.FrozenInstanceError):
        task.status = "failed"


def test_called_means_in_this_order_with_any_others_between(trace):
    trace(clerk)

    (task,) = read()
    assert task.called("find_order", "notify") and task.called("find_order", "refund", "notify")
    assert not task.called("refund", "find_order") and not task.called("refund", "refund")
    assert [(call.result, call.is_error) for call in task.tool_calls] == [(None, False), (None, True), ("sent", False)]
    assert (task.brief, task.result) == (None, None)
    for wrong in ((), (["refund"],)):
        with pytest.raises(TypeError):
            task.called(*wrong)


def test_no_check_passes_on_content_that_the_trace_lacks(trace):
    trace(support, content="off")
    trace(lambda: support("long " * 500), max_content_bytes=600)

    off, cut = read()
    assert off.called("track") and "support" in repr(off)
    for value, name in [
        (off, "brief"),
        (off.subagents[0], "result"),
        *((off.tool_calls[0], n) for n in ("arguments", "result")),
    ]:
        with pytest.raises(taskspan.NotRecordedError, match="TASKSPAN_CONTENT"):
            getattr(value, name, None)
    assert cut.tool_calls[0].arguments == {"id_": "P1"}
    with pytest.raises(taskspan.NotRecordedError, match="the result of tool track is cut"):
        _ = cut.tool_calls[0].result


def test_the_error_for_a_withheld_tool_names_no_setting_that_would_not_help(trace):
    def nurse():
        with taskspan.agent("nurse", brief="Why the pills?"):
            taskspan.tool(name="read_chart", content="off")(lambda: "migraine")()

    trace(nurse)

    (task,) = read()
    with pytest.raises(taskspan.NotRecordedError, match='content="off" on a tool') as caught:
        _ = task.tool_calls[0].result
    assert "TASKSPAN_CONTENT" not in str(caught.value)


def part(number, parent=None, *, at, **marks):
    agent = {"gen_ai.operation.name": "invoke_agent", "taskspan.task.id": "t", "taskspan.agent.depth": 0}
    return span(number, parent, "invoke_agent a", at=1_700_000_000 + at, **agent, **marks)


PAUSED = {"taskspan.agent.paused": "true"}


@pytest.mark.parametrize(
    ("spans", "status"),
    [
        ([part(1, at=0, **PAUSED)], "paused"),
        ([part(1, at=0, **PAUSED), part(2, 1, at=100)], "ok"),
        ([part(1, at=0, **PAUSED), part(2, at=100, **PAUSED), part(3, at=200, **{"error.type": "E"})], "failed"),
        ([part(1, at=0, **{"taskspan.unfinished": "true"})], "unfinished"),
        ([part(1, at=0, **{"taskspan.unfinished": "true"}), part(1, at=0)], "ok"),
        ([chat(2, 1, **{"taskspan.task.id": "t"})], "unfinished"),
    ],
)
def test_the_status_is_that_of_the_last_part(cli, folder, spans, status):
    write(folder / "a.jsonl", otlp(*spans))

    assert [task.status for task in read()] == [status]
    assert len(cli.json("list", "--status", status)) == 1


def test_wrong_arguments_and_unreadable_sources(trace, folder):
    for wrong in ({"since": "yesterday-ish"}, {"where": "tenant=acme"}, {"where": {"tenant": None}}):
        with pytest.raises(ValueError, match=next(iter(wrong))):
            read(**wrong)
    with pytest.raises(OSError, match="nowhere"):
        list(read("nowhere"))
    trace(support)
    (folder / "cut.jsonl").write_text('{"resourceSpans": [')
    with pytest.warns(UserWarning, match="cut.jsonl"):
        assert len(list(read(folder))) == 1


def test_a_file_that_holds_more_than_its_name_says_loses_nothing(trace, folder):
    runs = [trace(support), trace(support)]
    first, second = (folder / f"{run.trace_id}.jsonl" for run in runs)
    one, two = spans_in(first), spans_in(second)
    write(first, otlp(*one[:3], *two[3:]))
    write(second, otlp(*two[:3], *one[3:]))

    assert [task.totals for task in read()] == [run.totals for run in runs]


def test_tokens_that_a_call_did_not_report_are_unknown(trace):
    def work():
        with taskspan.capture() as captured, taskspan.agent("support"):
            ask(Api(message(input=7, output=0)).client())
            ask(Api(message() | {"usage": None}).client())
        return captured.tasks

    for (task,) in (trace(work), taskspan.read()):
        assert [(call.input_tokens, call.output_tokens) for call in task.model_calls] == [(7, 0), (None, None)]


def test_the_result_of_a_stream_that_was_never_read_does_not_blame_the_content_setting(trace):
    @taskspan.agent("streams")
    def streams():
        return (word for word in "ab")

    trace(lambda: streams().close())

    (task,) = read()
    with pytest.raises(taskspan.NotRecordedError, match=r"its stream was not read to the end$"):
        _ = task.result
