"""What a task was asked, what it answered, and every text that passed through it."""

import re
from collections.abc import Iterator
from typing import Any

from taskspan import semconv as sc
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Message, part_text
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree

_SHORT = 200
# The last word of an argument's name, the likeliest first, so that `user_query` counts as `query`.
_QUESTION_WORDS = ("question", "query", "message", "prompt", "request", "input", "brief", "task", "text", "messages")
_BACKGROUND_WORDS = frozenset(("system", "context", "history", "id"))
# Splits "userQuery" and "user_query" alike into two words.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def question(task: TaskTree) -> str | None:
    """The brief, or else what the user last said in the first model call. `None` if content is off."""
    brief = content.received(task.head) if task.head else None
    if brief:
        text = _main_text(brief.value)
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
        return _last_said(_as_messages(result.value), "assistant") or result.text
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


def _main_text(brief: Any) -> str | None:
    """Pick the question out of a brief, which for a decorated function holds all its arguments.

    The argument with the likeliest name wins. Among equally likely names, the longest text wins.
    """
    if not isinstance(brief, dict) or ("role" in brief and "content" in brief):
        return _text_of(brief)
    candidates: list[tuple[int, int, str]] = []
    for name, value in brief.items():
        words = [word.lower() for word in _WORD.findall(str(name))] or [""]
        if words[0] == "system" or words[-1] in _BACKGROUND_WORDS:
            continue
        if words[-1] in _QUESTION_WORDS:
            rank = _QUESTION_WORDS.index(words[-1])
            text = _main_text(value)
        else:
            rank = len(_QUESTION_WORDS)
            text = _text_of(value)
        if text:
            candidates.append((rank, -len(text), text))
    if not candidates:
        return None
    _, _, best = min(candidates)
    return best


def _text_of(value: Any) -> str | None:
    """Return a string as it is, and from a message or a list of messages what the user last said."""
    if isinstance(value, str):
        return value
    return _last_said(_as_messages(value), "user")


def _as_messages(value: Any) -> list[Message]:
    items = value if isinstance(value, list) else [value]
    return [content.as_message(item, "user") for item in items if isinstance(item, dict) and "role" in item]


def _last_said(messages: list[Message] | None, role: str) -> str | None:
    """Return the text of the last message from `role` that has any text."""
    for message in reversed(messages or ()):
        if message["role"] != role:
            continue
        text = "".join(part_text(part) for part in message["parts"] if part.get("type") == "text")
        if text:
            return text
    return None
