"""Where an exporter's spans wait to be sent, and the upkeep of the spool that holds them."""

import sqlite3
import threading
from contextlib import suppress
from pathlib import Path

from taskspan._base import clock
from taskspan._base.guard import is_interruption, warn_once
from taskspan._export import drops, lifecycle
from taskspan._export.drops import DropReason, Drops
from taskspan._export.otlp import spool
from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.http_transport import Result
from taskspan._export.otlp.open_folder import OpenFolder, spool_what_the_dead_left
from taskspan._export.otlp.queues import Batch, MemoryQueue, Queue
from taskspan._export.otlp.sender import POLL_SECONDS, Delivery, Sender
from taskspan._export.otlp.sqlite import DISK_ERRORS, BusyError, cause, is_damage

_MAX_MEMORY_BYTES = 32 * 2**20
# So that a disk that is slow to fail does not hold up every task.
_DISK_RETRY_SECONDS = 2.0
_OTHER_SPOOLS_SECONDS = 3600.0
_DEAD_PROCESSES_SECONDS = 5.0


class SpanDelivery(Delivery):
    """Holds the spans for one endpoint: in the spool, or in bounded memory while the disk takes none."""

    def __init__(self, endpoint: Endpoint, path: Path, max_bytes: float, max_days: float, delay: float) -> None:
        super().__init__(Sender(endpoint, self._on_rejected), delay)
        self.drops = Drops()
        self.spool = spool.Spool(path, endpoint.account, self.drops)
        self.open_folder = OpenFolder(path, endpoint.account, max_days * clock.DAY_SECONDS)
        self.wrote_to_disk = False
        self.to_adopt: list[tuple[str, int]] = []
        """Each service whose older batches are still to be taken over, with the id before which they count as older."""
        self._memory = MemoryQueue()
        self._moving = threading.Lock()
        """Held while batches move from memory to the spool, so that no two threads write the same batch."""
        self._max_bytes = max_bytes
        self._max_seconds = max_days * clock.DAY_SECONDS
        self._damaged = False
        self._disk_trouble: str | None = None
        self._retry_disk_at = 0.0
        self._expire_others_at = 0.0
        self._look_for_dead_at = 0.0
        self._lost: int | None = None
        """The spool's count of lost spans when it was last read."""

    def add(self, batch: Batch) -> None:
        if self._write(batch):
            self.notify()
        else:
            self._memory.add(batch)
            self.worker.wake()

    def move_to_disk(self) -> None:
        """Move the batches in memory to the spool, as far as the disk takes them, and apply the caps."""
        if self._memory and clock.wait_until(lambda: self._moving.acquire(blocking=False), lifecycle.lock_deadline()):
            try:
                self._memory.is_moving = True
                for batch in self._memory.all():
                    if self._memory.is_sending or not self._write(batch):
                        break
                    self._memory.remove([batch])
            finally:
                self._memory.is_moving = False
                self._moving.release()
        self.trim()

    def empty_memory(self) -> None:
        """Try the disk one last time, even for batches that are being sent, and drop what is still in memory."""
        self._retry_disk_at = 0
        self._memory.in_flight = ()
        self._memory.is_sending = False
        self.move_to_disk()
        self.drops.count(DropReason.EXIT, self._memory.trim(0))
        if not lifecycle.task_deadline.get():
            self._report()

    def waiting(self, flushing: bool) -> list[tuple[int, Queue]]:
        self.move_to_disk()
        if clock.monotonic() >= self._look_for_dead_at:
            self._look_for_dead_at = clock.monotonic() + _DEAD_PROCESSES_SECONDS
            spool_what_the_dead_left(self.spool.path.parent)
            spool.move_older_backlog(self.sender.endpoint, self.spool.path.parent)
        queues: list[tuple[int, Queue]] = []
        first_in_memory = self._memory.first_id()
        if first_in_memory is not None:
            queues.append((first_in_memory, self._memory))
        first_on_disk = self._first_on_disk(flushing)
        if first_on_disk is not None:
            queues.append((first_on_disk, self.spool))
        return queues

    def _first_on_disk(self, flushing: bool) -> int | None:
        """Repair and tidy the spool, and return the id of its first batch, or `None` if there is none."""
        try:
            if self._damaged:
                self.spool.repair()
                self._damaged = False
            # A full or read-only disk refuses these changes, and can still be read.
            with suppress(sqlite3.OperationalError):
                while self.to_adopt:
                    self.spool.adopt(*self.to_adopt[0])
                    del self.to_adopt[0]
                self.spool.expire(self._max_seconds)
            first = self.spool.first_id()
            if flushing or self._lost is None:
                # Another process may have sent our spans, and had some of them refused.
                lost = self.spool.lost()
                if self._lost is not None and lost > self._lost:
                    self.drops.fails_flush = True
                self._lost = lost
            return first
        except DISK_ERRORS as error:
            self._note(error)
            if self.wrote_to_disk or self._damaged or isinstance(error, BusyError):
                # Spans may be waiting there. With the lowest id, no flush takes them for delivered.
                return 0
            return None

    def _step(self) -> float:
        try:
            seconds = super()._step()
        except DISK_ERRORS as error:
            self._note(error)
            seconds = POLL_SECONDS / 10
        if self._idle and clock.monotonic() >= self._expire_others_at:
            self._expire_others_at = clock.monotonic() + _OTHER_SPOOLS_SECONDS
            spool.expire_others(self.spool.path, self._max_seconds)
        self._report()
        return seconds

    def _write(self, batch: Batch) -> bool:
        """Add a batch to the spool, and return whether the disk took it."""
        if clock.monotonic() < self._retry_disk_at or self._damaged:
            return False
        try:
            self.spool.add(batch, self._max_seconds)
        except DISK_ERRORS as error:
            self._note(error)
            if not (self._damaged or isinstance(error, BusyError)):
                self._retry_disk_at = clock.monotonic() + _DISK_RETRY_SECONDS
                self._disk_trouble = cause(error)
            return False
        self.wrote_to_disk = True
        return True

    def _note(self, error: Exception) -> None:
        """Remember that the spool needs repair if the error shows damage. A time limit of the host is raised again."""
        if is_interruption(error):
            raise error
        if is_damage(error):
            self._damaged = True

    def trim(self) -> None:
        """Drop the batches that are past the caps: by size and age in memory, and by size in the spool."""
        if self._memory:
            oldest_id = (clock.now() - self._max_seconds) * 1e9
            expired = self._memory.trim(float("inf"), oldest_id)
            self.drops.count(DropReason.EXPIRED, expired)
            evicted = self._memory.trim(min(self._max_bytes, _MAX_MEMORY_BYTES))
            self.drops.count(DropReason.MEMORY_FULL, evicted)
        try:
            self.spool.trim(self._max_bytes)
        except DISK_ERRORS as error:
            self._note(error)

    def _on_rejected(self, spans: int, result: Result) -> None:
        self.drops.count(DropReason.REJECTED, spans, result.summary)

    def _report(self) -> None:
        drops.report()
        if self._disk_trouble:
            warn_once(
                ("spool", self.spool.path.parent),
                "taskspan cannot write its spool %s (%s), so spans wait in memory and will not outlive the process. "
                "TASKSPAN_SPOOL_DIR names another folder.",
                self.spool.path,
                self._disk_trouble,
            )
