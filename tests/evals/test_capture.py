import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan


@dataclasses.dataclass
class Order:
    id: str
    items: list


@taskspan.tool
def find(order_id):
    return Order(order_id, ["lamp"])


@taskspan.tool
def broken():
    raise KeyError("no")


@taskspan.tool
def pages():
    yield from "ab"


@taskspan.agent("helper")
def helper(question):
    return list(pages())


@taskspan.agent("clerk", task_id="t-1", user_id="ana", conversation_id="c-1", labels={"tenant": "acme"}, max_turns=1)
def clerk(request):
    client = Api(message(tool_use("find", order_id="A-1"), tool_use("plain", n=1), read=7)).client()
    reply = ask(client)
    taskspan.call_tool(reply.content[0], find).items.clear()
    ask(client, messages=[*HELLO, *turn(reply, tool_result(reply.content[0]), tool_result(reply.content[1], "one"))])
    helper("why")
    with pytest.raises(KeyError):
        broken()
    taskspan.score("tone", "kind")
    return {"said": request}


def test_a_captured_task_equals_the_one_read_from_its_trace(otel, folder):
    otel.instrument(content="raw").provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter(folder)))
    with taskspan.capture() as captured:
        clerk("Refund")
        taskspan.score("thumbs", False, task="t-1")
    otel.provider.force_flush()

    (task,), (read,) = captured.tasks, taskspan.read(folder)
    assert (task.model_calls, task.tool_calls, task.subagents) == (read.model_calls, read.tool_calls, read.subagents)
    assert task == read
    assert [call.name for call in task.tool_calls] == ["plain", "find", "pages", "broken"]
    assert task.scores == {"tone": "kind", "thumbs": False} and task.symptoms


@pytest.mark.parametrize("provider", ["none", "content off", "masked", "unsampled"])
def test_content_is_whole_and_clear_and_what_is_exported_stays_the_same(provider):
    otel = Telemetry(**{"sampler": ALWAYS_OFF} if provider == "unsampled" else {})
    if provider != "none":
        otel.instrument(content="masked" if provider == "masked" else "off")
    request = ["ana@example.com", *range(50_000)]
    clerk(request)
    before = [(span.name, sorted(span.attributes)) for span in otel.spans()]
    otel.exporter.clear()
    with taskspan.capture() as captured:
        clerk(request)

    (task,) = captured.tasks
    assert (task.brief, task.result, task.totals.turns) == ({"request": request}, {"said": request}, 2)
    assert [(call.arguments, call.result, call.is_error) for call in task.tool_calls] == [
        ({"n": 1}, "one", False),
        ({"order_id": "A-1"}, {"id": "A-1", "items": ["lamp"]}, False),
        ({}, ["a", "b"], False),
        ({}, None, True),
    ]
    assert [(span.name, sorted(span.attributes)) for span in otel.spans()] == before
    assert not any("ana@example.com" in str(dict(span.attributes)) for span in otel.spans())


def test_it_has_the_blocks_own_tasks_and_no_others():
    go = threading.Event()
    taskspan.instrument()
    other = threading.Thread(target=lambda: go.wait() and helper("other"))
    other.start()
    with taskspan.capture() as outer, ThreadPoolExecutor(1) as pool:
        go.set(), other.join()
        pool.submit(helper, "pooled").result()
        with taskspan.capture() as inner, pytest.raises(KeyError), taskspan.agent("fails"):
            broken()
    helper("after")

    assert [(task.brief, task.status) for task in outer.tasks] == [({"question": "pooled"}, "ok"), (None, "failed")]
    assert inner.tasks == outer.tasks[1:]


@pytest.mark.anyio
async def test_a_result_that_was_not_seen_cannot_pass_a_check():
    async with taskspan.capture() as captured, taskspan.agent("a"):
        next(unfinished := pages())

    with pytest.raises(Exception, match="had not ended"):
        assert captured.tasks[0].tool_calls[0].result != "secret"
    unfinished.close()


def part(brief=None, resume=None, pauses=True, name="clerk"):
    with taskspan.agent(name, task_id="t-1", brief=brief, resume=resume) as run:
        ask(Api().client())
        find(brief), helper("why")
        run.result = None if pauses else "done"
        return run.pause() if pauses else None


@pytest.mark.parametrize("name", ["clerk", "renamed"])
def test_a_resumed_task_equals_the_one_read_from_its_trace(otel, folder, name):
    otel.instrument(content="raw").provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter(folder)))
    with taskspan.capture() as captured:
        state = part("Refund")
        taskspan.score("approved", True, task="t-1")
        part(resume=part(resume=state), pauses=False, name=name)
    otel.provider.force_flush()

    (read,) = taskspan.read(folder)
    assert [(task.status, len(task.subagents)) for task in captured.tasks] == [("paused", 1), ("paused", 2), ("ok", 3)]
    assert captured.tasks[-1] == read and read.called("find", "find", "find") and read.brief == "Refund"


def test_a_task_that_starts_again_under_a_paused_ones_id_has_none_of_its_calls():
    with taskspan.capture() as captured:
        part("first")
        part(resume=part("second"), pauses=False)

    assert [(task.brief, len(task.model_calls)) for task in captured.tasks] == [
        ("first", 1),
        ("second", 1),
        ("second", 2),
    ]
