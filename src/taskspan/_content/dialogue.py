"""Finds the question in a brief, and what a role last said in a list of messages. Writers and readers share these."""

import re
from typing import Any

# The last word of an argument's name, the likeliest first, so that `user_query` counts as `query`.
_QUESTION_WORDS = ("question", "query", "message", "prompt", "request", "input", "brief", "task", "text", "messages")
_BACKGROUND_WORDS = frozenset(("system", "context", "history", "id"))
# Splits "userQuery" and "user_query" alike into two words.
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")


def question_in(brief: Any) -> str | None:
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
            text = question_in(value)
        else:
            rank = len(_QUESTION_WORDS)
            text = _text_of(value)
        if text:
            candidates.append((rank, -len(text), text))
    if not candidates:
        return None
    _, _, best = min(candidates)
    return best


def last_said(messages: Any, role: str) -> str | None:
    """Return the text of the last message from `role` that has any, or `None` if there is no such message.

    `messages` is one message or a list of them, in the shape of the Messages API or of the GenAI conventions.
    """
    for message in reversed(_as_list(messages)):
        if not isinstance(message, dict) or message.get("role") != role:
            continue
        parts = _as_list(message.get("parts", message.get("content")))
        text = "".join(_part_text(part) for part in parts)
        if text:
            return text
    return None


def _text_of(value: Any) -> str | None:
    """Return a string as it is, and from a message or a list of messages what the user last said."""
    if isinstance(value, str):
        return value
    return last_said(value, "user")


def _part_text(part: Any) -> str:
    """Return the text of a text part or of a bare string. Other parts have none."""
    if isinstance(part, dict) and part.get("type") == "text":
        part = part.get("content", part.get("text"))
    return part if isinstance(part, str) else ""


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
