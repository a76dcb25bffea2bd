"""A copy of an application's value as JSON data, made in bounded time and without running the application's code."""

import re
import reprlib
from collections.abc import Callable
from itertools import islice
from typing import Any

from taskspan._content.objects import Container, class_name, read

LONG_STRING = 400
"""A longer string counts as this long, since it can be shortened later and costs nothing to copy."""

_SMALLEST_BUDGET = 16_000
_MAX_DEPTH = 64
_LARGE = 2**64
_SMALL_CONTAINER = 16
_ROOM_FOR_AN_ITEM = 200
_LONGEST_KEY_VALUE = 1000
_CUT_ITEMS = re.compile(r"\[taskspan cut (\d{1,18}) items\]")


def snapshot(value: object, limit: int = 60_000) -> Any:
    """`value` as dicts, lists, strings, finite numbers, booleans and `None`. It is neither changed nor consumed.

    About as many items are read as fit in `limit` bytes of JSON, and a mark stands for the rest, in the middle of their
    list or dict. Strings are shared with `value`, and are whole however long they are.
    """
    return Snapshot(value, limit).data


def is_small_json(value: Any, limit: int) -> bool:
    """Whether `value` is already JSON data that fits in about `limit` bytes. Looking is quicker than copying."""
    # The walk goes level by level, and takes the rough size of each item off `limit`.
    level = [value]
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                limit -= len(item) + 3
            elif kind is dict or kind is list:
                limit -= 2 * len(item)
                if limit < 0:
                    return False
                if kind is list:
                    below += item
                    continue
                for key in item:
                    if type(key) is not str:
                        return False
                    limit -= len(key)
                below += item.values()
            elif kind is int or kind is float:
                # This is false of infinity and NaN too.
                if not -_LARGE < item < _LARGE:
                    return False
                limit -= 6
            elif item is not None and kind is not bool:
                return False
        if not below:
            return limit >= 0
        level = below
    return False


def cut_items(count: int) -> str:
    return f"[taskspan cut {count} items]"


def items_in(mark: object) -> int:
    """How many items `mark` stands for, or 0 if it is no such mark."""
    if type(mark) is not str or mark[:1] != "[":
        return 0
    match = _CUT_ITEMS.fullmatch(mark)
    return int(match[1]) if match else 0


class _TooLargeError(Exception):
    """The value does not fit in the budget, so only a part of it can be copied."""


