"""An index that finds values by any of several keys."""

from collections.abc import Hashable, Iterable, Iterator
from itertools import count
from typing import Generic, TypeVar

V = TypeVar("V")


class Index(Generic[V]):
    """Values under keys, in the order in which they were added. The caller holds the lock."""

    def __init__(self) -> None:
        self._by_key: dict[Hashable, dict[V, None]] = {}
        """The values under each key. The inner dict serves as a set that keeps its order."""
        self._entries: dict[V, tuple[int, set[Hashable]]] = {}
        """The position and the keys of each value."""
        self._positions = count()

    def add(self, value: V, keys: set[Hashable]) -> None:
        self._entries[value] = (next(self._positions), keys)
        for key in keys:
            self._by_key.setdefault(key, {})[value] = None

    def discard(self, values: Iterable[V]) -> None:
        """Remove values from under all their keys. A value that is not in the index is ignored."""
        for value in values:
            _, keys = self._entries.pop(value, (0, set()))
            for key in keys:
                del self._by_key[key][value]
                if not self._by_key[key]:
                    del self._by_key[key]

    def count(self, key: Hashable) -> int:
        return len(self._by_key.get(key, {}))

    def newest_first(self, key: Hashable) -> Iterator[V]:
        return reversed(self._by_key.get(key, {}))

    def in_order(self, values: Iterable[V]) -> list[V]:
        """Sort values of the index by when they were added."""
        return sorted(values, key=lambda value: self._entries[value][0])
