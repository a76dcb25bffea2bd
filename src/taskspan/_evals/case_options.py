"""The `live_tools` and `ignore` that a generated test needs, worked out from its tape."""

import json
import re
from collections.abc import Iterator
from typing import Any

from taskspan._messages.request import blocks
from taskspan._replay.tape import entries

_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_CHANGING_TEXT = (
    # A UUID comes first, so that no other pattern takes a part of it.
    r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    r"\b[0-9a-f]{32}\b",
    # 2026-03-09, 3/9/2026, March 9, 2026 and 9 March 2026
    r"\d{4}-\d\d-\d\d",
    r"\d\d?/\d\d?/\d{4}",
    rf"{_MONTH} +\d\d?, \d{{4}}",
    rf"\d\d? {_MONTH} \d{{4}}",
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    # 14:05, 14:05:09.123 and 2:05 PM
    r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: [AP]M)?",
)
"""Patterns for what code puts in a prompt anew on each run. They go into the test, so each is kept short."""


def tools_with_subagents(lines: list[entries.Entry]) -> list[str]:
    """Name the tools inside which a subagent ran, and the tools that called those. Playing one would skip it."""
    leading = {(line.parent, line.within) for line in lines if isinstance(line, entries.AgentLine) and line.within}
    nested = [line for line in lines if isinstance(line, entries.ToolLine) and line.within]
    while True:
        callers = {(call.agent, str(call.within)) for call in nested if (call.agent, call.name) in leading}
        if callers <= leading:
            return sorted({name for _, name in leading})
        leading |= callers


def patterns_to_ignore(lines: list[entries.Entry]) -> list[str]:
    """Return a pattern for each kind of date, time or id that the application's own code put in a prompt.

    What the task's brief or a tool gave is the same in a replay, so it needs no pattern.
    """
    parts = {line.id: line.value for line in lines if isinstance(line, entries.PartLine)}
    requests = [line for line in lines if isinstance(line, entries.RequestLine)]
    system_prompts = {request.parts["system"] for request in requests if "system" in request.parts}
    messages = {number for request in requests for number in request.messages}
    system_text = json.dumps([parts[number] for number in system_prompts], ensure_ascii=False)
    user_text = "\n".join(text for number in messages for text in _user_texts(parts[number]))
    replayed_text = json.dumps(list(_replayed_values(lines)), ensure_ascii=False)

    patterns = []
    for pattern in _CHANGING_TEXT:
        is_in_user_text = any(value not in replayed_text for value in set(re.findall(pattern, user_text)))
        if is_in_user_text or re.search(pattern, system_text):
            patterns.append(pattern)
    return patterns


def _user_texts(message: Any) -> Iterator[str]:
    """Yield the text of a user's message, without its tool results."""
    if not isinstance(message, dict) or message.get("role") == "assistant":
        return
    if isinstance(message.get("content"), str):
        yield message["content"]
        return
    for block in blocks(message):
        if block.get("type") == "text":
            yield str(block.get("text"))


def _replayed_values(lines: list[entries.Entry]) -> Iterator[Any]:
    """Yield the values that a test takes from the tape, and that its code may then put in a message."""
    for line in lines:
        if isinstance(line, entries.AgentLine) and line.parent is None:
            yield line.brief
        elif isinstance(line, entries.ToolLine):
            yield [line.arguments, line.result, line.items]
