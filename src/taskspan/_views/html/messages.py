"""Recorded content arranged for a page: a value as fields, and a message as blocks of fields."""

from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from taskspan._reading.analysis.fact_trace import place_in_output
from taskspan._reading.tree import content, json_text
from taskspan._views.parts import read_part

_ONE_LINE = 100
_MAX_FIELDS = 30


class Field(NamedTuple):
    """A value to show, under a name if it has one."""

    name: str
    text: str
    is_json: bool = False


class Block(NamedTuple):
    """One part of a message. `kind` is that of a `ShownPart`, or `definition` for a tool that the model is offered."""

    kind: str
    name: str
    """The tool, the cause of a gap, or the type of an unknown part."""
    fields: tuple[Field, ...]
    call_id: str = ""
    place: str = ""
    """What `taskspan find` calls the block when it is in a model's output."""


class Message(NamedTuple):
    """A message to show. `role` is the recorded one, but a user's message of only tool results has `tool`."""

    number: int
    """Equal messages of a task have the same number, by which a later turn refers to them."""
    role: str
    blocks: tuple[Block, ...]
    is_cut: bool


def fields_of(value: Any) -> tuple[Field, ...]:
    """Split a value into fields.

    An object's keys become fields, so that a text inside it is read and searched without JSON's escapes.
    """
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        # A tool's result usually reaches the model as JSON inside a string.
        with suppress(ValueError, RecursionError):
            return _split(json_text.parse(value))
    if isinstance(value, list) and value and all(map(_is_text_part, value)):
        return tuple(field for part in value for field in fields_of(part["content"]))
    return _split(value)


def _split(value: Any) -> tuple[Field, ...]:
    """Make a field of each key of a small object, and one unnamed field of any other value."""
    if isinstance(value, dict) and 0 < len(value) <= _MAX_FIELDS:
        return tuple(_field(str(name), item) for name, item in value.items())
    return (_field("", value),)


def _is_text_part(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"type", "content"} and value["type"] == "text"


def _field(name: str, value: Any) -> Field:
    """Show a string as it is, and anything else as JSON, which is indented if it is too long for a line."""
    if isinstance(value, str) and not isinstance(value, json_text.Number):
        return Field(name, value)
    text = json_text.dump(value)
    if len(text) > _ONE_LINE:
        text = json_text.dump(value, indent="  ")
    return Field(name, text, is_json=True)


def _join_cited_text(parts: list[content.Part]) -> list[content.Part]:
    """Citations split one sentence into several text parts, which this puts together again."""
    if not any(part.get("citations") for part in parts if part.get("type") == "text"):
        return parts
    joined: list[content.Part] = []
    for is_text, group in groupby(parts, lambda part: part.get("type") == "text"):
        if is_text:
            text = "".join(map(content.part_text, group))
            joined.append({"type": "text", "content": text})
        else:
            joined.extend(group)
    return joined


class Messages:
    """Converts and numbers the messages of one task. Each is converted once, however many turns sent it."""

    def __init__(self) -> None:
        self._distinct: dict[tuple[str, tuple[Block, ...]], Message] = {}
        self._converted: dict[int, tuple[object, Message]] = {}
        """By the `id` of the recorded value. That value is kept too, so that no other takes its id."""
        self._tool_names: dict[str, str] = {}

    def message(self, recorded: content.Message) -> Message:
        if id(recorded) not in self._converted:
            parts = recorded["parts"]
            role = recorded["role"]
            is_results = parts and all(part.get("type") == "tool_call_response" for part in parts)
            if is_results and role != "assistant":
                role = "tool"
            blocks = tuple(map(self._block, _join_cited_text(parts)))
            self._add(recorded, role, blocks, content.gap_in(parts))
        return self._known(recorded)

    def system(self, recorded: content.Content) -> Message:
        if id(recorded) not in self._converted:
            blocks = tuple(map(self._block, content.as_parts(recorded.value)))
            self._add(recorded, "system", blocks, recorded.gap)
        return self._known(recorded)

    def tools(self, recorded: content.Content) -> Message:
        """Return the definitions of tools as one message, with a block for each tool."""
        if id(recorded) not in self._converted:
            blocks = tuple(map(_definition, content.as_parts(recorded.value)))
            self._add(recorded, "tools", blocks, recorded.gap)
        return self._known(recorded)

    def _add(self, recorded: object, role: str, blocks: tuple[Block, ...], gap: str | None) -> None:
        """Remember what `recorded` converts to. If an equal message is known, that one and its number are reused."""
        new = Message(len(self._distinct), role, blocks, is_cut=gap == "cut")
        self._converted[id(recorded)] = recorded, self._distinct.setdefault((role, blocks), new)

    def _known(self, recorded: object) -> Message:
        _, message = self._converted[id(recorded)]
        return message

    def _block(self, part: content.Part) -> Block:
        """Convert a part. A call's tool name is remembered, because its result carries only the call's id."""
        shown = read_part(part)
        name = shown.name
        fields: tuple[Field, ...]
        match shown.kind:
            case "text" | "thinking":
                fields = (_field("", shown.value),)
            case "call":
                self._tool_names[shown.call_id] = name
                fields = fields_of(shown.value)
            case "result" | "error":
                name = self._tool_names.get(shown.call_id, "tool")
                fields = fields_of(shown.value)
            case _:
                fields = fields_of(shown.value) if shown.value else ()
        return Block(shown.kind, name, fields, shown.call_id, place_in_output(part))


def _definition(tool: content.Part) -> Block:
    details = {key: value for key, value in tool.items() if key != "name" and (key, value) != ("type", "function")}
    name = str(tool.get("name") or tool.get("type"))
    return Block("definition", name, fields_of(details) if details else ())
