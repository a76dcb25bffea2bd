"""A task's question and answer as standard messages, which back ends show for the whole trace.

They are made from attributes that are already masked and capped. So nothing is masked twice, and the messages hold
nothing that the trace did not hold before.
"""

import json

from taskspan._content.caps import fit_json
from taskspan._content.dialogue import last_said, question_in


def input_messages(brief: str | None, first_input: str | None, limit: int) -> str | None:
    """Return one user message with the question in the brief, or else in the first model call's input.

    The arguments are the JSON of those attributes. If neither has a question, the whole brief stands for it.
    """
    question = None
    if brief:
        question = question_in(json.loads(brief))
    if not question and first_input:
        question = last_said(json.loads(first_input), "user")
    question = question or brief
    if not question:
        return None
    return fit_json([_message("user", question)], limit, "messages")


def output_of_result(result: str, finish_reason: str, limit: int) -> str:
    """Return one assistant message with the text of the result. A result that is not text stays JSON."""
    value = json.loads(result)
    if isinstance(value, str):
        return _output(value, finish_reason, limit)
    return _output(last_said(value, "assistant") or result, finish_reason, limit)


def output_of_call(last_output: str, limit: int) -> str | None:
    """Return one assistant message with the text of a model call's output, or `None` if it has no text."""
    messages = json.loads(last_output)
    answer = last_said(messages, "assistant")
    if not answer:
        return None
    return _output(answer, messages[-1]["finish_reason"], limit)


def _output(answer: str, finish_reason: str, limit: int) -> str:
    message = _message("assistant", answer)
    message["finish_reason"] = finish_reason
    return fit_json([message], limit, "messages")


def _message(role: str, text: str) -> dict[str, object]:
    return {"role": role, "parts": [{"type": "text", "content": text}]}
