"""`tool_loop` and `repeated_failure` are judged within one conversation."""

import pytest
from support.api import Api, ask, message, tool_result, tool_use, turn

import taskspan


class Chat:
    def __init__(self, question="Hello"):
        self.api = Api()
        self.client = self.api.client()
        self.messages = [{"role": "user", "content": question}]

    def call(self, result="ok", **arguments):
        """Have the model ask for `search`. Its result is sent with the next request."""
        self.api.replies.append(message(tool_use("search", **arguments)))
        reply = ask(self.client, messages=self.messages)
        self.messages += turn(reply, tool_result(reply.content[0], result))

    def answer(self):
        self.messages += turn(ask(self.client, messages=self.messages))


@pytest.mark.parametrize("questions", ["abcde", "aaaaa"])
def test_the_same_failing_call_in_each_of_several_conversations_is_no_symptom(otel, questions):
    with taskspan.agent("a") as run:
        for chat in map(Chat, questions):
            chat.call("Error: down")
            chat.answer()

    assert (run.totals.tool_errors, run.symptoms) == (5, [])


def test_another_conversation_does_not_hide_a_loop(otel):
    looping, paging = Chat(), Chat()
    with taskspan.agent("a") as run:
        for page in range(6):
            looping.call()
            paging.call(page=page)

    assert run.symptoms == ["tool_loop"]


def test_a_loop_is_found_in_a_history_that_is_trimmed(otel):
    chat = Chat()
    with taskspan.agent("a") as run:
        for number in range(6):
            chat.call()
            chat.messages = [{"role": "user", "content": f"Summary {number}"}, *chat.messages[-2:]]

    assert run.symptoms == ["tool_loop"]


def test_the_third_failure_is_reported_once_whatever_lies_between(otel):
    chat = Chat()
    with taskspan.agent("a") as run:
        for page in range(4):
            chat.call("Error: down", order="A-1")
            chat.call("Error: down", page=page)
            chat.answer()

    ((span, event),) = otel.symptoms()
    assert run.symptoms == ["repeated_failure"]
    assert span is otel.tools[4]
    assert event["taskspan.symptom.detail"] == "search failed 3 times with the same arguments"
    assert [point.value for point in otel.points("taskspan.symptoms")] == [1]


@pytest.mark.parametrize(("times", "symptoms"), [(2, []), (3, ["repeated_failure"])])
def test_a_tool_that_raises_with_no_model_in_sight(otel, times, symptoms):
    @taskspan.tool
    def scan(parcel):
        raise TimeoutError

    with taskspan.agent("a") as run:
        for _ in range(times):
            with pytest.raises(TimeoutError):
                scan("A-1")

    assert run.symptoms == symptoms
