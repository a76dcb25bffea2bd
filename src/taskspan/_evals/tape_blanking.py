"""Takes off a case's tape what no trace records: images, documents, bytes, and what an exception holds beside its text.

Each is replaced by a value of the same form, so that the tape still plays. A text that the tape also has in a place
which traces record, such as a message, stays, since to remove it would hide nothing.
"""

import base64
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from taskspan._content.blobs import replace_base64
from taskspan._content.marks import PSEUDONYM, WITHHELD_VALUE
from taskspan._content.parts import is_opaque
from taskspan._replay.tape import entries
from taskspan._replay.tape.blank_files import blank_file
from taskspan._replay.tape.values import TAG

_BYTES = ("bytes", "bytearray")
# Code branches on an exception's HTTP status, exit code or errno, which are all smaller than this.
_LARGEST_CODE = 1000


def without_files(data: Any) -> Any:
    """Copy JSON data, with a blank file in place of the base64 in its blocks and its texts."""
    if isinstance(data, str):
        return replace_base64(data, blank_file)
    if isinstance(data, list):
        return [without_files(item) for item in data]
    if not isinstance(data, dict):
        return data
    copy = {}
    for key, item in data.items():
        if not is_opaque(data, key):
            copy[key] = without_files(item)
        elif key == "data" and data["type"] != "redacted_thinking":
            copy[key] = blank_file(item)
        else:
            # Only the API can read a signature or an encrypted blob, and it refuses one that was changed.
            copy[key] = item
    return copy


def without_unrecorded_values(lines: list[entries.Entry]) -> list[entries.Entry]:
    """Copy the lines, without the bytes in their values and without the values in their exceptions."""
    blanker = _Blanker(lines)
    return [blanker.line(line) for line in lines]


class _Blanker:
    """Replaces the values of a tape's lines that are in none of its recorded texts."""

    def __init__(self, lines: list[entries.Entry]) -> None:
        self._lines = lines

    def line(self, line: entries.Entry) -> entries.Entry:
        match line:
            case entries.AgentLine():
                return replace(line, brief=self._without_bytes(line.brief))
            case entries.ResultLine():
                return replace(line, result=self._without_bytes(line.result), raised=self._exception(line.raised))
            case entries.ToolLine():
                arguments, result, items = self._without_bytes([line.arguments, line.result, line.items])
                raised = self._exception(line.raised)
                return replace(line, arguments=arguments, result=result, items=items, raised=raised)
        return line

    @cached_property
    def _recorded_text(self) -> str:
        """All the texts of the tape that a trace has too."""
        values: list[Any] = []
        for line in self._lines:
            match line:
                case entries.PartLine():
                    values.append(line.value)
                case entries.AgentLine():
                    values.append(line.brief)
                case entries.ResultLine():
                    values += [line.result, line.raised and line.raised.text]
                case entries.ToolLine():
                    values += [line.arguments, line.result, line.items, line.raised and line.raised.text]
        return "\n".join(_texts_in(values))

    def _is_recorded(self, text: str) -> bool:
        """Whether `text` may stay, because it is a pseudonym or occurs in a text that a trace has too."""
        return PSEUDONYM.fullmatch(text) is not None or text.strip() in self._recorded_text

    def _without_bytes(self, encoded: Any) -> Any:
        if isinstance(encoded, list):
            return [self._without_bytes(item) for item in encoded]
        if not isinstance(encoded, dict):
            return encoded
        if encoded.get(TAG) not in _BYTES:
            return {key: self._without_bytes(item) for key, item in encoded.items()}
        if self._is_recorded(base64.b64decode(encoded["value"]).decode(errors="surrogateescape")):
            return encoded
        return encoded | {"value": blank_file(encoded["value"])}

    def _exception(self, raised: entries.Raised | None) -> entries.Raised | None:
        """Copy an exception with its text, and with only those arguments and attributes that are recorded elsewhere."""
        if raised is None:
            return None
        arguments = self._only_recorded(raised.arguments)
        attributes = self._only_recorded(raised.attributes)
        shown = raised.shown
        if (arguments, attributes) != (raised.arguments, raised.attributes) and not self._is_recorded(shown):
            # The `repr` may quote what was just removed.
            shown = f"{raised.classes[0].rpartition(':')[2]}({raised.text!r})"
        return replace(raised, arguments=arguments, attributes=attributes, shown=shown)

    def _only_recorded(self, encoded: Any) -> Any:
        """Copy an encoded value, with a mark for each text and number that is not recorded. Its structure stays."""
        if isinstance(encoded, list):
            return [self._only_recorded(item) for item in encoded]
        if not isinstance(encoded, dict):
            is_code = encoded is None or (isinstance(encoded, int) and abs(encoded) < _LARGEST_CODE)
            return encoded if is_code or self._is_recorded(str(encoded)) else WITHHELD_VALUE
        tag = encoded.get(TAG)
        if tag is None:
            return {key: self._only_recorded(item) for key, item in encoded.items()}
        if tag in _BYTES:
            return self._without_bytes(encoded)
        if tag in ("opaque", "enum"):
            return encoded
        value = self._only_recorded(encoded["value"])
        # The mark is no date or number, so it loses the tag.
        return value if value == WITHHELD_VALUE else encoded | {"value": value}


def _texts_in(encoded: Any) -> Iterator[str]:
    """Yield the texts and numbers of an encoded value, apart from its bytes."""
    if isinstance(encoded, list):
        for item in encoded:
            yield from _texts_in(item)
    elif isinstance(encoded, dict):
        if encoded.get(TAG) not in _BYTES:
            yield from _texts_in(list(encoded.values()))
    elif encoded is not None:
        yield str(encoded)
