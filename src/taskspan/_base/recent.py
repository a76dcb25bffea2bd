"""Memory between calls, bounded in count and age."""

import os
import threading
import time
from collections import OrderedDict
from collections.abc import Hashable
from typing import Generic, TypeVar

V = TypeVar("V")

lock = threading.RLock()
"""Held for a few operations at a time. Re-entrant, since a finalizer may end a call at any allocation."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]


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
        with lock:
            entry = self._entries.pop(key, None)
        return entry[1] if entry else None

    def put(self, key: Hashable, value: V) -> list[V]:
        """Gives the values that this replaced or pushed out."""
        with lock:
            replaced = self._entries.pop(key, None)
            self._entries[key] = (now := time.monotonic(), value)
            gone = self.expire() if len(self._entries) > self._max_entries or now >= self._next_expiry else []
            return [replaced[1], *gone] if replaced else gone

    def expire(self) -> list[V]:
        now, gone = time.monotonic(), []
        oldest_kept = now - self._max_seconds
        with lock:
            entries = self._entries
            while entries and (len(entries) > self._max_entries or next(iter(entries.values()))[0] < oldest_kept):
                gone.append(entries.popitem(last=False)[1][1])
            self._next_expiry = (next(iter(entries.values()))[0] if entries else now) + self._max_seconds
        return gone

    def values(self) -> list[V]:
        with lock:
            return [value for _, value in self._entries.values()]

    def clear(self) -> list[V]:
        with lock:
            gone = self.values()
            self._entries.clear()
        return gone
