"""Fits JSON into a number of UTF-8 bytes, and keeps it valid.

The longest strings lose their middles first. If that is not enough, the longest lists and objects lose theirs.
Each cut leaves a mark from `taskspan._content.marks` that says how many bytes are missing. What was never read has no
known size, so a cut that takes in such a gap counts items, or says "at least".
"""

import json
import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec

from taskspan._content.marks import CUT_PART, cut
from taskspan._content.parts import unique
from taskspan._content.plain import well_formed
from taskspan._content.snapshot import cut_items, items_in

Shape = Literal["value", "parts", "tools", "messages"]

_encode = msgspec.json.encode

_NAME_KEYS = frozenset({"type", "role", "id", "name", "finish_reason", "modality", "mime_type", "file_id"})
_LONGEST_NAME = 130
_SCHEMA_LISTS = frozenset({"anyOf", "oneOf", "allOf", "items", "prefixItems"})
# A part's own keys come first and are fewer than half of this, so they are never cut.
_FEWEST_KEYS = 14
_LEAST_WORTH_CUTTING = 100
_SCALARS = frozenset({str, int, float, bool, type(None)})
_MARK = re.compile(r"\[taskspan cut (at least )?(\d{1,18}) (bytes|items)\]")


def cut_bytes(missing: int, is_exact: bool) -> str:
    return cut(missing) if is_exact else f"[taskspan cut at least {missing} bytes]"


def fit_text(text: str, limit: int) -> str:
    text = well_formed(text)
    return text if _bytes(text) <= limit else _without_middle(text, limit, _bytes)


