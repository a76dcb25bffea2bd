"""Why a step failed, in a line."""

import json
from contextlib import suppress
from typing import Any

from taskspan._reading.tree import content
from taskspan._reading.tree.span import Span

_LONGEST = 300
_TRACEBACK = "Traceback (most recent call last)"


def failure_reason(span: Span) -> str:
    """Return the exception's message or else, for a tool, what its result says. With content off there is neither."""
    if span.error_message or not span.failed or span.kind != "tool":
        return span.error_message
    result = content.returned(span)
    if result is None:
        return ""
    text = content.as_text(_telling_part(result.value)).strip()
    if text.startswith(_TRACEBACK):
        text = text.splitlines()[-1]
    return _shortened(" ".join(text.split()))


def headline(error: str) -> str:
    """Return the line that says most about an error: the last of a traceback, and otherwise the first."""
    lines = error.strip().splitlines() or [""]
    return _shortened(lines[-1] if _TRACEBACK in error else lines[0])


def _shortened(line: str) -> str:
    if len(line) > _LONGEST:
        return line[:_LONGEST] + "…"
    return line


def _telling_part(result: Any) -> Any:
    """Return an object's `error`, the text of its content blocks, or else the whole result."""
    if isinstance(result, str) and result.startswith("{"):
        with suppress(ValueError, RecursionError):
            result = json.loads(result)
    if isinstance(result, dict):
        error = result.get("error")
        # A flag such as `"error": true` leaves the reason to the other fields.
        if error and isinstance(error, str | dict | list):
            return error
        result = result.get("content") or result
    if isinstance(result, list):
        blocks = [block for block in result if isinstance(block, dict) and block.get("type") == "text"]
        if blocks:
            return [block.get("text") or block.get("content") for block in blocks]
    return result
