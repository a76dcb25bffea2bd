"""Which part of a history an earlier span has already recorded."""

from collections import deque
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from taskspan._base.clock import DAY_SECONDS
from taskspan._base.recent import Recent
from taskspan._messages.hashes import digest

_BRANCHES = 32


def shared_length(first: Sequence[Any], second: Sequence[Any]) -> int:
    """Count the leading items that two sequences have in common."""
    length = min(len(first), len(second))
    if first[:length] == second[:length]:
        return length
    return next(index for index in range(length) if first[index] != second[index])


class Digests:
    """A digest for each message of a history, worked out again only for the messages that differ from last time."""

    def __init__(self) -> None:
        self._slots: deque[list[tuple[list[Any], list[int]]]] = deque(maxlen=8)
        """A slot for each recent history, which is recognized by its first message.

        A slot holds a single pair of messages and digests. The pair is replaced whole, which is safe without a lock.
        """

    def of(self, messages: list[Any]) -> list[int]:
        """Return a digest for each message. New messages are kept, so they must be copies that nobody changes."""
        # The deque is copied because another thread may add a slot meanwhile.
        for slot in tuple(self._slots):
            earlier_messages, earlier_digests = slot[0]
            if earlier_messages[:1] != messages[:1]:
                continue
            shared = shared_length(earlier_messages, messages)
            new_messages = messages[shared:]
            digests = earlier_digests[:shared] + [digest(message) for message in new_messages]
            # The SDK copies the whole history for each call. Keeping the older copies lets the new ones go at once.
            slot[0] = (earlier_messages[:shared] + new_messages, digests)
            return digests

        digests = [digest(message) for message in messages]
        self._slots.appendleft([(list(messages), digests)])
        return digests


class RecordedInput(NamedTuple):
    """The input of a chat span that was exported with content."""

    span_id: int
    digests: list[int]
    prompt_hash: str | None
    tools_hash: str | None


class RecordedInputs:
    """The inputs that recent chat spans recorded, by agent run and first message."""

    def __init__(self) -> None:
        self._by_start = Recent[tuple[RecordedInput, ...]](2048, DAY_SECONDS)

    def add(self, run: Hashable, new: RecordedInput) -> tuple[RecordedInput, int] | None:
        """Remember `new`. Return the earlier input of `run` that shares most leading messages, and how many."""
        if not new.digests:
            return None
        key = (run, new.digests[0])
        earlier_inputs = self._by_start.get(key) or ()
        branches = [(other, shared_length(other.digests, new.digests)) for other in earlier_inputs]
        # An input that the new one contains whole has nothing more to offer.
        others = [other for other, shared in branches if shared < len(other.digests)]
        self._by_start.put(key, (new, *others[:_BRANCHES]))
        return max(branches, key=lambda branch: branch[1], default=None)
