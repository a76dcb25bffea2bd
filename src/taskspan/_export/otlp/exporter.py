"""OTLP delivery that outlasts an outage: spans go to a spool, and a thread sends them from there."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from taskspan._base import clock
from taskspan._base.environment import DAY_SECONDS, folder_argument
from taskspan._base.guard import guarded, is_interruption, warn_once
from taskspan._export import drops, encoding, lifecycle
from taskspan._export.drops import DropReason, Drops
from taskspan._export.otlp import spool
from taskspan._export.otlp.config import Endpoint, resolve
from taskspan._export.otlp.http_transport import Result
from taskspan._export.otlp.open_folder import OpenFolder, spool_what_the_dead_left
from taskspan._export.otlp.queues import Batch, MemoryQueue, Queue, new_batch
from taskspan._export.otlp.sender import POLL_SECONDS, Delivery, Sender
from taskspan._export.otlp.sqlite import DISK_ERRORS, BusyError, cause, is_damage
from taskspan._export.processor import LocalExporter

_BATCH_BYTES = 2**20
_SHARED_ROW_BYTES = 8192
_MAX_MEMORY_BYTES = 32 * 2**20
# Tasks that end close together share a request.
_DELAY_SECONDS = 0.1
# Forked workers are often ended without notice. In the middle of a request that would send spans twice, so a worker
# gives its parent the first chance.
_DELAY_IN_CHILD_SECONDS = 3.0
# So that a disk that is slow to fail does not hold up every task.
_DISK_RETRY_SECONDS = 2.0
_LEFT_FOR_METRICS_SECONDS = 0.3
_OTHER_SPOOLS_SECONDS = 3600.0
_DEAD_PROCESSES_SECONDS = 5.0


class OTLPExporter(LocalExporter):
    """Deliver spans over OTLP at least once, by way of a spool on disk.

    `endpoint` is a base URL and `protocol` is `"http/protobuf"` or `"grpc"`; these, `headers`, TLS, compression and
    the timeout default to the `OTEL_EXPORTER_OTLP_*` variables. The spool is in `spool_dir`, else in
    `TASKSPAN_SPOOL_DIR`, else in the user's state folder. Past `max_bytes` (256 MiB) or `max_days` (7) its oldest
    spans are dropped.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        protocol: str | None = None,
        headers: Mapping[str, str] | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        max_bytes: int | None = None,
        max_days: float | None = None,
    ) -> None:
        self._endpoint = resolve("traces", endpoint, protocol, headers)
        self._caps = spool.caps(max_bytes, max_days)
        directory = spool.default_directory() if spool_dir is None else folder_argument("spool_dir", spool_dir)
        self._path = spool.path_for(self._endpoint, directory)
        self._target = self._endpoint.identity
        self._closed = self._closed_empty = False
        self._services: set[str] = set()
        self._started = clock.time_ns()
        self._delivery = _SpanDelivery(self._endpoint, self._path, *self._caps, _DELAY_SECONDS)
        lifecycle.register(self)
        # At once, for what an earlier process left.
        self._delivery.worker.start()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Success means that the spans are in the spool. `force_flush` says whether they were delivered."""
        return SpanExportResult.SUCCESS if self._store(spans) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """True if the spool's spans were delivered in time, and none was dropped since the last call."""
        lifecycle.notice_fork()
        deadline = clock.monotonic() + timeout_millis / 1000
        delivered = self._closed_empty if self._closed else self._delivery.wait(deadline)
        return self._delivery.drops.none_since_last_flush() and delivered

    @guarded
    def shutdown(self) -> None:
        """Send for little over a second. What is left, or comes later, stays in the spool for the next process."""
        lifecycle.notice_fork()
        deadline = lifecycle.shutdown_deadline()
        self._before_exit(deadline)
        self._closed = True
        self._delivery.worker.stop(min(deadline, clock.monotonic() + 0.1))
        self._delivery.open_folder.remove_if_empty()

    def _save_open(self, copies: Sequence[ReadableSpan]) -> None:
        self._delivery.open_folder.write(copies)

    def _forget_open(self, span_ids: Iterable[int]) -> None:
        self._delivery.open_folder.remove(span_ids)

    def _idle(self) -> None:
        # The sender does this too, but may be waiting for the endpoint.
        self._delivery.move_to_disk()

    def _after_fork(self) -> None:
        self._delivery.spool.close()
        self._delivery.open_folder.let_go()
        self._delivery = _SpanDelivery(self._endpoint, self._path, *self._caps, _DELAY_IN_CHILD_SECONDS)

    def _before_exit(self, deadline: float) -> None:
        if not self._closed:
            delivery = self._delivery
            self._closed_empty = delivery.wait(deadline - _LEFT_FOR_METRICS_SECONDS, closing=True)
            if not self._closed_empty and (delivery.sender.failure or delivery.wrote_to_disk):
                delivery.warn_of_outage()
            delivery.empty_memory()

    def _serve(self, resource: Resource) -> str:
        """Learn whose spans these are, so as to send what that service left in the spool under other credentials."""
        service = ascii(resource.attributes.get(SERVICE_NAME))
        if service not in self._services:
            self._services.add(service)
            self._delivery.to_adopt.append((service, self._started))
        return service

    @guarded
    def _store(self, spans: Sequence[ReadableSpan]) -> bool:
        lifecycle.notice_fork()
        delivery, max_bytes, stored = self._delivery, self._caps[0], 0
        # Batches are small beside the cap, so that reaching it costs few spans.
        for payload, count in _payloads(spans, int(min(_BATCH_BYTES, max_bytes / 16)), delivery.drops):
            if len(payload) > encoding.MAX_REQUEST_BYTES:
                delivery.drops.count(DropReason.TOO_LARGE, count)
            elif len(payload) > max_bytes:
                delivery.drops.count(DropReason.SPOOL_FULL, count)
            else:
                delivery.add(new_batch(payload, count, self._serve(spans[0].resource)))
                stored += count
        self._forget_open(span.context.span_id for span in spans if span.context)
        if self._closed:
            self._closed_empty = False
            delivery.empty_memory()
        elif not lifecycle.task_deadline.get():
            # Dropping old spans is left to our own threads, so that the end of a task costs the same at the cap.
            delivery.trim()
        return stored == len(spans)


