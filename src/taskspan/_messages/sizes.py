"""The sizes of the parts of a request. They say what the request paid for, and hold none of its content."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from taskspan._messages.hashes import canonical
from taskspan._messages.request import Block, Request, blocks

THINKING = ("thinking", "redacted_thinking")

_MEDIA = ("image", "document")
_json_bytes = msgspec.json.Encoder().encode


class Size(NamedTuple):
    bytes: int
    """Of the text, in UTF-8."""

    media: int
    """How many images and documents there are. Their tokens do not follow from their bytes."""


class Additions(NamedTuple):
    """What some messages add to a conversation."""

    answer_bytes: int | None
    """The size of the model's own messages, without their thinking. It is `None` if there are none."""

    user: Size
    results: list[tuple[str | None, Size]]
    """The tool's name, if it is known, and the size of each tool result."""


def measure_additions(messages: list[Any], tool_names: dict[Any, str]) -> Additions:
    """Measure `messages`. `tool_names` has the tools of calls that were made before them, by call id."""
    answer_bytes = None
    user_content: list[Any] = []
    results = []
    for message in messages:
        if not isinstance(message, dict):
            continue
        content = message.get("content")
        if message.get("role") == "assistant":
            answer_bytes = (answer_bytes or 0) + size_of(content).bytes
            tool_names = tool_names | tool_names_in(blocks(message))
        elif isinstance(content, str):
            user_content.append(content)
        else:
            for block in blocks(message):
                if block.get("type") == "tool_result":
                    name = tool_names.get(str(block.get("tool_use_id")))
                    results.append((name, size_of(block.get("content"))))
                else:
                    user_content.append(block)
    return Additions(answer_bytes, size_of(user_content), results)


def tool_names_in(content: Iterable[Block]) -> dict[Any, str]:
    """Return the name of each tool that `content` asks for, by call id."""
    return {str(block.get("id")): str(block.get("name")) for block in content if block.get("type") == "tool_use"}


def request_bytes(request: Request) -> int:
    """Return the size of the system prompt, the tools and all the messages."""
    added = measure_additions(request.messages, {})
    total = size_of(request.system).bytes + _data_bytes(request.tools)
    total += (added.answer_bytes or 0) + added.user.bytes
    return total + sum(size.bytes for _, size in added.results)


def size_of(content: Any) -> Size:
    """Measure the content of a message or of a tool result, which is a text or a list of blocks."""
    if isinstance(content, str):
        return Size(_text_bytes(content), 0)
    total = 0
    media = 0
    for block in content if isinstance(content, list) else ():
        if not isinstance(block, dict):
            total += _data_bytes(block)
            continue
        kind = block.get("type")
        if kind == "text":
            total += _data_bytes(block.get("text"))
        elif kind == "tool_use":
            total += _data_bytes(block.get("name")) + _data_bytes(block.get("input"))
        elif kind in _MEDIA:
            media += 1
        elif kind not in THINKING:
            total += _data_bytes(block)
    return Size(total, media)


def _data_bytes(data: Any) -> int:
    """The size of a text, or of other data as JSON."""
    if isinstance(data, str):
        return _text_bytes(data)
    try:
        return len(_json_bytes(data))
    except (UnicodeEncodeError, TypeError, OverflowError):
        return len(canonical(data))


def _text_bytes(text: str) -> int:
    if text.isascii():
        return len(text)
    return len(text.encode("utf-8", "surrogatepass"))
