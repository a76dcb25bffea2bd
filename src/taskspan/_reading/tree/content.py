"""The content recorded on a span, as plain data, and the gaps in it."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._content import marks
from taskspan._content.plain import plain
from taskspan._reading.tree.span import Span

Message = dict[str, Any]
Part = dict[str, Any]

MISSING_PART = "taskspan.missing"
"""The type of a part, with `messages`, in place of messages that no span of the trace holds."""

NOT_RECORDED = "not recorded"

_RECEIVED = {"agent": sc.TASKSPAN_AGENT_BRIEF, "tool": sc.GEN_AI_TOOL_CALL_ARGUMENTS}
_RETURNED = {"agent": sc.TASKSPAN_AGENT_RESULT, "tool": sc.GEN_AI_TOOL_CALL_RESULT}
_NUMBERED = {sc.GEN_AI_INPUT_MESSAGES: "gen_ai.prompt", sc.GEN_AI_OUTPUT_MESSAGES: "gen_ai.completion"}
_STARTS_AS_JSON = re.compile(r'\s*(\[\s*[\[{"]|\{\s*")')
# An image or a document, the pages that a web search found, or base64 inside a text.
_BINARY = re.compile(r'"modality": "|"encrypted_content": "|, \d+ bytes>')
_PART_SYNTAX = ("type", "id", "is_error", "mime_type", "modality", "citations")


class Content(Struct):
    value: Any
    broken: bool = False
    """Something other than taskspan cut it, such as a back end's limit. `value` is then the text that is left."""

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def gap(self) -> str | None:
        return "cut" if self.broken else gap_in(self.value)


def recorded(span: Span, key: str) -> Content | None:
    if (raw := span.attributes.get(key)) is None:
        return None
    truncated = span.attributes.get("anthropic.content.truncated") in (True, "true")
    if not isinstance(raw, str):
        return Content(plain(raw), truncated)
    try:
        return Content(plain(json.loads(raw)), truncated)
    except (ValueError, RecursionError):
        # Our values are always JSON. Another library's may be prose.
        return Content(
            raw, truncated or (span.task_id is not None and raw[:1] == '"') or bool(_STARTS_AS_JSON.match(raw))
        )


def is_recorded(span: Span) -> bool:
    """Whether the span has any content."""
    if span.kind == "model":
        return any(messages(span, key) is not None for key in _NUMBERED)
    return span.kind in _RECEIVED and bool(received(span) or returned(span))


def received(span: Span) -> Content | None:
    """An agent's brief or a tool's arguments."""
    return recorded(span, _RECEIVED[span.kind]) or recorded(span, sc.GEN_AI_INPUT_MESSAGES)


def returned(span: Span) -> Content | None:
    """An agent's or a tool's result."""
    keys = (_RETURNED[span.kind], sc.GEN_AI_OUTPUT_MESSAGES, "anthropic.tool_result.content")
    return next(filter(None, (recorded(span, key) for key in keys)), None)


def messages(span: Span, key: str) -> list[Message] | None:
    """Always with a `role` and a list of `parts`, whatever shape the library wrote."""
    content = recorded(span, key) or recorded(span, _NUMBERED[key]) or _numbered(span, _NUMBERED[key])
    if content is None:
        return None
    role = "assistant" if key == sc.GEN_AI_OUTPUT_MESSAGES else "user"
    found = [as_message(item, role) for item in (content.value if isinstance(content.value, list) else [content.value])]
    if content.broken:
        found = found or [{"role": role, "parts": []}]
        found[-1]["parts"].append({"type": marks.CUT_PART})
    return found


def _numbered(span: Span, prefix: str) -> Content | None:
    """Older libraries write `gen_ai.prompt.0.content` and so on."""
    found: list[Message] = []
    while f"{(key := f'{prefix}.{len(found)}')}.role" in span.attributes or f"{key}.content" in span.attributes:
        found.append({"role": span.text(f"{key}.role"), "content": span.text(f"{key}.content") or ""})
    return Content(found) if found else None


def as_message(item: Any, role: str) -> Message:
    if not isinstance(item, dict):
        return {"role": role, "parts": as_parts(item)}
    rest = {key: value for key, value in item.items() if key != "content"}
    return {**rest, "role": str(item.get("role") or role), "parts": as_parts(item.get("parts", item.get("content")))}


def as_parts(value: Any) -> list[Part]:
    items = [] if value is None else value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"type": "text", "content": item} for item in items]


def part_text(part: Part) -> str:
    """What a part says, without the fields that only give its form."""
    if part.get("type") in (marks.CUT_PART, MISSING_PART):
        return ""
    return "\n".join(as_text(value) for key, value in part.items() if key not in _PART_SYNTAX and value is not None)


def as_text(value: Any) -> str:
    """For reading and searching: strings as they are, without JSON's escapes."""
    return "\n".join(_lines(value, "", 0))


def _lines(value: Any, key: str, unwrapped: int) -> Iterator[str]:
    if isinstance(value, str) and unwrapped < 3 and _STARTS_AS_JSON.match(value):
        # A tool's result usually reaches the model as JSON inside a string.
        with suppress(ValueError, RecursionError):
            value, unwrapped = plain(json.loads(value)), unwrapped + 1
    if isinstance(value, dict) and value.keys() == {"type", "content"} and value["type"] == "text":
        yield from _lines(value["content"], key, unwrapped)
    elif isinstance(value, dict | list) and value:
        if key:
            yield key.rstrip()
        for name, item in value.items() if isinstance(value, dict) else ((None, item) for item in value):
            yield from _lines(item, "" if name is None else f"{name}: ", unwrapped)
    else:
        yield key + (value if isinstance(value, str) else json.dumps(value))


def gap_in(value: Any) -> str | None:
    """`withheld`, `missing`, `cut` or `partly binary`, if `value` holds the mark of one."""
    text = json.dumps(value)
    if marks.WITHHELD in text:
        return "withheld"
    if f'"{MISSING_PART}"' in text:
        return "missing"
    if f'"{marks.CUT_PART}"' in text or marks.CUT.search(text):
        return "cut"
    return "partly binary" if _BINARY.search(text) else None