class Snapshot:
    """A copy of `value`, and its size. `reader` opens each object in it, and by default runs none of its code.

    The whole value is tried first. If that overruns the budget, the copy starts again and keeps the two ends of each
    container. `_left` is the budget that remains, and `_above` has the ids of the containers being copied.
    """

    __slots__ = ("_above", "_left", "_read", "data", "excess", "size")

    def __init__(self, value: object, limit: int, reader: Callable[[Any], Any] = read) -> None:
        self._read = reader
        budget = limit if limit > _SMALLEST_BUDGET else _SMALLEST_BUDGET
        # A quarter more is read whole, so that a snapshot of a snapshot is not cut again.
        self._left = allowed = budget + budget // 4
        self._above: list[int] = []
        self.excess = 0
        """The characters of long strings that `size` does not count."""
        try:
            self.data = self._whole(value)
        except _TooLargeError:
            self._left = allowed = budget
            self._above = []
            self.excess = 0
            self.data = self._part(value, 0)
        self.size = allowed - self._left
        """Roughly the bytes of `data` as JSON."""

    def _whole(self, value: Any) -> Any:
        """Copy all of `value`, or raise `_TooLargeError`. This is the common case, so it has short cuts."""
        kind = type(value)
        if kind is dict:
            length = len(value)
            is_mapping = True
        elif kind is list:
            length = len(value)
            is_mapping = False
        else:
            opened = value if kind is str else self._read(value)
            if type(opened) is not Container:
                return self._scalar(opened)
            length = opened.length
            is_mapping = opened.is_mapping
        above = self._above
        if id(value) in above:
            return self._scalar("<cycle>")
        if len(above) >= _MAX_DEPTH:
            return self._scalar("<nested too deep>")
        self._left -= 2
        if length > self._left:
            raise _TooLargeError
        above.append(id(value))
        # The items are taken in one step, since another thread may be changing the container.
        if kind is dict:
            items = tuple(value.items())
        elif kind is list:
            items = tuple(value)
        else:
            items = tuple(opened.forwards())
        copy: Any
        if is_mapping:
            copy = {}
            for key, item in items:
                if type(key) is not str:
                    key = self._key(key)
                if type(item) is str and (size := len(key) + len(item)) < LONG_STRING:
                    self._left -= size + 6
                    copy[key] = item
                else:
                    copy[self._scalar(key)] = self._whole(item)
        else:
            copy = [self._whole(item) for item in items]
            if kind is not list and opened.backwards is None:
                # A set has no order, and equal sets should give equal copies.
                copy.sort(key=reprlib.repr)
        if self._left < 0:
            raise _TooLargeError
        above.pop()
        return copy

    def _scalar(self, value: Any) -> Any:
        """Charge `value` to the budget, and return it."""
        size = len(value if type(value) is str else repr(value))
        if size > LONG_STRING:
            self.excess += size - LONG_STRING
            size = LONG_STRING
        # Every item has a comma, and a string has two quotes as well.
        self._left -= size + (3 if type(value) is str else 1)
        return value

    def _key(self, key: object) -> str:
        """Write any key as a string, as JSON requires. A container that holds a long string gives its class's name."""
        opened = self._read(key)
        if type(opened) is not Container:
            return str(opened)
        left = self._left
        excess = self.excess
        if left <= 0:
            return class_name(key)
        data = self._part(key, left - _LONGEST_KEY_VALUE)
        if data is None or self.excess > excess:
            return class_name(key)
        return str(data)

    def _part(self, value: Any, reserve: int) -> Any:
        """As much of `value` as leaves `reserve` of the budget for what comes after it."""
        opened = self._read(value)
        if type(opened) is not Container:
            return self._scalar(opened)
        if id(value) in self._above:
            return self._scalar("<cycle>")
        if len(self._above) >= _MAX_DEPTH:
            return self._scalar("<nested too deep>")
        self._above.append(id(value))
        head: list[Any] = []
        tail: list[Any] = []
        if self._left > reserve:
            head, tail = self._ends(opened, reserve)
        self._above.pop()
        self._left -= 2
        missing = opened.length - len(head) - len(tail)
        if missing:
            mark = self._scalar(cut_items(missing))
            head.append((mark, True) if opened.is_mapping else mark)
        items = head + tail[::-1]
        if opened.is_mapping:
            return dict(items)
        return items

    def _ends(self, container: Container, reserve: int) -> tuple[list[Any], list[Any]]:
        """Copies of the first items, and of the last ones from the end backwards."""
        most = min(container.length, max((self._left - reserve) // 2, _SMALL_CONTAINER))
        last = []
        if container.backwards:
            last = list(islice(container.backwards(), most // 2))
        first = list(islice(container.forwards(), most - len(last)))
        if container.length <= _SMALL_CONTAINER:
            items = first + last[::-1]
            values = [value for _, value in items] if container.is_mapping else items
            opened = [self._read(value) for value in values]
            # A scalar has the length -1.
            lengths = [child.length if type(child) is Container else -1 for child in opened]
            # A record or a row keeps all its items, since one of them may say that another is a secret.
            if container.is_mapping or -1 in lengths:
                return self._record(items, lengths, container.is_mapping, reserve), []
        head: list[Any] = []
        tail: list[Any] = []
        for waiting in range(len(first) + len(last), 0, -1):
            if head and self._left - reserve < _ROOM_FOR_AN_ITEM:
                break
            # The two ends take turns, so that each gets about half of the budget.
            is_from_end = len(tail) < len(last) and (len(tail) < len(head) or len(head) == len(first))
            if is_from_end:
                tail.append(self._item(last[len(tail)], container.is_mapping, reserve, waiting))
            else:
                head.append(self._item(first[len(head)], container.is_mapping, reserve, waiting))
        return head, tail

    def _record(self, items: list[Any], lengths: list[int], is_mapping: bool, reserve: int) -> list[Any]:
        """Copy every item of a small container. The shortest go first, so that the longest gets all that they leave."""
        copies = items[:]
        for done, index in enumerate(sorted(range(len(items)), key=lengths.__getitem__)):
            copies[index] = self._item(items[index], is_mapping, reserve, len(items) - done)
        return copies

    def _item(self, item: Any, is_pair: bool, reserve: int, waiting: int) -> Any:
        """Copy one of `waiting` items within its share of the budget, so that the others get some too."""
        room = self._left - reserve
        share = max(room // min(waiting, 4), min(room, 5 * _ROOM_FOR_AN_ITEM))
        reserve = self._left - share
        if is_pair:
            key, value = item
            return self._scalar(self._key(key)), self._part(value, reserve)
        return self._part(item, reserve)
