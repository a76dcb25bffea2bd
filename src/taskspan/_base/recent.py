"""Memory between calls, bounded in count and age."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from taskspan._base.locks import state_lock

V = TypeVar("V")


class Recent(Generic[V]):
    """A mapping that forgets its oldest entries.

    It starts no thread. Old entries go in `put` and `expire`, and `get` still finds them until then.
    """

    def __init__(self, max_entries: int, max_seconds: float) -> None:
        self._max_entries = max_entries
        self._max_seconds = max_seconds
        self._next_expiry = 0.0
        self._entries: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()
        """The time of storing and the value for each key, the oldest first."""

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        return entry[1] if entry else None

    def pop(self, key: Hashable) -> V | None:
        with state_lock:
            entry = self._entries.pop(key, None)
        return entry[1] if entry else None

    def put(self, key: Hashable, value: V) -> list[V]:
        """Store a value as the newest, and return the values that it replaced or pushed out."""
        with state_lock:
            replaced = self._entries.pop(key, None)
            now = time.monotonic()
            self._entries[key] = (now, value)
            removed = []
            if len(self._entries) > self._max_entries or now >= self._next_expiry:
                removed = self.expire()
            if replaced:
                _, old_value = replaced
                return [old_value, *removed]
            return removed

    def expire(self) -> list[V]:
        """Remove the entries that are too old or too many, and return their values."""
        now = time.monotonic()
        oldest_allowed = now - self._max_seconds
        removed: list[V] = []
        with state_lock:
            entries = self._entries
            while entries:
                stored_at, _ = next(iter(entries.values()))
                if len(entries) <= self._max_entries and stored_at >= oldest_allowed:
                    self._next_expiry = stored_at + self._max_seconds
                    return removed
                _, (_, value) = entries.popitem(last=False)
                removed.append(value)
            self._next_expiry = now + self._max_seconds
        return removed

    def values(self) -> list[V]:
        with state_lock:
            return [value for _, value in self._entries.values()]

    def clear(self) -> list[V]:
        """Remove every entry, and return the values."""
        with state_lock:
            removed = self.values()
            self._entries.clear()
        return removed
