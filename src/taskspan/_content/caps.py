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

# The values of these keys are never cut, unless they are too long to be a name.
_NAME_KEYS = frozenset({"type", "role", "id", "name", "finish_reason", "modality", "mime_type", "file_id"})
_LONGEST_NAME = 130
_SCHEMA_LISTS = frozenset({"anyOf", "oneOf", "allOf", "items", "prefixItems"})
# A part's own keys come first and are fewer than half of this, so they are never cut.
_FEWEST_KEYS = 14
_LEAST_WORTH_CUTTING = 100
_SCALARS = frozenset({str, int, float, bool, type(None)})
_MARK = re.compile(r"\[taskspan cut (at least )?(\d{1,18}) (bytes|items)\]")


def cut_bytes(missing: int, is_exact: bool) -> str:
    """Return the mark for `missing` bytes, which says "at least" if the count is not exact."""
    if is_exact:
        return cut(missing)
    return f"[taskspan cut at least {missing} bytes]"


def fit_text(text: str, limit: int) -> str:
    """Return `text` in at most `limit` UTF-8 bytes, without its middle if need be."""
    text = well_formed(text)
    if _bytes(text) <= limit:
        return text
    return _without_middle(text, limit, _bytes)


def fit_json(data: Any, limit: int, shape: Shape) -> str:
    """Return `data` as JSON of at most `limit` bytes. `shape` says what a mark must look like to be a valid item."""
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
    fitted = _with_shorter_strings(data, limit, floor, sizes)
    if fitted is None:
        fitted = _with_fewer_items(data, limit, floor, shape, has_long_strings=bool(sizes))
    if fitted is None:
        fitted = _last_resort(data, text, limit, shape)
    return fitted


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
    reversed_tail = text[: -spare - 1 : -1]
    end = len(text) - len(_start_within(reversed_tail, spare // 2, measure))
    # A cut never splits an earlier mark. It takes in the whole mark, and the count in it.
    for mark in _MARK.finditer(text):
        if mark.start() < start < mark.end():
            start = mark.start()
        if mark.start() < end < mark.end():
            end = mark.end()
    return text[:start] + cut_bytes(*size_before_cuts(text[start:end])) + text[end:]


def size_before_cuts(text: str) -> tuple[int, bool]:
    """The bytes of `text` with what its marks stand for, and whether that is exact."""
    size = _bytes(text)
    is_exact = f'"type":"{CUT_PART}"' not in text
    for mark in _MARK.finditer(text):
        at_least, count, unit = mark.groups()
        size += int(count) - len(mark[0])
        if at_least or unit != "bytes":
            is_exact = False
    return size, is_exact


def _start_within(text: str, room: int, measure: Callable[[str], int]) -> str:
    """Return the longest start of `text` that takes at most `room`, as `measure` counts."""

    def too_long(length: int) -> bool:
        return measure(text[:length]) - measure("") > room

    if not too_long(room):
        return text[:room]
    return text[: bisect_left(range(room), True, key=too_long) - 1]


def _string_sizes(data: Any, floor: int, key: str = "") -> Iterator[int]:
    """The sizes of the strings that may be cut."""
    if isinstance(data, str):
        size = _size_if_over(data, floor, key)
        if size:
            yield size
    elif isinstance(data, list):
        for item in data:
            yield from _string_sizes(item, floor)
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from _string_sizes(name, max(floor, _LONGEST_NAME))
            yield from _string_sizes(item, floor, name)


def _size_if_over(text: str, room: int, key: str) -> int:
    """Return the size of `text` if it must be cut to fit in `room`, or else 0. Ids and names are left whole."""
    size = _size(text)
    if size > room and (size > _LONGEST_NAME or key not in _NAME_KEYS):
        return size
    return 0


def _shortened(data: Any, room: int, key: str = "") -> Any:
    """Copy `data` with each string that may be cut shortened to `room` bytes."""
    if isinstance(data, str):
        if _size_if_over(data, room, key):
            return _without_middle(data, room, _size)
        return data
    if isinstance(data, list):
        return [_shortened(item, room) for item in data]
    if not isinstance(data, dict):
        return data
    shortened: dict[str, Any] = {}
    for name, item in data.items():
        # With room for the number that tells two cut keys apart.
        short = name
        if _size(name) > max(room, _LONGEST_NAME):
            short = _without_middle(name, room - 10, _size)
        shortened[unique(short, shortened)] = _shortened(item, room, name)
    return shortened


def _with_shorter_strings(data: Any, limit: int, floor: int, sizes: list[int]) -> str | None:
    """Give each string the most room that lets `data` fit, or return `None` if that is under `floor`."""
    size = _size(data)

    def too_much(room: int) -> bool:
        saved = sum(string_size - room for string_size in sizes if string_size > room)
        return size - saved > limit

    if too_much(floor):
        return None
    room = floor + bisect_left(range(floor + 1, limit + 1), True, key=too_much)
    return _dumps(_shortened(data, room))


def _with_fewer_items(data: Any, limit: int, floor: int, shape: Shape, *, has_long_strings: bool) -> str | None:
    """Keep as many items of each list and object as fit, or return `None` if even two of each are too many."""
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
    """Return the length of the longest list or object in `data`, at any depth."""
    if type(data) not in (dict, list):
        return 0
    items = data.values() if type(data) is dict else data
    most = len(items)
    for item in items:
        if type(item) in (dict, list):
            most = max(most, _most_items(item))
    return most


class _Omission(NamedTuple):
    """What is cut from a list or an object. `bytes` is `None` if some of it was never read."""

    bytes: int | None
    items: int

    @classmethod
    def of(cls, items: list[Any]) -> "_Omission":
        size, is_exact = size_before_cuts(_dumps(items))
        return cls(size if is_exact else None, _count(items))

    def text(self) -> str:
        if self.bytes is None:
            return cut_items(self.items)
        return cut(self.bytes)

    def item(self, shape: Shape) -> Any:
        """The mark as an item of a list of this shape."""
        size = {} if self.bytes is None else {"bytes": self.bytes}
        if shape == "messages":
            return {"role": "user", "parts": [{"type": CUT_PART, **size, "messages": self.items}]}
        part = {"type": CUT_PART, **(size or {"items": self.items})}
        if shape == "parts":
            return part
        if shape == "tools":
            return {**part, "name": CUT_PART}
        return self.text()


class _Trimmer:
    """Keeps the first and last items of each list and object."""

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        # By a container's id: its size before any cut, whether that is exact, and its number of items.
        self._sizes: dict[int, tuple[int, bool, int]] = {}

    def trimmed(self, data: Any, count: int, key: str = "", depth: int = 0) -> Any:
        """Copy `data` with about `count` items in each list and object, and a mark in place of the others."""
        if isinstance(data, list):
            # A JSON Schema's list of types would not be valid with a mark in it.
            items_to_keep = len(data) if key == "type" else count
            head, gap, tail = self._split(data, data, items_to_keep)
            items = [self.trimmed(item, count, "", depth + 1) for item in head + tail]
            if gap:
                items.insert(len(head), self._mark(gap, key, depth))
            return items
        if isinstance(data, dict):
            if len(data) <= _FEWEST_KEYS and _SCALARS.issuperset(map(type, data.values())):
                return data
            head, gap, tail = self._split(data, list(data), max(count, _FEWEST_KEYS))
            # `true` is a valid JSON Schema, for when this object holds a tool's properties.
            names = [*head, gap.text(), *tail] if gap else head + tail
            return {name: self.trimmed(data.get(name, True), count, name, depth + 1) for name in names}
        return data

    def _split(self, data: Any, items: list[Any], count: int) -> tuple[list[Any], _Omission | None, list[Any]]:
        """Return the first items, what is left out, and the last items. The `items` of an object are its keys."""
        if len(items) <= count:
            return items, None, []
        head = items[: count // 2]
        tail = items[count // 2 - count :]
        if id(data) not in self._sizes:
            self._sizes[id(data)] = (*size_before_cuts(_dumps(data)), _count(items))
        size, is_exact, total = self._sizes[id(data)]
        ends: Any = head + tail
        if isinstance(data, dict):
            ends = {name: data[name] for name in ends}
        missing = size - size_before_cuts(_dumps(ends))[0]
        if missing < _LEAST_WORTH_CUTTING:
            return items, None, []
        gap = _Omission(bytes=missing if is_exact else None, items=total - _count(head + tail))
        return head, gap, tail

    def _mark(self, gap: _Omission, key: str, depth: int) -> Any:
        """Return the mark for `gap`, in the form that an item of the list under `key` must have."""
        if depth == 0:
            return gap.item(self._shape)
        if self._shape == "messages" and (key, depth) in (("parts", 2), ("response", 4)):
            return gap.item("parts")
        if self._shape == "tools" and key in _SCHEMA_LISTS:
            return {"description": gap.text()}
        return gap.text()


def _count(items: list[Any]) -> int:
    """How many items there were before any were cut."""
    return sum(_stands_for(item) or 1 for item in items)


def _stands_for(item: Any) -> int:
    """Return how many items an earlier cut replaced with `item`, or 0 if `item` is no mark."""
    if type(item) is not dict:
        return items_in(item)
    parts = item.get("parts")
    part = item
    unit = "items"
    if type(parts) is list and len(parts) == 1:
        # The mark for messages is a message with one part.
        part = parts[0]
        unit = "messages"
    if type(part) is dict and part.get("type") == CUT_PART:
        count = part.get(unit)
        if type(count) is int:
            return count
    return items_in(item.get("description"))


def _last_resort(data: Any, text: str, limit: int, shape: Shape) -> str:
    """Give up the structure, for a limit that is too small or data that is too deep to keep any of it."""
    if shape == "value":
        if isinstance(data, str):
            text = data
        return _dumps(_without_middle(text, limit, _size))
    mark = _Omission.of(data).item(shape)
    if shape == "messages" and len(data) == 1:
        mark = {**data[0], "parts": [_Omission.of(data[0]["parts"]).item("parts")]}
    if _size([mark]) > limit:
        return "[]"
    return _dumps([mark])
