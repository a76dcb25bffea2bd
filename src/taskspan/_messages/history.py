"""Which part of a history an earlier span has already recorded."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from taskspan._base.recent import Recent
from taskspan._messages.hashes import digest

_BRANCHES = 32


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])


class Digests:
    """A digest for each message of a history, worked out again only for the messages that differ from last time."""

    def __init__(self) -> None:
        self._slots: deque[list[tuple[list[Any], list[int]]]] = deque(maxlen=8)
        """One for each first message. Its one item is replaced whole, which is safe without a lock."""

    def of(self, messages: list[Any]) -> list[int]:
        """The new messages are kept, so they must be copies that nobody changes."""
        slot = next((each for each in tuple(self._slots) if each[0][0][:1] == messages[:1]), None)
        earlier, digests = slot[0] if slot else ([], [])
        same = shared_length(earlier, messages)
        new = messages[same:]
        # The SDK copies the whole history for each call. Keeping the older copies lets the new ones go at once.
        known = (earlier[:same] + new, digests[:same] + [digest(message) for message in new])
        if slot:
            slot[0] = known
        else:
            self._slots.appendleft([known])
        return known[1]


class RecordedInput(NamedTuple):
    """The input of a chat span that was exported with content."""

    span_id: int
    digests: list[int]
    prompt_hash: str | None
    tools_hash: str | None


class RecordedInputs:
    def __init__(self) -> None:
        self._by_start = Recent[tuple[RecordedInput, ...]](2048, 24 * 3600)

    def add(self, trace: Hashable, new: RecordedInput) -> tuple[RecordedInput, int] | None:
        """Gives the earlier input in `trace` that shares the most leading messages, and how many."""
        if not new.digests:
            return None
        key = (trace, new.digests[0])
        branches = [(other, shared_length(other.digests, new.digests)) for other in self._by_start.get(key) or ()]
        # An input that the new one contains whole has nothing more to offer.
        others = [other for other, shared in branches if shared < len(other.digests)]
        self._by_start.put(key, (new, *others[:_BRANCHES]))
        return max(branches, key=lambda branch: branch[1], default=None)
