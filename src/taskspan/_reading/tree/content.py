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
from taskspan._reading.tree import json_text
from taskspan._reading.tree.span import Span, is_true

Message = dict[str, Any]
Part = dict[str, Any]

MISSING_PART = "taskspan.missing"
"""The type of a part, with `messages`, in place of messages that no span of the trace holds."""

NOT_RECORDED = "not recorded"

_RECEIVED = {"agent": sc.TASKSPAN_AGENT_BRIEF, "tool": sc.GEN_AI_TOOL_CALL_ARGUMENTS}
_RETURNED = {"agent": sc.TASKSPAN_AGENT_RESULT, "tool": sc.GEN_AI_TOOL_CALL_RESULT}
_NUMBERED = {sc.GEN_AI_INPUT_MESSAGES: "gen_ai.prompt", sc.GEN_AI_OUTPUT_MESSAGES: "gen_ai.completion"}
# Matches the start of `[{"a": 1}]` or `{"a": 1}`, but not of prose such as `[sic]`.
_STARTS_AS_JSON = re.compile(
    r"""
    \s*
    ( \[ \s* [\[{"]  # a list of lists, objects or strings
    | \{ \s* "       # an object
    )
    """,
    re.VERBOSE,
)
# An image or a document, the pages that a web search found, or base64 inside a text.
_BINARY = re.compile(r'"modality": "|"encrypted_content": "|, \d+ bytes>')
_PART_SYNTAX = ("type", "id", "is_error", "mime_type", "modality", "citations")


class Content(Struct):
    """One recorded value, such as a brief, a tool's result or a list of messages."""

    value: Any
    broken: bool = False
    """Something other than taskspan cut it, such as a back end's limit. `value` is then the text that is left."""

    @property
    def text(self) -> str:
        return as_text(self.value)

    @property
    def gap(self) -> str | None:
        """How the value falls short of the original, in the words of `gap_in`, or `None` if it is whole."""
        return "cut" if self.broken else gap_in(self.value)


def recorded(span: Span, key: str) -> Content | None:
    """Return the content in an attribute, decoded if it is JSON, or `None` if the span lacks the attribute."""
    raw = span.attributes.get(key)
    if raw is None:
        return None
    truncated = is_true(span.attributes.get("anthropic.content.truncated"))
    if not isinstance(raw, str):
        return Content(plain(raw), truncated)
    try:
        return Content(plain(json.loads(raw)), truncated)
    except (ValueError, RecursionError):
        # Our values are always JSON. Another library's may be prose.
        is_our_string = span.task_id is not None and raw.startswith('"')
        is_cut_json = is_our_string or bool(_STARTS_AS_JSON.match(raw))
        return Content(raw, broken=truncated or is_cut_json)


def is_recorded(span: Span) -> bool:
    """Whether the span has any content."""
    if span.kind == "model":
        return any(messages(span, key) is not None for key in _NUMBERED)
    return span.kind in _RECEIVED and bool(received(span) or returned(span))


def received(span: Span) -> Content | None:
    """An agent's brief or a tool's arguments."""
    own = recorded(span, _RECEIVED[span.kind])
    if own or _is_our_agent(span):
        return own
    return recorded(span, sc.GEN_AI_INPUT_MESSAGES)


def returned(span: Span) -> Content | None:
    """An agent's or a tool's result."""
    if _is_our_agent(span):
        return recorded(span, sc.TASKSPAN_AGENT_RESULT)
    for key in (_RETURNED[span.kind], sc.GEN_AI_OUTPUT_MESSAGES, "anthropic.tool_result.content"):
        result = recorded(span, key)
        if result:
            return result
    return None


def _is_our_agent(span: Span) -> bool:
    """The standard messages on our agent's span are for back ends. They may be there without a brief or a result."""
    return span.kind == "agent" and sc.TASKSPAN_AGENT_DEPTH in span.attributes


