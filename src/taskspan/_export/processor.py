"""A span processor that keeps a burst whole, and has a task's spans on disk when the task ends."""

import logging
from collections.abc import Hashable, Iterable, Sequence
from weakref import WeakValueDictionary

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from taskspan import semconv
from taskspan._base import clock
from taskspan._base.guard import guarded, is_interruption
from taskspan._base.time_limits import time_limits
from taskspan._export import drops, foreign_content, lifecycle
from taskspan._export.drops import DropReason, Drops
from taskspan._export.provisional import Copier

_WAKE_AT = 128
_BATCH = 512
_MAX_WAITING = 100_000
_LOGGERS_OF_CAUGHT_ERRORS = ("opentelemetry.sdk.trace", "opentelemetry.exporter.otlp.proto.common._internal")

_Key = tuple[int, int]
"""A span's trace id, and the identity of its object."""


class LocalExporter(SpanExporter):
    """`export` touches only the local disk, and any number of threads may call it at once. It counts its own drops."""

    _target: Hashable
    """Equal for two exporters that deliver to one place."""

    def _idle(self) -> None:
        """Do, in the processor's thread, the work that the application should not wait for."""

    def _save_open(self, copies: Sequence[ReadableSpan]) -> None:
        """Put copies of open spans on disk, each in place of the one before. Called in every round."""

    def _forget_open(self, span_ids: Iterable[int]) -> None:
        """These spans are no longer open."""


