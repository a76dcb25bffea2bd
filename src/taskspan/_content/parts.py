"""The Messages API's blocks, messages and tools in the shapes of the GenAI conventions.

*Structure* is what those shapes are made of: types, roles, ids, tool names and the keys around them. Everything else
is *content*. Only content passes through the `ContentFilter`, so no filter can spoil a shape. Nothing is changed in
place. The input is what `snapshot` made, so a list may hold a mark in place of some of its items.
"""

import re
from collections.abc import Mapping
from typing import Any, Protocol

from taskspan._content.marks import CUT_PART
from taskspan._content.snapshot import items_in

Part = dict[str, Any]

_is_name = re.compile(r"[\w./+-]{1,128}", re.ASCII).fullmatch
# The values of these keys are structure, if they look like names.
_NAME_KEYS = frozenset({"type", "tool_use_id", "tool_id", "media_type"})
_STRUCTURE_KEYS = _NAME_KEYS | {"id", "name", "content", "text", "source", "data", "citations", "is_error", "caller"}
# These hold the application's own data, in which a key such as `type` is no structure.
_DATA_KEYS = frozenset({"input", "input_examples"})
_NOT_CONTENT = frozenset({"cache_control", "parsed_output"})
_PART_TYPES = frozenset(
    {"text", "reasoning", "blob", "file", "uri"}
    | {"tool_call", "tool_call_response", "server_tool_call", "server_tool_call_response"}
)
_TOOL_USE_KEYS = frozenset({"type", "id", "name", "input"})
_TOOL_RESULT_KEYS = frozenset({"type", "tool_use_id", "content", "is_error"})
_MAX_DEPTH = 32


class ContentFilter(Protocol):
    """What `Parts` needs in order to mask content. `DataFilter` implements it."""

    def kind_of(self, key: str) -> str:
        """What `key` says that its value is, such as a secret. For most keys it is an empty string."""

    def text(self, text: str) -> str: ...

    def data(self, value: Any, key: str = "") -> Any:
        """Any JSON value, which stood under `key`."""

    def schema(self, schema: Any) -> Any: ...


def decoded_size(base64: str) -> int:
    """Return how many bytes `base64` stands for, without decoding it."""
    return len(base64) * 3 // 4 - base64[-2:].count("=")


def is_opaque(holder: Mapping[str, Any], key: Any) -> bool:
    """Whether `key` of this block holds bytes that only the API can read."""
    kind = holder.get("type")
    if not isinstance(kind, str) or not isinstance(holder[key], str):
        return False
    if key == "data":
        # MCP's image and audio blocks hold their bytes directly.
        return kind in ("base64", "redacted_thinking") or (kind in ("image", "audio") and "mimeType" in holder)
    return str(key).startswith("encrypted_") or (key == "signature" and kind in ("thinking", "compaction"))


def size_of(base64: str) -> str:
    return f"<{decoded_size(base64)} bytes>"


def unique(key: str, taken: Mapping[str, Any]) -> str:
    """`key`, numbered if another key was masked or cut to the same text."""
    if key in taken:
        return f"{key} #{len(taken) + 1}"
    return key


