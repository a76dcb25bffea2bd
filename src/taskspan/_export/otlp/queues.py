"""What waits to be sent: batches, the interface of a queue of them, and the queue in memory."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from taskspan._base import clock


class Batch(NamedTuple):
    """A serialized OTLP request. Payloads that are joined end to end are a request too.

    Its id is the time at which it was made, in nanoseconds. It owns as many ids from there as it has spans, so that
    its halves keep its age and its place in the queue.
    """

    id: int
    spans: int
    payload: bytes
    service: str = ""


_next_id = 0


def new_batch(payload: bytes, spans: int, service: str = "") -> Batch:
    """Make a batch whose id is the present time, or the next free id if the clock has not moved on."""
    global _next_id
    batch_id = max(clock.time_ns(), _next_id)
    _next_id = batch_id + spans
    return Batch(batch_id, spans, payload, service)


def last_id() -> int:
    """Return an id that no waiting span exceeds. The margin is for ids that were raised to avoid a collision."""
    return max(clock.time_ns(), _next_id) + 100_000


class Queue(Protocol):
    """Batches in the order of their ids. A `Sender` empties a queue, whether in memory or on disk."""

    in_flight: Collection[int]
    """The batches that are being sent, which a size cap must leave alone."""

    def oldest(self, max_bytes: int, skip: Collection[int] = ()) -> list[Batch]:
        """Return the first batch, and those after it that fit with it in `max_bytes`. Ids in `skip` are left out."""

    def first_id(self) -> int | None:
        """Return the lowest id, or `None` if the queue is empty."""

    def remove(self, batches: Sequence[Batch], *, lost: int = 0) -> None:
        """Remove batches that are done with. `lost` is the number of their spans that were not delivered."""

    def replace(self, batch: Batch, halves: Sequence[Batch]) -> None:
        """Put `halves` in the place of `batch`, unless that batch has left the queue."""

    def sending(self) -> AbstractContextManager[bool]:
        """Take the sole right to send for a block. Yields `False` while someone else is using the batches."""


class MemoryQueue:
    """A `Queue` in memory. Threads and finalizers need no lock, since each change is one operation on a dict."""

    def __init__(self) -> None:
        self.in_flight: Collection[int] = ()
        self.is_sending = False
        self.is_moving = False
        """A batch that was sent while it moved to the spool would go twice. Each side sets its flag, then checks."""

        self._batches: dict[int, Batch] = {}

    def __len__(self) -> int:
        return len(self._batches)

    def add(self, batch: Batch) -> None:
        """Add a batch, under the next free id if another thread has taken its own."""
        while self._batches.setdefault(batch.id, batch) is not batch:
            batch = batch._replace(id=batch.id + 1)

    def all(self) -> list[Batch]:
        return sorted(self._batches.copy().values())

    def oldest(self, max_bytes: int, skip: Collection[int] = ()) -> list[Batch]:
        batches: list[Batch] = []
        size = 0
        for batch in self.all():
            if batch.id in skip:
                continue
            size += len(batch.payload)
            if batches and size > max_bytes:
                break
            batches.append(batch)
        return batches

    def first_id(self) -> int | None:
        return min(self._batches.copy(), default=None)

    def remove(self, batches: Sequence[Batch], *, lost: int = 0) -> None:
        for batch in batches:
            self._batches.pop(batch.id, None)

    def replace(self, batch: Batch, halves: Sequence[Batch]) -> None:
        if batch.id in self._batches:
            self._batches.update({half.id: half for half in halves})

    @contextmanager
    def sending(self) -> Iterator[bool]:
        try:
            self.is_sending = True
            yield not self.is_moving
        finally:
            self.is_sending = False

    def trim(self, max_bytes: float, before_id: float = 0) -> int:
        """Drop the batches older than `before_id`, and the oldest beyond `max_bytes`. Gives the number of spans."""
        dropped = 0
        size = 0
        for batch in reversed(self.all()):
            size += len(batch.payload)
            is_past_cap = size > max_bytes or batch.id < before_id
            if not is_past_cap or batch.id in self.in_flight:
                continue
            # Another thread may have removed the batch meanwhile.
            if self._batches.pop(batch.id, None):
                dropped += batch.spans
        return dropped
