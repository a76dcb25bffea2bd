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
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def question(task: TaskTree) -> str | None:
    """The brief, or else what the user last said in the first model call. `None` if content is off."""
    if task.head and (brief := content.received(task.head)) and (text := _main_text(brief.value)):
        return text
    first = min(_model_calls(task), key=lambda span: span.start, default=None)
    return _last_said(content.messages(first, sc.GEN_AI_INPUT_MESSAGES), "user") if first else None


def short_question(task: TaskTree) -> str | None:
    return " ".join(text[: _SHORT * 2].split())[:_SHORT] if (text := question(task)) else None


def answer(task: TaskTree) -> str | None:
    """The result, or else the text of the last model call. `None` if content is off, or the task gave no answer."""
    if task.parts and (result := content.returned(task.parts[-1])) and result.value is not None:
        return _last_said(_as_messages(result.value), "assistant") or result.text
    last = max(_model_calls(task), key=lambda span: span.end, default=None) if task.status == "ok" else None
    return _last_said(content.messages(last, sc.GEN_AI_OUTPUT_MESSAGES), "assistant") if last else None


def texts(task: TaskTree) -> Iterator[str]:
    """Briefs, messages, arguments, results and error messages. System prompts are left out, as tasks share them."""
    for span in task.spans:
        if span.kind == "model":
            for key in (sc.GEN_AI_INPUT_MESSAGES, sc.GEN_AI_OUTPUT_MESSAGES):
                for message in content.messages(span, key) or ():
                    if message["role"] != "system":
                        # Citations split one sentence into several text parts.
                        ends = ("" if part.get("type") == "text" else "\n" for part in message["parts"])
                        yield "".join(part_text(part) + end for part, end in zip(message["parts"], ends, strict=True))
        elif span.kind in ("agent", "tool"):
            yield from (each.text for each in (content.received(span), content.returned(span)) if each)
        if span.failed:
            yield span.error_message


def _model_calls(task: TaskTree) -> list[Span]:
    """The task's own, if it made any, and otherwise its subagents'."""
    calls = [span for span in task.spans if span.kind == "model"]
    return [span for span in calls if span.agent == task.agent] or calls


def _main_text(brief: Any) -> str | None:
    """A decorated function's brief holds all its arguments. Their names tell the question, or else their length."""
    if not isinstance(brief, dict) or ("role" in brief and "content" in brief):
        return _text_of(brief)
    found: list[tuple[int, int, str]] = []
    for name, value in brief.items():
        words = [word.lower() for word in _WORD.findall(str(name))] or [""]
        if words[0] == "system" or words[-1] in _BACKGROUND_WORDS:
            continue
        is_named = words[-1] in _QUESTION_WORDS
        if text := _main_text(value) if is_named else _text_of(value):
            found.append((_QUESTION_WORDS.index(words[-1]) if is_named else len(_QUESTION_WORDS), -len(text), text))
    return min(found)[2] if found else None


def _text_of(value: Any) -> str | None:
    return value if isinstance(value, str) else _last_said(_as_messages(value), "user")


def _as_messages(value: Any) -> list[Message]:
    items = value if isinstance(value, list) else [value]
    return [content.as_message(item, "user") for item in items if isinstance(item, dict) and "role" in item]


def _last_said(messages: list[Message] | None, role: str) -> str | None:
    for message in reversed(messages or ()):
        parts = (part for part in message["parts"] if part.get("type") == "text")
        if message["role"] == role and (text := "".join(map(part_text, parts))):
            return text
    return None
