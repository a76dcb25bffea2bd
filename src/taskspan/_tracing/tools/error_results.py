"""Tells from a tool's result that the tool failed, where it neither raised nor was reported with `is_error`.

The default rule runs none of the application's code, and reads a bounded part of a result.
"""

import json
import re
from itertools import islice
from typing import Any

from taskspan._base.guard import is_interruption, warn_once
from taskspan._content.objects import Container, read
from taskspan._messages.request import field
from taskspan._tracing.settings import ToolFailed

_MOST_FIELDS = 64
_LONGEST_JSON = 65_536
_ERROR_FLAGS = ("isError", "is_error")
"""MCP's flag, under its name in the protocol and in version 2 of its Python package."""

# Matches "Error: no such order", "Error executing tool scan: timed out" and "{'error': 'no such order'}".
_STARTS_AS_ERROR = re.compile(
    r"""
    \s{0,8}
    (?: (?:Error|ERROR):
      | Error[ ]executing
      | Traceback[ ]\(most[ ]recent[ ]call[ ]last\)
      | \{'error':[ ]['"{][^'"}]                     # a dict that str() has written
    )
    """,
    re.VERBOSE,
)
_STARTS_AS_OBJECT = re.compile(r"\s{0,8}\{")
_HAS_ERROR_KEY = re.compile(r'"(?:error|isError|is_error)"')


def looks_like_error(result: object) -> bool:
    """Apply the default rule to what a tool returned, or to the content of a `tool_result` block."""
    contents = read(result)
    if type(contents) is str:
        return _is_error_text(contents)
    if type(contents) is not Container:
        return False
    if contents.is_mapping:
        return _has_error_field(_fields(contents))
    first_item = read(next(contents.forwards(), None))
    if type(first_item) is not Container or not first_item.is_mapping:
        return False
    block = _fields(first_item)
    text = read(block.get("text"))
    return read(block.get("type")) == "text" and type(text) is str and _is_error_text(text)


def _is_error_text(text: str) -> bool:
    """Whether a text starts as an error message does, or is a JSON object with an error field."""
    if _STARTS_AS_ERROR.match(text):
        return True
    # An object reaches the model as JSON. Few have one of these keys, so few are parsed.
    if len(text) > _LONGEST_JSON or not _STARTS_AS_OBJECT.match(text) or not _HAS_ERROR_KEY.search(text):
        return False
    try:
        return _has_error_field(json.loads(text))
    except (ValueError, RecursionError):
        return False


def _fields(mapping: Container) -> dict[str, Any]:
    """Return the first fields of a mapping or an object, with the values as the application has them."""
    items = list(islice(mapping.forwards(), _MOST_FIELDS))
    return {key: value for key, value in items if type(key) is str}


def _has_error_field(fields: dict[str, Any]) -> bool:
    """Whether MCP's error flag is set, or the field `error` holds something."""
    if any(fields.get(name) is True for name in _ERROR_FLAGS):
        return True
    value = fields.get("error")
    # A float is a measurement's error, or the NaN of an empty cell in a table.
    if issubclass(type(value), float):
        return False
    error = read(value)
    if type(error) is Container:
        return error.length > 0
    return bool(error)


def as_text_if_text(content: Any) -> Any:
    """Join the content of a `tool_result` block if it is all text, so that `tool_failed` gets it in one form."""
    if type(content) is list and content and all(field(block, "type") == "text" for block in content):
        return "\n".join(str(block.get("text")) for block in content)
    return content


def ask_application(tool_failed: ToolFailed, name: str, result: object) -> bool | None:
    """Return the verdict of the `tool_failed` setting. If that raises, the default rule decides."""
    try:
        verdict = tool_failed(name, result)
        return None if verdict is None else bool(verdict)
    except Exception as error:
        if is_interruption(error):
            raise
        # The error's message may quote the result, so only its class is logged.
        kind = type(error).__name__
        warn_once(("tool_failed", kind), "The tool_failed function raised %s, so the default rule was used.", kind)
        return None
