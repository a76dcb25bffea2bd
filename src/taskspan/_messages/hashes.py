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
_NO_MEANING = ("cache_control", "parsed_output")
_DEFAULTS = {"caller": {"type": "direct"}, "citations": [], "is_error": False}
_bytes = msgspec.json.Encoder().encode
_LONGEST_TEXT = 128_000


def prompt_hash(system: Any) -> str | None:
    if not system:
        return None
    if isinstance(system, str):
        return _text_hash(system)
    blocks = normalized(system)
    if isinstance(blocks, list) and len(blocks) == 1 and isinstance(blocks[0], dict) and len(blocks[0]) == 2:
        return prompt_hash(blocks[0].get("text"))
    return _text_hash(canonical(blocks))


def tools_hash(tools: list[Any]) -> str | None:
    if not tools:
        return None
    try:
        # An agent sends the same tools on every turn, and this encoder takes a tenth of the canonical one's time.
        return _tools_hash_of_json(_bytes(tools))
    except (UnicodeEncodeError, TypeError, OverflowError):
        return _tools_hash(tools)


def _tools_hash(tools: list[Any]) -> str:
    return _sha(canonical([_fields(tool) for tool in tools]))


@lru_cache(maxsize=16)
def _tools_hash_of_json(tools: bytes) -> str:
    return _tools_hash(json.loads(tools))


def message_essence(message: Any) -> Any:
    """The message without what the model does not see, in one form however the application wrote it."""
    return {**message, "content": normalized(message.get("content"))} if isinstance(message, dict) else message


def digest(message: Any) -> int:
    return fingerprint(shortened(message_essence(message)))


def shortened(data: Any) -> Any:
    """Plain data in which a very long text stands as its length and its two ends, so that hashing it is quick."""
    if type(data) is str:
        half = _LONGEST_TEXT // 2
        return data if len(data) <= _LONGEST_TEXT else f"{data[:half]}{len(data)}{data[-half:]}"
    if type(data) is dict:
        return {name: shortened(value) for name, value in data.items()}
    return [shortened(item) for item in data] if type(data) is list else data


def fingerprint(data: Any) -> int:
    try:
        return hash(_sorted_bytes(data))
    except (UnicodeEncodeError, TypeError, OverflowError):
        return hash(canonical(data))


def normalized(content: Any) -> Any:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_block(block) for block in content] if isinstance(content, list) else content


def _block(block: Any) -> Any:
    fields = _fields(block)
    if isinstance(fields, dict) and isinstance(fields.get("content"), str | list):
        fields["content"] = normalized(fields["content"])
    return fields


def _fields(block: Any) -> Any:
    if not isinstance(block, dict):
        return block
    return {
        name: value
        for name, value in block.items()
        if value is not None and name not in _NO_MEANING and value != _DEFAULTS.get(name)
    }


def _sha(text: str) -> str:
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[:16]


_text_hash = lru_cache(maxsize=32)(_sha)
