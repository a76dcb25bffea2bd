"""Fingerprints of what a model is sent.

The prompt and tools hashes are exported, and must stay the same in every release. A digest never leaves the
process.
"""

import hashlib
import json
from functools import lru_cache
from typing import Any

import msgspec

canonical = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=str).encode
"""JSON in which key order does not count."""

_sorted_bytes = msgspec.json.Encoder(order="sorted").encode
_IGNORED_FIELDS = ("cache_control", "parsed_output")
_DEFAULTS = {"caller": {"type": "direct"}, "citations": [], "is_error": False}
_json_bytes = msgspec.json.Encoder().encode
_LONGEST_TEXT = 128_000


def prompt_hash(system: Any) -> str | None:
    """Hash a system prompt. A string and a single plain text block with the same text have the same hash."""
    if not system:
        return None
    if isinstance(system, str):
        return _text_hash(system)
    blocks = normalized(system)
    if isinstance(blocks, list) and len(blocks) == 1:
        block = blocks[0]
        # A plain text block has two fields, `type` and `text`.
        if isinstance(block, dict) and len(block) == 2:
            return prompt_hash(block.get("text"))
    return _text_hash(canonical(blocks))


def tools_hash(tools: list[Any]) -> str | None:
    """Hash tool definitions. The order of the tools counts, but key order and cache markers do not."""
    if not tools:
        return None
    try:
        # An agent sends the same tools on every turn, and this encoder takes a tenth of the canonical one's time.
        return _tools_hash_of_json(_json_bytes(tools))
    except (UnicodeEncodeError, TypeError, OverflowError):
        return _tools_hash(tools)


def _tools_hash(tools: list[Any]) -> str:
    return _sha(canonical([_meaningful_fields(tool) for tool in tools]))


@lru_cache(maxsize=16)
def _tools_hash_of_json(tools: bytes) -> str:
    return _tools_hash(json.loads(tools))


def message_essence(message: Any) -> Any:
    """The message without what the model does not see, in one form however the application wrote it."""
    if not isinstance(message, dict):
        return message
    return {**message, "content": normalized(message.get("content"))}


def digest(message: Any) -> int:
    """Hash a message for comparison within this process."""
    return fingerprint(shortened(message_essence(message)))


def shortened(data: Any) -> Any:
    """Plain data in which a very long text stands as its length and its two ends, so that hashing it is quick."""
    if type(data) is str:
        if len(data) <= _LONGEST_TEXT:
            return data
        half = _LONGEST_TEXT // 2
        return f"{data[:half]}{len(data)}{data[-half:]}"
    if type(data) is dict:
        return {name: shortened(value) for name, value in data.items()}
    if type(data) is list:
        return [shortened(item) for item in data]
    return data


def fingerprint(data: Any) -> int:
    """Hash plain data, whatever the order of its keys. The result differs from one process to the next."""
    try:
        return hash(_sorted_bytes(data))
    except (UnicodeEncodeError, TypeError, OverflowError):
        return hash(canonical(data))


def normalized(content: Any) -> Any:
    """Return a message's content as a list of blocks, without the fields that the model does not see."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if isinstance(content, list):
        return [_normalized_block(block) for block in content]
    return content


def _normalized_block(block: Any) -> Any:
    fields = _meaningful_fields(block)
    if isinstance(fields, dict) and isinstance(fields.get("content"), str | list):
        fields["content"] = normalized(fields["content"])
    return fields


def _meaningful_fields(block: Any) -> Any:
    """Copy a block without its ignored fields, and without fields that are `None` or at their default."""
    if not isinstance(block, dict):
        return block
    return {
        name: value
        for name, value in block.items()
        if value is not None and name not in _IGNORED_FIELDS and value != _DEFAULTS.get(name)
    }


def _sha(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


_text_hash = lru_cache(maxsize=32)(_sha)