class Parts:
    """Converts messages, blocks and tools to the conventions' shapes, and passes their content through a filter."""

    def __init__(self, content: ContentFilter) -> None:
        self._content = content

    def messages(self, messages: Any) -> list[Part]:
        return [self._message(message) for message in _as_list(messages)]

    def output(self, content: Any, finish_reason: str | None, last: "Parts | None" = None) -> list[Part]:
        """Convert a reply to a list of one message. If `last` is given, it converts the reply's last block."""
        blocks = _as_list(content)
        if last:
            parts = self.parts(blocks[:-1])
            parts += last.parts(blocks[-1:])
        else:
            parts = self.parts(blocks)
        return [{"role": "assistant", "parts": parts, "finish_reason": self._name(finish_reason or "error")}]

    def parts(self, content: Any, depth: int = 0) -> list[Part]:
        return [self._part(block, depth) for block in _as_list(content)]

    def tools(self, tools: Any) -> list[Part]:
        return [self._tool(tool) for tool in _as_list(tools)]

    def _message(self, message: Any) -> Part:
        """Convert one message, or the mark that stands for several that were cut."""
        if not isinstance(message, dict):
            if count := items_in(message):
                return {"role": "user", "parts": [{"type": CUT_PART, "messages": count}]}
            return {"role": "unknown", "parts": self.parts(message)}
        return {"role": self._name(message.get("role")), "parts": self.parts(message.get("content"))}

    def _tool(self, tool: Any) -> Part:
        """Convert one tool definition. The API's own tools keep their type, and the application's become `function`."""
        if count := items_in(tool):
            return {"type": CUT_PART, "items": count, "name": CUT_PART}
        if not isinstance(tool, dict):
            tool = {"value": tool}
        kind = tool.get("type") or "custom"
        name = self._name(tool.get("name") or tool.get("mcp_server_name") or kind)
        definition_type = "function" if kind == "custom" else self._name(kind)
        definition: Part = {"type": definition_type, "name": name}
        if tool.get("description") is not None:
            definition["description"] = self._content.text(str(tool["description"]))
        if tool.get("input_schema") is not None:
            definition["parameters"] = self._content.schema(tool["input_schema"])
        return self._with_rest(definition, tool, "input_schema")

    def _part(self, block: Any, depth: int) -> Part:
        """Convert one content block. `depth` counts the tool results that the block is nested in."""
        content = self._content
        if not isinstance(block, dict):
            if count := items_in(block):
                return {"type": CUT_PART, "items": count}
            if isinstance(block, str):
                return {"type": "text", "content": content.text(block)}
            return {"type": "unknown", "content": content.data(block)}
        match block.get("type"):
            case "text" if isinstance(text := block.get("text"), str):
                part: Part = {"type": "text", "content": content.text(text)}
                if len(block) == 2:
                    return part
                return self._with_rest(part, block, "text")
            case "tool_use":
                part = self._call("tool_call", block)
                part["arguments"] = content.data(block.get("input", {}))
                if block.keys() <= _TOOL_USE_KEYS:
                    return part
                return self._with_rest(part, block, "input")
            case "tool_result" if depth < _MAX_DEPTH:
                result = block.get("content")
                part = self._response("tool_call_response", block)
                if isinstance(result, list):
                    part["response"] = self.parts(result, depth + 1)
                else:
                    part["response"] = "" if result is None else content.data(result)
                if block.keys() <= _TOOL_RESULT_KEYS:
                    return part
                return self._with_rest(part, block, "tool_use_id", "content")
            case "thinking" if isinstance(thinking := block.get("thinking"), str):
                return self._with_rest({"type": "reasoning", "content": content.text(thinking)}, block, "thinking")
            case "redacted_thinking" if isinstance(data := block.get("data"), str):
                return {"type": "redacted_thinking", "bytes": decoded_size(data)}
            case "server_tool_use" | "mcp_tool_use":
                call = self._call("server_tool_call", block)
                call["server_tool_call"] = {"type": call["name"], "arguments": content.data(block.get("input", {}))}
                return self._with_rest(call, block, "input")
            case str(kind) if kind.endswith("_tool_result"):
                part = self._response("server_tool_call_response", block)
                part["server_tool_call_response"] = self._with_rest({}, block, "tool_use_id", "is_error")
                return part
            case "image" | "document" as kind if media := self._media(kind, block.get("source")):
                return self._with_rest(media, block, "source")
        kind = self._name(block.get("type"))
        # A malformed or future block must not pass for the part of the same name.
        if kind in _PART_TYPES:
            kind = "unknown"
        return self._with_rest({"type": kind}, block)

    def _call(self, kind: str, block: Part) -> Part:
        return {"type": kind, "id": self._name(block.get("id")), "name": self._name(block.get("name"))}

    def _response(self, kind: str, block: Part) -> Part:
        part: Part = {"type": kind, "id": self._name(block.get("tool_use_id"))}
        if block.get("is_error") is not None:
            part["is_error"] = bool(block["is_error"])
        return part

    def _media(self, modality: str, source: Any) -> Part | None:
        """Convert a picture or a file. A document given as text gives `None`: the model read it, so it is kept."""
        match source:
            case {"type": "base64", "data": data}:
                mime_type = self._name(source.get("media_type"))
                size = decoded_size(data) if isinstance(data, str) else None
                return {"type": "blob", "modality": modality, "mime_type": mime_type, "content": "", "bytes": size}
            case {"type": "url", "url": str(url)}:
                return {"type": "uri", "modality": modality, "uri": self._content.text(url)}
            case {"type": "file", "file_id": file_id}:
                return {"type": "file", "modality": modality, "file_id": self._name(file_id)}
        return None

    def _with_rest(self, part: Part, block: Part, *used: str, depth: int = 0) -> Part:
        """Add to `part` the fields of `block` that have no place in it yet, so that what the API adds later is kept.

        `used` names the fields that `part` already holds under another name.
        """
        for key, value in block.items():
            if key in used or key in part or key in _NOT_CONTENT:
                continue
            if value is None or (key == "citations" and not value):
                continue
            name = key if key in _STRUCTURE_KEYS else unique(self._content.text(str(key)), part)
            if is_opaque(block, key):
                part[name] = size_of(value)
            else:
                part[name] = self._field(str(key), value, depth)
        return part

    def _field(self, key: str, value: Any, depth: int) -> Any:
        """Mask a field that the conventions have no place for. Blocks nested in it keep their types and ids."""
        if key in _NAME_KEYS and isinstance(value, str):
            return self._name(value)
        if key == "input_schema":
            return self._content.schema(value)
        if key not in _DATA_KEYS and depth < _MAX_DEPTH and not self._content.kind_of(key):
            if isinstance(value, list):
                return [self._field("", item, depth + 1) for item in value]
            if isinstance(value, dict):
                return self._with_rest({}, value, depth=depth + 1)
        return self._content.data(value, key)

    def _name(self, name: Any) -> str:
        """Return a type, role, id or tool name as it is. A name that no API would accept is masked as content."""
        if name is None:
            return "unknown"
        if isinstance(name, str) and _is_name(name):
            return name
        return self._content.text(str(name))


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    if value is None:
        return []
    return [value]
