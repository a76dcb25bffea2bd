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
    global _next_id
    id_ = max(clock.time_ns(), _next_id)
    _next_id = id_ + spans
    return Batch(id_, spans, payload, service)


def last_id() -> int:
    """No span that waits now has a higher id. The margin is for ids that were raised to avoid a collision."""
    return max(clock.time_ns(), _next_id) + 100_000


class Queue(Protocol):
    in_flight: Collection[int]
    """The batches that are being sent, which a size cap must leave alone."""

    def oldest(self, max_bytes: int, skip: Collection[int] = ()) -> list[Batch]:
        """The first batch, and those after it that fit with it in `max_bytes`."""

    def first_id(self) -> int | None: ...

    def remove(self, batches: Sequence[Batch], *, lost: int = 0) -> None:
        """`lost` of their spans were not delivered."""

    def replace(self, batch: Batch, halves: Sequence[Batch]) -> None: ...

    def sending(self) -> AbstractContextManager[bool]:
        """Gives `False` while another process sends from this queue."""


class MemoryQueue:
    """Safe for threads and finalizers without a lock, since each change is one operation on a dict."""

    def __init__(self) -> None:
        self.in_flight: Collection[int] = ()
        self.is_sending = self.is_moving = False
        """A batch that was sent while it moved to the spool would go twice. Each side sets its flag, then checks."""

        self._batches: dict[int, Batch] = {}

    def __len__(self) -> int:
        return len(self._batches)

    def add(self, batch: Batch) -> None:
        while self._batches.setdefault(batch.id, batch) is not batch:
            batch = batch._replace(id=batch.id + 1)

    def all(self) -> list[Batch]:
        return sorted(self._batches.copy().values())

    def oldest(self, max_bytes: int, skip: Collection[int] = ()) -> list[Batch]:
        found: list[Batch] = []
        for batch in self.all():
            if batch.id not in skip:
                max_bytes -= len(batch.payload)
                if found and max_bytes < 0:
                    break
                found.append(batch)
        return found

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
        for batch in reversed(self.all()):
            max_bytes -= len(batch.payload)
            if (max_bytes < 0 or batch.id < before_id) and batch.id not in self.in_flight:
                dropped += batch.spans if self._batches.pop(batch.id, None) else 0
        return dropped
