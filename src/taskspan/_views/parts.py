"""What a part of a recorded message holds. The terminal and the page each put it in their own words."""

from typing import Any, Literal, NamedTuple

from taskspan._content import marks
from taskspan._reading.tree.content import MISSING_PART, Part, part_text


class ShownPart(NamedTuple):
    """A part of a message, reduced to what a view needs. A gap stands for content that the trace lacks."""

    kind: Literal["text", "thinking", "call", "result", "error", "gap", "other"]
    value: Any
    """The text, a call's arguments or a tool's result. A gap or an unknown part has its `fields_without_type`."""
    name: str = ""
    """The tool that is called, the cause of a gap, or the type of an unknown part."""
    call_id: str = ""
    is_server_tool: bool = False


def read_part(part: Part) -> ShownPart:
    """Classify a part that is in the format of OpenTelemetry's GenAI conventions."""
    match part:
        case {"type": "text"}:
            return ShownPart("text", part.get("content", part.get("text", "")))
        case {"type": "reasoning"}:
            return ShownPart("thinking", part.get("content") or part_text(part))
        case {"type": "tool_call"}:
            return _call(part, part.get("arguments"))
        case {"type": "tool_call_response"}:
            return _result(part, part.get("response", part.get("result")))
        case {"type": "server_tool_call", "server_tool_call": {"arguments": arguments}}:
            return _call(part, arguments)._replace(is_server_tool=True)
        case {"type": "server_tool_call_response", "server_tool_call_response": {"content": response}}:
            return _result(part, response)._replace(is_server_tool=True)
    part_type = part.get("type", "part")
    fields = fields_without_type(part)
    if part_type == marks.CUT_PART:
        return ShownPart("gap", fields, "cut")
    if part_type == MISSING_PART:
        return ShownPart("gap", fields, "missing from the trace")
    return ShownPart("other", fields, str(part_type))


def fields_without_type(part: Part) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "type"}


def _call(part: Part, arguments: Any) -> ShownPart:
    return ShownPart("call", arguments, name=str(part.get("name")), call_id=str(part.get("id")))


def _result(part: Part, response: Any) -> ShownPart:
    return ShownPart("error" if part.get("is_error") else "result", response, call_id=str(part.get("id")))