def _raise_interruptions(record: logging.LogRecord) -> bool:
    """OpenTelemetry catches and logs even a job's time limit, around a processor and in its encoder. This raises it."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, Exception) and is_interruption(error):
        raise error
    return True


class TaskSpanProcessor(SpanProcessor):
    """Batch spans for `exporter`, and export them when a task ends.

    `OTLPExporter` and `JSONLExporter` only write to the local disk, so the thread that ends a task gives them that
    task's spans itself. Every other span, and every span for any other exporter, is exported by a background thread.
    """

    def __init__(self, exporter: SpanExporter) -> None:
        if isinstance(exporter, type) or not callable(getattr(exporter, "export", None)):
            raise ValueError(f"exporter must be a SpanExporter, such as OTLPExporter(); got {type(exporter).__name__}")
        self._exporter = exporter
        self._in_memory = type(exporter) is InMemorySpanExporter
        self._is_local = isinstance(exporter, LocalExporter) or self._in_memory
        self._closed = False
        self._copier: Copier | None = None
        self._after_fork()
        lifecycle.register(self)
        for name in _LOGGERS_OF_CAUGHT_ERRORS:
            logging.getLogger(name).addFilter(_raise_interruptions)
        self._worker.start()

    def _with_open_spans(self) -> "TaskSpanProcessor":
        """Only for `configure()`. A user may wrap a processor to filter its spans, and copies would pass that by."""
        self._copier = Copier()
        return self

    def _after_fork(self) -> None:
        self._copier = self._copier and Copier()
        # There is no lock, which a finalizer could wait on for ever. A thread claims a span by taking it out.
        self._waiting: dict[_Key, ReadableSpan] = {}
        self._exporting: dict[int, list[ReadableSpan]] = {}
        self._open: WeakValueDictionary[int, Span] = WeakValueDictionary()
        self._drops = Drops()
        self._worker = lifecycle.Worker("processor", self._step)

    @guarded
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        lifecycle.notice_fork()
        self._open[span.context.span_id] = span
        if self._copier and not self._worker.running:
            # A forked worker has no thread yet, and may hang before any of its spans has ended.
            self._worker.start()

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        if not (span.context and span.context.trace_flags.sampled):
            return
        lifecycle.notice_fork()
        self._open.pop(span.context.span_id, None)
        if len(self._waiting) >= _MAX_WAITING or (self._closed and not self._is_local):
            self._drops.count(DropReason.EXIT if self._closed else DropReason.MEMORY_FULL, 1)
            return
        self._waiting[span.context.trace_id, id(span)] = span
        lifecycle.hook_exits()
        self._worker.start()
        ends_task = self._ends_task(span)
        if self._is_local and (ends_task or self._closed or self._in_memory):
            self._write_trace(span.context.trace_id)
        elif ends_task or len(self._waiting) >= _WAKE_AT:
            self._worker.wake()

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """True if every span that has ended was delivered in time, and none was dropped since the last call."""
        return bool(self._flush(clock.monotonic() + timeout_millis / 1000))

    @guarded
    def shutdown(self) -> None:
        lifecycle.notice_fork()
        if self._closed:
            return
        self._closed, deadline = True, lifecycle.shutdown_deadline()
        self._before_exit(deadline)
        if self._is_local:
            self._exporter.shutdown()
        else:
            left, self._waiting = self._waiting, {}
            self._drops.count(DropReason.EXIT, len(left) + sum(map(len, self._exporting.copy().values())))
            drops.report()
            self._worker.call(self._exporter.shutdown, deadline + 0.1)
        self._worker.stop()

    def _before_exit(self, deadline: float) -> None:
        if self._is_local:
            self._export(list(self._waiting))
            self._await_exports(max(deadline, clock.monotonic() + 1))
        else:
            self._worker.call(lambda: None, deadline)
        drops.report()

    def _ends_task(self, span: ReadableSpan) -> bool:
        """A step with no open parent counts too: a call outside any agent, or a worker process's part of a task."""
        attributes = span.attributes or {}
        if semconv.GEN_AI_OPERATION_NAME not in attributes:
            return False
        has_open_parent = span.parent is not None and span.parent.span_id in self._open
        return not has_open_parent or attributes.get(semconv.TASKSPAN_AGENT_DEPTH) == 0

    def _write_trace(self, trace_id: int) -> None:
        """This runs in the application's thread, so it leaves other traces and slow masking to the background."""
        deadline = clock.monotonic() + time_limits.lock
        own = {key: span for key, span in self._waiting.copy().items() if key[0] == trace_id}
        token = lifecycle.task_deadline.set(deadline)
        try:
            self._export(
                [key for key in own if self._closed or self._in_memory or not foreign_content.is_slow(own[key])]
            )
        finally:
            lifecycle.task_deadline.reset(token)
            if any(key in self._waiting for key in own):
                self._worker.wake()
        self._await_exports(deadline, trace_id)

    def _await_exports(self, deadline: float, trace_id: int | None = None) -> bool:
        """Wait for the spans that other threads are exporting now, or only for those of one trace."""
        awaited = {
            key: batch
            for key, batch in self._exporting.copy().items()
            if trace_id is None or any(span.context and span.context.trace_id == trace_id for span in batch)
        }
        return clock.wait_until(lambda: awaited.keys().isdisjoint(list(self._exporting)), deadline)

    @guarded
    def _flush(self, deadline: float) -> bool:
        lifecycle.notice_fork()

        def flush_exporter() -> bool:
            # The base class's method gives None, and some exporters have none.
            flush = getattr(self._exporter, "force_flush", lambda _: True)
            return flush(int(clock.seconds_until(deadline) * 1000)) is not False

        if self._is_local:
            in_time = self._worker.call(lambda: None, deadline)
            if not self._worker.running:
                self._export(list(self._waiting))
                in_time = True
            in_time = self._await_exports(deadline) and in_time
            delivered = flush_exporter() and in_time
        else:
            delivered = self._worker.call(flush_exporter, deadline)
        return self._drops.none_since_last_flush() and delivered

    def _step(self) -> float:
        self._export(list(self._waiting), in_worker=True)
        drops.report()
        if isinstance(self._exporter, LocalExporter):
            self._exporter._idle()
            if self._copier:
                wait = self._copy_open(self._copier, self._exporter)
                return max(time_limits.shortest_tick, min(time_limits.longest_tick, wait))
        return time_limits.longest_tick

    def _copy_open(self, copier: Copier, exporter: LocalExporter) -> float:
        # Listing the references is one operation, so other threads may start and end spans meanwhile.
        spans = filter(None, (reference() for reference in self._open.valuerefs()))
        copies, wait = copier.due({span.context.span_id: span for span in spans})
        exporter._save_open(copies)
        if ended := copier.ended(self._open):
            # Their final spans go first, so that a kill at any moment leaves one or the other.
            self._export(list(self._waiting), in_worker=True)
            exporter._forget_open(ended)
        return wait

    def _export(self, keys: list[_Key], *, in_worker: bool = False) -> None:
        for start in range(0, len(keys), _BATCH):
            self._export_batch(keys[start : start + _BATCH], in_worker)

    def _export_batch(self, keys: Iterable[_Key], in_worker: bool) -> None:
        claimed: dict[_Key, ReadableSpan] = {}
        batch: list[ReadableSpan] = []
        name = id(batch)
        try:
            self._exporting[name] = batch
            for key in keys:
                if (span := self._waiting.pop(key, None)) is not None:
                    claimed[key] = span
                    batch.append(span)
            failed = batch and self._exporter.export(batch) is SpanExportResult.FAILURE
            if failed and not isinstance(self._exporter, LocalExporter):
                self._drops.count(DropReason.EXPORT_FAILED, len(batch))
        except BaseException as error:
            if in_worker and isinstance(error, Exception):
                self._drops.count(DropReason.EXPORT_FAILED, len(batch), type(error).__name__)
            else:
                # It may be Ctrl-C or a time limit. The background thread or the shutdown will try these again.
                self._waiting.update(claimed)
                raise
        finally:
            del self._exporting[name]