def _payloads(spans: Sequence[ReadableSpan], max_bytes: int, losses: Drops) -> Iterator[tuple[bytes, int]]:
    """Each with its number of spans. Only small traces share a row, so that a damaged row costs little."""
    gathered, total = b"", 0
    for _, request in encoding.encode_traces(spans, losses):
        for payload, count in encoding.pieces(request, max_bytes):
            if total and len(gathered) + len(payload) > min(_SHARED_ROW_BYTES, max_bytes):
                yield gathered, total
                gathered, total = b"", 0
            gathered, total = gathered + payload, total + count
    if total:
        yield gathered, total


class _SpanDelivery(Delivery):
    """Spans wait in the spool, or in bounded memory while the disk takes none."""

    def __init__(self, endpoint: Endpoint, path: Path, max_bytes: float, max_days: float, delay: float) -> None:
        super().__init__(Sender(endpoint, self._on_rejected), delay)
        self.drops = Drops()
        self.spool = spool.Spool(path, endpoint.account, self.drops)
        self.open_folder = OpenFolder(path, endpoint.account, max_days * DAY_SECONDS)
        self.wrote_to_disk = False
        self.to_adopt: list[tuple[str, int]] = []
        self._memory = MemoryQueue()
        self._moving = threading.Lock()
        self._max_bytes, self._max_seconds = max_bytes, max_days * DAY_SECONDS
        self._damaged = False
        self._disk_trouble: str | None = None
        self._retry_disk_at = self._expire_others_at = self._look_for_dead_at = 0.0
        self._lost: int | None = None

    def add(self, batch: Batch) -> None:
        if self._write(batch):
            self.notify()
        else:
            self._memory.add(batch)
            self.worker.wake()

    def move_to_disk(self) -> None:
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
        """The last chance for what is in memory."""
        self._retry_disk_at, self._memory.in_flight, self._memory.is_sending = 0, (), False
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
        in_memory = self._memory.first_id()
        firsts: list[tuple[int | None, Queue]] = [
            (in_memory, self._memory),
            (self._first_on_disk(flushing), self.spool),
        ]
        return [(first, queue) for first, queue in firsts if first is not None]

    def _first_on_disk(self, flushing: bool) -> int | None:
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
                self.drops.fails_flush |= self._lost is not None and lost > self._lost
                self._lost = lost
            return first
        except DISK_ERRORS as error:
            self._note(error)
            # Spans may be waiting there. With the lowest id, no flush takes them for delivered.
            return 0 if self.wrote_to_disk or self._damaged or isinstance(error, BusyError) else None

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
        if is_interruption(error):
            raise error
        self._damaged |= is_damage(error)

    def trim(self) -> None:
        if self._memory:
            oldest_id = (clock.now() - self._max_seconds) * 1e9
            self.drops.count(DropReason.EXPIRED, self._memory.trim(float("inf"), oldest_id))
            self.drops.count(DropReason.MEMORY_FULL, self._memory.trim(min(self._max_bytes, _MAX_MEMORY_BYTES)))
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
                *(self.spool.path, self._disk_trouble),
            )