def fit_json(data: Any, limit: int, shape: Shape) -> str:
    try:
        encoded = _encode(data)
    except UnicodeEncodeError:
        encoded = well_formed(json.dumps(data, ensure_ascii=False, separators=(",", ":"))).encode()
    text = encoded.decode()
    if len(encoded) <= limit:
        return text
    data = json.loads(text)
    # Below this a string says too little, and it is better to keep fewer of them.
    floor = min(max(limit // 64, 40), 400)
    sizes = list(_string_sizes(data, floor))
    return (
        _with_shorter_strings(data, limit, floor, sizes)
        or _with_fewer_items(data, limit, floor, shape, has_long_strings=bool(sizes))
        or _last_resort(data, text, limit, shape)
    )


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


def _size(data: Any) -> int:
    return len(_encode(data))


def _dumps(data: Any) -> str:
    return _encode(data).decode()


def _without_middle(text: str, room: int, measure: Callable[[str], int]) -> str:
    """The head and tail of `text` with a mark between them, in at most `room` as `measure` counts."""
    spare = room - measure(cut_bytes(*size_before_cuts(text)))
    if spare < 0:
        return "[cut]"[:room]
    start = len(_start_within(text[:spare], spare - spare // 2, measure))
    end = len(text) - len(_start_within(text[: -spare - 1 : -1], spare // 2, measure))
    for mark in _MARK.finditer(text):
        start = mark.start() if mark.start() < start < mark.end() else start
        end = mark.end() if mark.start() < end < mark.end() else end
    return text[:start] + cut_bytes(*size_before_cuts(text[start:end])) + text[end:]


def size_before_cuts(text: str) -> tuple[int, bool]:
    """The bytes of `text` with what its marks stand for, and whether that is exact."""
    size, is_exact = _bytes(text), f'"type":"{CUT_PART}"' not in text
    for mark in _MARK.finditer(text):
        size += int(mark[2]) - len(mark[0])
        is_exact = is_exact and not mark[1] and mark[3] == "bytes"
    return size, is_exact


def _start_within(text: str, room: int, measure: Callable[[str], int]) -> str:
    def too_long(length: int) -> bool:
        return measure(text[:length]) - measure("") > room

    if not too_long(room):
        return text[:room]
    return text[: bisect_left(range(room), True, key=too_long) - 1]


def _string_sizes(data: Any, floor: int, key: str = "") -> Iterator[int]:
    """The sizes of the strings that may be cut."""
    if isinstance(data, str):
        if size := _size_if_over(data, floor, key):
            yield size
    elif isinstance(data, list):
        for item in data:
            yield from _string_sizes(item, floor)
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from _string_sizes(name, max(floor, _LONGEST_NAME))
            yield from _string_sizes(item, floor, name)


def _size_if_over(text: str, room: int, key: str) -> int:
    size = _size(text)
    return size if size > room and (size > _LONGEST_NAME or key not in _NAME_KEYS) else 0


def _shortened(data: Any, room: int, key: str = "") -> Any:
    if isinstance(data, str):
        return _without_middle(data, room, _size) if _size_if_over(data, room, key) else data
    if isinstance(data, list):
        return [_shortened(item, room) for item in data]
    if not isinstance(data, dict):
        return data
    shortened: dict[str, Any] = {}
    for name, item in data.items():
        # With room for the number that tells two cut keys apart.
        short = _without_middle(name, room - 10, _size) if _size(name) > max(room, _LONGEST_NAME) else name
        shortened[unique(short, shortened)] = _shortened(item, room, name)
    return shortened


def _with_shorter_strings(data: Any, limit: int, floor: int, sizes: list[int]) -> str | None:
    """Each string gets the most room that lets `data` fit, unless that is under `floor`."""
    size = _size(data)

    def too_much(room: int) -> bool:
        return size - sum(each - room for each in sizes if each > room) > limit

    if too_much(floor):
        return None
    return _dumps(_shortened(data, floor + bisect_left(range(floor + 1, limit + 1), True, key=too_much)))


def _with_fewer_items(data: Any, limit: int, floor: int, shape: Shape, *, has_long_strings: bool) -> str | None:
    trimmer = _Trimmer(shape)

    def too_many(count: int) -> bool:
        trimmed = trimmer.trimmed(data, count)
        sizes = _string_sizes(trimmed, floor) if has_long_strings else ()
        return _size(trimmed) - sum(size - floor for size in sizes) > limit

    if too_many(2):
        return None
    count = 2 + bisect_left(range(3, _most_items(data) + 1), True, key=too_many)
    trimmed = trimmer.trimmed(data, count)
    if not has_long_strings:
        return _dumps(trimmed)
    return _with_shorter_strings(trimmed, limit, floor, list(_string_sizes(trimmed, floor)))


def _most_items(data: Any) -> int:
    items = data.values() if type(data) is dict else data if type(data) is list else ()
    return max([len(items), *(_most_items(item) for item in items if type(item) in (dict, list))])


class _Omission(NamedTuple):
    """What is cut from a list or an object."""

    bytes: int | None
    items: int

    @classmethod
    def of(cls, items: list[Any]) -> "_Omission":
        size, is_exact = size_before_cuts(_dumps(items))
        return cls(size if is_exact else None, _count(items))

    def text(self) -> str:
        return cut_items(self.items) if self.bytes is None else cut(self.bytes)

    def item(self, shape: Shape) -> Any:
        """The mark as an item of a list of this shape."""
        size = {} if self.bytes is None else {"bytes": self.bytes}
        if shape == "messages":
            return {"role": "user", "parts": [{"type": CUT_PART, **size, "messages": self.items}]}
        part = {"type": CUT_PART, **(size or {"items": self.items})}
        return {"parts": part, "tools": {**part, "name": CUT_PART}}.get(shape) or self.text()


class _Trimmer:
    """Keeps the first and last items of each list and object."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        self._sizes: dict[int, tuple[int, bool, int]] = {}

    def trimmed(self, data: Any, count: int, key: str = "", depth: int = 0) -> Any:
        if isinstance(data, list):
            head, gap, tail = self._split(data, data, len(data) if key == "type" else count)
            mark = [self._mark(gap, key, depth)] if gap else []
            items = [self.trimmed(item, count, "", depth + 1) for item in head + tail]
            return items[: len(head)] + mark + items[len(head) :]
        if isinstance(data, dict):
            if len(data) <= _FEWEST_KEYS and _SCALARS.issuperset(map(type, data.values())):
                return data
            head, gap, tail = self._split(data, list(data), max(count, _FEWEST_KEYS))
            # `true` is a valid JSON Schema, for when this object holds a tool's properties.
            names = [*head, *([gap.text()] if gap else []), *tail]
            return {name: self.trimmed(data.get(name, True), count, name, depth + 1) for name in names}
        return data

    def _split(self, data: Any, items: list[Any], count: int) -> tuple[list[Any], _Omission | None, list[Any]]:
        if len(items) <= count:
            return items, None, []
        head, tail = items[: count // 2], items[count // 2 - count :]
        if id(data) not in self._sizes:
            self._sizes[id(data)] = (*size_before_cuts(_dumps(data)), _count(items))
        size, is_exact, total = self._sizes[id(data)]
        ends = head + tail if isinstance(data, list) else {name: data[name] for name in head + tail}
        missing = size - size_before_cuts(_dumps(ends))[0]
        if missing < _LEAST_WORTH_CUTTING:
            return items, None, []
        return head, _Omission(missing if is_exact else None, total - _count(head + tail)), tail

    def _mark(self, gap: _Omission, key: str, depth: int) -> Any:
        if depth == 0:
            return gap.item(self._shape)
        if self._shape == "messages" and (key, depth) in (("parts", 2), ("response", 4)):
            return gap.item("parts")
        return {"description": gap.text()} if self._shape == "tools" and key in _SCHEMA_LISTS else gap.text()


def _count(items: list[Any]) -> int:
    """How many items there were before any were cut."""
    return sum(_stands_for(item) or 1 for item in items)


def _stands_for(item: Any) -> int:
    if type(item) is not dict:
        return items_in(item)
    parts = item.get("parts")
    part, unit = (parts[0], "messages") if type(parts) is list and len(parts) == 1 else (item, "items")
    count = part.get(unit) if type(part) is dict and part.get("type") == CUT_PART else None
    return count if type(count) is int else items_in(item.get("description"))


def _last_resort(data: Any, text: str, limit: int, shape: Shape) -> str:
    """For a limit too small, or data too deep, to keep any of the structure."""
    if shape == "value":
        return _dumps(_without_middle(data if isinstance(data, str) else text, limit, _size))
    mark = _Omission.of(data).item(shape)
    if shape == "messages" and len(data) == 1:
        mark = {**data[0], "parts": [_Omission.of(data[0]["parts"]).item("parts")]}
    return _dumps([mark]) if _size([mark]) <= limit else "[]"
