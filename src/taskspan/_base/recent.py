"""Memory between calls, bounded in count and age."""

import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

from taskspan._base.locks import state_lock

V = TypeVar("V")


class Recent(Generic[V]):
    """A mapping that forgets its oldest entries. It starts no thread: they go when it is next used."""

    def __init__(self, max_entries: int, max_seconds: float) -> None:
        self._max_entries = max_entries
        self._max_seconds = max_seconds
        self._next_expiry = 0.0
        self._entries: OrderedDict[Hashable, tuple[float, V]] = OrderedDict()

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
        """Gives the values that this replaced or pushed out."""
        with state_lock:
            replaced = self._entries.pop(key, None)
            self._entries[key] = (now := time.monotonic(), value)
            gone = self.expire() if len(self._entries) > self._max_entries or now >= self._next_expiry else []
            return [replaced[1], *gone] if replaced else gone

    def expire(self) -> list[V]:
        now, gone = time.monotonic(), []
        oldest_kept = now - self._max_seconds
        with state_lock:
            entries = self._entries
            while entries and (len(entries) > self._max_entries or next(iter(entries.values()))[0] < oldest_kept):
                gone.append(entries.popitem(last=False)[1][1])
            self._next_expiry = (next(iter(entries.values()))[0] if entries else now) + self._max_seconds
        return gone

    def values(self) -> list[V]:
        with state_lock:
            return [value for _, value in self._entries.values()]

    def clear(self) -> list[V]:
        with state_lock:
            gone = self.values()
            self._entries.clear()
        return gone
