"""What a task was asked, what it answered, and every text that passed through it."""

from collections.abc import Iterator
from typing import Any

from taskspan import semconv as sc
from taskspan._content.dialogue import last_said, question_in
from taskspan._reading.tree import content
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree

_SHORT = 200


def question(task: TaskTree) -> str | None:
    """The brief, or else what the user last said in the first model call. `None` if content is off."""
    brief = content.received(task.head) if task.head else None
    if brief:
        text = question_in(brief.value)
        if text:
            return text
    calls = _model_calls(task)
    if not calls:
        return None
    first = min(calls, key=lambda span: span.start)
    return _last_said(content.messages(first, sc.GEN_AI_INPUT_MESSAGES), "user")


def short_question(task: TaskTree) -> str | None:
    """The start of the question, on one line."""
    text = question(task)
    if not text:
        return None
    words = text[: _SHORT * 2].split()
    return " ".join(words)[:_SHORT]


def answer(task: TaskTree) -> str | None:
    """The result, or else the text of the last model call. `None` if content is off, or the task gave no answer."""
    result = content.returned(task.parts[-1]) if task.parts else None
    if result and result.value is not None:
        return _last_said(result.value, "assistant") or result.text
    calls = _model_calls(task)
    if task.status != "ok" or not calls:
        return None
    last = max(calls, key=lambda span: span.end)
    return _last_said(content.messages(last, sc.GEN_AI_OUTPUT_MESSAGES), "assistant")


def texts(task: TaskTree) -> Iterator[str]:
    """Briefs, messages, arguments, results and error messages. System prompts are left out, as tasks share them."""
    for span in task.spans:
        if span.kind == "model":
            for key in (sc.GEN_AI_INPUT_MESSAGES, sc.GEN_AI_OUTPUT_MESSAGES):
                for message in content.messages(span, key) or ():
                    if message["role"] != "system":
                        yield content.joined_text(message["parts"])
        elif span.kind in ("agent", "tool"):
            for recorded in (content.received(span), content.returned(span)):
                if recorded:
                    yield recorded.text
        if span.failed:
            yield span.error_message


def _model_calls(task: TaskTree) -> list[Span]:
    """Return the calls of the task's own agent or, if it made none, those of its subagents."""
    calls = [span for span in task.spans if span.kind == "model"]
    return [span for span in calls if span.agent == task.agent] or calls


def _last_said(messages: Any, role: str) -> str | None:
    """Return what `role` last said, with JSON laid out as lines."""
    text = last_said(messages, role)
    return content.as_text(text) if text else None
