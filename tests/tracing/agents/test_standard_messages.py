"""Back ends take a trace's question and answer from the standard messages on the task's span."""

import contextlib
import json

import pytest
from support.api import Api, ask, message, tool_use
from support.telemetry import Telemetry, content

import taskspan

INPUT, OUTPUT = "gen_ai.input.messages", "gen_ai.output.messages"
QUESTION = "When does the ferry leave?"


def asked(words):
    return [{"role": "user", "parts": [{"type": "text", "content": words}]}]


def answered(words, finish_reason="stop"):
    return [{"role": "assistant", "parts": [{"type": "text", "content": words}], "finish_reason": finish_reason}]


def user(words):
    return {"role": "user", "content": words}


@pytest.fixture
def otel():
    return Telemetry().instrument(content="masked")


@pytest.mark.parametrize(
    ("brief", "question"),
    [
        (QUESTION, QUESTION),
        ({"system_prompt": "You know every timetable by heart.", "user_query": QUESTION}, QUESTION),
        ([user("Hello"), {"role": "assistant", "content": "Hi"}, user(QUESTION)], QUESTION),
        ({"ticket": 4711}, '{"ticket":4711}'),
    ],
)
def test_the_question_comes_from_the_brief_which_stays_whole(otel, brief, question):
    with taskspan.agent("ferry", brief=brief):
        pass

    (task,) = otel.agents
    assert content(task, INPUT) == asked(question)
    assert content(task, "taskspan.agent.brief") == brief


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        (lambda reply: reply.content[0].text, "Noon."),
        (lambda reply: reply, "Noon."),
        (lambda reply: {"hour": 12}, '{"hour":12}'),
        (lambda reply: 0, "0"),
    ],
)
def test_the_answer_comes_from_the_result(otel, result, answer):
    with taskspan.agent("ferry") as run:
        client = Api(message("Noon."), message("A later call")).client()
        run.result = result(ask(client))
        ask(client)

    assert content(otel.agents[0], OUTPUT) == answered(answer)


def test_without_a_brief_or_a_result_they_come_from_the_tasks_own_first_and_last_call(otel):
    client = Api(message("Calm."), message("Looking"), message("At no", stop="max_tokens"), message("Sent.")).client()
    with taskspan.agent("ferry"):
        with taskspan.agent("weather"):
            ask(client, messages=[user("How is the sea?")])
        ask(client, messages=[user(QUESTION)])
        ask(client, messages=[user("Go on")])
        with taskspan.agent("mail"):
            ask(client)

    task, *subagents = otel.agents
    assert content(task, INPUT) == asked(QUESTION)
    assert content(task, OUTPUT) == answered("At no", "length")
    assert not any({INPUT, OUTPUT} & span.attributes.keys() for span in subagents)


@pytest.mark.parametrize("ending", ["fails", "pauses", "asks for a tool"])
def test_a_task_that_gave_no_answer_shows_none(otel, ending):
    last = message(tool_use("look")) if ending == "asks for a tool" else message("Let me see.")
    client = Api(message("One moment."), last).client()
    with contextlib.suppress(KeyError), taskspan.agent("ferry") as run:
        ask(client)
        ask(client)
        if ending == "fails":
            raise KeyError("timetable")
        if ending == "pauses":
            run.pause()

    assert INPUT in otel.agents[0].attributes
    assert OUTPUT not in otel.agents[0].attributes


def test_a_streamed_answer_that_was_left_is_not_called_finished(otel):
    @taskspan.agent("ferry")
    def ferry():
        yield "It leaves "
        yield "at noon."

    stream = ferry()
    next(stream)
    stream.close()

    assert content(otel.agents[0], OUTPUT) == answered("It leaves ", "error")


def test_content_off_records_none():
    otel = Telemetry().instrument(content="off")
    taskspan.agent("ferry")(lambda question: ask(Api().client()))(QUESTION)

    assert not {INPUT, OUTPUT} & otel.agents[0].attributes.keys()


def test_they_are_masked_as_the_brief_and_the_result_are_with_names_learned_later(otel):
    with taskspan.agent("ferry", brief="Is Okonkwo, jane@example.com, on board?") as run:
        taskspan.tool(lambda: {"last_name": "Okonkwo"})()
        run.result = "Okonkwo is. I wrote to jane@example.com."

    (task,) = otel.agents
    assert content(task, INPUT) == asked(content(task, "taskspan.agent.brief"))
    assert content(task, OUTPUT) == answered(content(task, "taskspan.agent.result"))
    assert "jane@" not in str(dict(task.attributes))
    assert "Okonkwo" not in str(dict(task.attributes))


@pytest.mark.parametrize("limit", [64, 300, 60_000])
def test_they_fit_the_limit_as_valid_json(limit):
    otel = Telemetry().instrument(content="raw", max_content_bytes=limit)
    with taskspan.agent("ferry", brief='"ñ" ' * 20_000) as run:
        run.result = {"rows": ['"ñ" ' * 20_000]}

    for name in (INPUT, OUTPUT):
        value = otel.agents[0].attributes[name]
        assert len(value.encode()) <= limit
        assert isinstance(json.loads(value), list)


def test_a_reader_does_not_take_them_for_a_brief_or_a_result(tmp_path):
    otel = Telemetry().instrument(content="masked")
    otel.provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.JSONLExporter(tmp_path)))
    with taskspan.agent("ferry"):
        ask(Api().client())
    otel.provider.shutdown()

    (task,) = taskspan.read(tmp_path)
    assert {INPUT, OUTPUT} <= otel.agents[0].attributes.keys()
    assert (task.brief, task.result) == (None, None)