def messages(span: Span, key: str) -> list[Message] | None:
    """Return a model call's input or output messages, or `None` if they are not recorded.

    Each message has a `role` and a list of `parts`, whatever shape the library wrote.
    """
    content = recorded(span, key) or recorded(span, _NUMBERED[key]) or _numbered(span, _NUMBERED[key])
    if content is None:
        return None
    role = "assistant" if key == sc.GEN_AI_OUTPUT_MESSAGES else "user"
    items = content.value if isinstance(content.value, list) else [content.value]
    normalized = [as_message(item, role) for item in items]
    if content.broken:
        if not normalized:
            normalized.append({"role": role, "parts": []})
        normalized[-1]["parts"].append({"type": marks.CUT_PART})
    return normalized


def _numbered(span: Span, prefix: str) -> Content | None:
    """Collect the messages that older libraries write as `gen_ai.prompt.0.content` and so on."""
    collected: list[Message] = []
    while True:
        key = f"{prefix}.{len(collected)}"
        if f"{key}.role" not in span.attributes and f"{key}.content" not in span.attributes:
            break
        collected.append({"role": span.text(f"{key}.role"), "content": span.text(f"{key}.content") or ""})
    return Content(collected) if collected else None


def as_message(item: Any, role: str) -> Message:
    """Return `item` as a message with a `role` and `parts`. `role` serves if the item names none."""
    if not isinstance(item, dict):
        return {"role": role, "parts": as_parts(item)}
    message = {key: value for key, value in item.items() if key != "content"}
    message["role"] = str(item.get("role") or role)
    message["parts"] = as_parts(item.get("parts", item.get("content")))
    return message


def as_parts(value: Any) -> list[Part]:
    """Return a message's content as a list of parts. Whatever is not a part already becomes a text part."""
    if value is None:
        return []
    items = value if isinstance(value, list) else [value]
    return [item if isinstance(item, dict) else {"type": "text", "content": item} for item in items]


def part_text(part: Part) -> str:
    """What a part says, without the fields that only give its form."""
    if part.get("type") in (marks.CUT_PART, MISSING_PART):
        return ""
    return "\n".join(as_text(value) for key, value in part.items() if key not in _PART_SYNTAX and value is not None)


def joined_text(parts: list[Part]) -> str:
    """Return the parts as one text to search. No line break follows a text part, as citations split a sentence."""
    pieces = []
    for part in parts:
        pieces.append(part_text(part))
        if part.get("type") != "text":
            pieces.append("\n")
    return "".join(pieces)


def as_text(value: Any) -> str:
    """Return a value as lines for reading and searching, with its strings as they are, without JSON's escapes."""
    return "\n".join(_lines(value, "", 0))


def _lines(value: Any, key: str, unwrapped: int) -> Iterator[str]:
    """Yield the lines of `value`, the first starting with `key`. `unwrapped` counts the JSON strings around it."""
    if isinstance(value, str) and unwrapped < 3 and _STARTS_AS_JSON.match(value):
        # A tool's result usually reaches the model as JSON inside a string. If that is broken or too deep, the list
        # fails before any line is yielded, and the string stays as it is.
        with suppress(ValueError, RecursionError):
            yield from list(_lines(json_text.parse(value), key, unwrapped + 1))
            return
    if isinstance(value, dict) and value.keys() == {"type", "content"} and value["type"] == "text":
        yield from _lines(value["content"], key, unwrapped)
    elif isinstance(value, dict | list) and value:
        if key:
            yield key.rstrip()
        if isinstance(value, dict):
            for name, item in value.items():
                yield from _lines(item, "" if name is None else f"{name}: ", unwrapped)
        else:
            for item in value:
                yield from _lines(item, "", unwrapped)
    else:
        text = value if isinstance(value, str) else json.dumps(value)
        yield key + text


def gap_in(value: Any) -> str | None:
    """`withheld`, `missing`, `cut` or `partly binary`, if `value` holds the mark of one."""
    text = json.dumps(value)
    if marks.WITHHELD in text:
        return "withheld"
    if f'"{MISSING_PART}"' in text:
        return "missing"
    if f'"{marks.CUT_PART}"' in text or marks.CUT.search(text):
        return "cut"
    if _BINARY.search(text):
        return "partly binary"
    return None
