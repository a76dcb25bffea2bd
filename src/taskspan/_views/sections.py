"""The recorded content of a step as plain text, in titled sections."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from taskspan._reading.tree.content import Part, as_parts, as_text
from taskspan._reading.tree.inputs import numbered
from taskspan._views import units
from taskspan._views.parts import fields_without_type, read_part


class Section(NamedTuple):
    """A titled piece of a step's content. An alert says that something is missing."""

    title: str
    text: str
    is_alert: bool = False


def sections(content: dict[str, Any], *, whole: bool) -> Iterator[Section]:
    """Turn the result of `describe_content` into text. Without `whole`, tools are listed by name only."""
    for name in ("brief", "arguments", "result"):
        if name in content:
            yield Section(name, _value_text(content[name]))
    if "attributes" in content:
        lines = [f"{key}: {_value_text(value)}" for key, value in content["attributes"].items()]
        yield Section("attributes", "\n".join(lines) or "none")
    if content.get("system") is not None:
        yield Section("system", _parts_text(as_parts(content["system"])))
    if content.get("tools"):
        yield Section("tools", _tools_text(as_parts(content["tools"]), whole=whole))
    skipped = content.get("skipped_messages", 0)
    if skipped:
        yield Section(f"{units.counted(skipped, 'earlier message')}, as before", "")
    for first, last, message in numbered(content.get("messages") or [], skipped):
        number = f"{first}-{last}" if last > first else str(first)
        yield Section(f"{number}. {message['role']}", _parts_text(message["parts"]))
    for message in content.get("output") or ():
        yield Section("output", _parts_text(message["parts"]))
    # In the tree, a brief or a result shows its own cuts.
    if whole or "messages" in content:
        for gap in content.get("gaps", ()):
            yield Section(f"Incomplete: {gap}.", "", is_alert=True)


def _tools_text(tools: list[Part], *, whole: bool) -> str:
    if whole:
        return "\n".join(map(_value_text, tools))
    return ", ".join(str(tool.get("name") or _part_text(tool)) for tool in tools)


def _parts_text(parts: list[Part]) -> str:
    return "\n".join(map(_part_text, parts))


def _part_text(part: Part) -> str:
    """Format one part of a message. Anything but text starts with a tag in brackets, such as `[thinking]`."""
    shown = read_part(part)
    if shown.is_server_tool:
        return f"[{part['type']}] {_value_text(fields_without_type(part))}"
    match shown.kind:
        case "text":
            return _value_text(shown.value)
        case "thinking":
            return f"[thinking] {as_text(shown.value)}"
        case "call":
            return f"[calls {shown.name}] {_value_text(shown.value)}"
        case "result" | "error":
            return f"[tool {shown.kind}] {_value_text(shown.value)}"
        case "gap":
            sizes = ", ".join(f"{unit}: {part[unit]}" for unit in ("messages", "items", "bytes") if unit in part)
            return f"[{shown.name}; {sizes}]" if sizes else f"[{shown.name}]"
    return f"[{shown.name}] {_value_text(shown.value)}"


def _value_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
