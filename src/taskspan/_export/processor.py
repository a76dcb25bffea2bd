"""The span processor, which batches spans and has a task's spans on disk when the task ends.

A span is in one of three collections: `_open` from its start, `_waiting` from its end, and `_exporting` while a thread
has it in a batch. No lock guards them, since a finalizer that ends a span could wait on that lock for ever. A thread
claims a span by popping it from `_waiting`, which is atomic, so no two threads export the same span.
"""

import logging
from collections.abc import Hashable, Iterable, Sequence
from weakref import WeakValueDictionary

from opentelemetry.context import Context, get_current
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor
from opentelemetry.sdk.trace.export import SpanExporter, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from taskspan import semconv
from taskspan._base import clock
from taskspan._base.guard import guarded, is_interruption
from taskspan._base.time_limits import time_limits
from taskspan._content.choices import choice_in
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
    """An exporter that is quick enough to be called from a thread of the application.

    Its `export` touches only the local disk, and any number of threads may call it at once. It counts its own drops.
    """

    _target: Hashable
    """Equal for two exporters that deliver to one place."""

    def _idle(self) -> None:
        """Do, in the processor's thread, the work that the application should not wait for."""

    def _save_open(self, copies: Sequence[ReadableSpan]) -> None:
        """Put copies of open spans on disk, each in place of the one before. Called in every round."""

    def _forget_open(self, span_ids: Iterable[int]) -> None:
        """Remove the copies of these spans, which are no longer open."""


def _raise_interruptions(record: logging.LogRecord) -> bool:
    """A logging filter that raises a job's time limit again after OpenTelemetry has caught it.

    OpenTelemetry catches and logs every exception, both around a processor and in its encoder.
    """
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, Exception) and is_interruption(error):
        raise error
    return True


class TaskSpanProcessor(SpanProcessor):
    """Batch spans for `exporter`, and export them when a task ends.

    `OTLPExporter` and `JSONLExporter` only write to the local disk, so the thread that ends a task gives them that
    task's spans itself. Every other span, and every span for any other exporter, is exported by a background thread.

    Args:
        exporter: Any OpenTelemetry `SpanExporter`.

    Raises:
        ValueError: If `exporter` is a class, or has no `export` method.

    Example:
        ```python
        provider = TracerProvider()
        provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.OTLPExporter("http://localhost:4318")))
        ```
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
        """Also keep copies of open spans on disk.

        Only `configure()` turns this on. A user may wrap a processor to filter its spans, and copies would bypass that.
        """
        self._copier = Copier()
        return self

    def _after_fork(self) -> None:
        """Start with no spans and a new worker, both in a new processor and in a forked child."""
        if self._copier:
            self._copier = Copier()
        self._waiting: dict[_Key, ReadableSpan] = {}
        self._exporting: dict[int, list[ReadableSpan]] = {}
        self._open: WeakValueDictionary[int, Span] = WeakValueDictionary()
        self._drops = Drops()
        self._worker = lifecycle.Worker("processor", self._step)

    @guarded
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        """Note that a span is open. The SDK calls this.

        Args:
            span: The span that has started.
            parent_context: The context in which it started, which has the content mode of the agent around it.
        """
        lifecycle.notice_fork()
        self._open[span.context.span_id] = span
        foreign_content.note_choice(span, choice_in(get_current() if parent_context is None else parent_context))
        if self._copier and not self._worker.running:
            # A forked worker has no thread yet, and may hang before any of its spans has ended.
            self._worker.start()

    @guarded
    def on_end(self, span: ReadableSpan) -> None:
        """Queue a sampled span, and export its trace if the span ends a task. The SDK calls this.

        Args:
            span: The span that has ended.
        """
        if not (span.context and span.context.trace_flags.sampled):
            return
        lifecycle.notice_fork()
        # The SDK gives a copy of the span that it started.
        started = self._open.pop(span.context.span_id, None)
        foreign_content.note_choice(span, foreign_content.choice_of(started))
        foreign_content.note_end(span)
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
        """Export the waiting spans, and flush the exporter.

        Args:
            timeout_millis: The longest time to wait, in milliseconds.

        Returns:
            `True` if every span that has ended was delivered in time, and none was dropped since the last call.
        """
        return bool(self._flush(clock.monotonic() + timeout_millis / 1000))

    @guarded
    def shutdown(self) -> None:
        """Export the waiting spans for a short time, and shut the exporter down. A second call does nothing."""
        lifecycle.notice_fork()
        if self._closed:
            return
        deadline = lifecycle.shutdown_deadline()
        self._closed = True
        self._before_exit(deadline)
        if self._is_local:
            self._exporter.shutdown()
        else:
            abandoned, self._waiting = self._waiting, {}
            still_exporting = sum(len(batch) for batch in self._exporting.copy().values())
            self._drops.count(DropReason.EXIT, len(abandoned) + still_exporting)
            drops.report()
            self._worker.call(self._exporter.shutdown, deadline + 0.1)
        self._worker.stop()

    def _before_exit(self, deadline: float) -> None:
        if self._is_local:
            self._export(list(self._waiting))
            self._await_exports(max(deadline, clock.monotonic() + 1))
        else:
            # The worker exports all that waits before it runs a job, so an empty job is enough.
            self._worker.call(lambda: None, deadline)
        drops.report()

    def _ends_task(self, span: ReadableSpan) -> bool:
        """Return whether the span is a top-level agent, or a step with no open parent.

        The latter is a call outside any agent, or a worker process's part of a task.
        """
        attributes = span.attributes or {}
        if semconv.GEN_AI_OPERATION_NAME not in attributes:
            return False
        has_open_parent = span.parent is not None and span.parent.span_id in self._open
        return not has_open_parent or attributes.get(semconv.TASKSPAN_AGENT_DEPTH) == 0

    def _write_trace(self, trace_id: int) -> None:
        """Export one trace in the application's thread. Spans that are slow to mask are left to the background."""
        deadline = clock.monotonic() + time_limits.lock
        trace_spans = {key: span for key, span in self._waiting.copy().items() if key[0] == trace_id}
        token = lifecycle.task_deadline.set(deadline)
        try:
            keys = []
            for key, span in trace_spans.items():
                if self._closed or self._in_memory or not foreign_content.is_slow(span):
                    keys.append(key)
            self._export(keys)
        finally:
            lifecycle.task_deadline.reset(token)
            if any(key in self._waiting for key in trace_spans):
                self._worker.wake()
        self._await_exports(deadline, trace_id)

    def _await_exports(self, deadline: float, trace_id: int | None = None) -> bool:
        """Wait for the spans that other threads are exporting now, or only for those of one trace."""
        # Holding each batch keeps its id from being given to a later batch.
        awaited = {}
        for batch_id, batch in self._exporting.copy().items():
            if trace_id is None or any(span.context and span.context.trace_id == trace_id for span in batch):
                awaited[batch_id] = batch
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
                # There is no thread after a shutdown, or while Python exits.
                self._export(list(self._waiting))
                in_time = True
            in_time = self._await_exports(deadline) and in_time
            delivered = flush_exporter() and in_time
        else:
            delivered = self._worker.call(flush_exporter, deadline)
        return self._drops.none_since_last_flush() and delivered

    def _step(self) -> float:
        """Do one round of the background thread's work, and return the seconds until the next round."""
        self._export(list(self._waiting), in_worker=True)
        drops.report()
        if isinstance(self._exporter, LocalExporter):
            self._exporter._idle()
            if self._copier:
                wait = self._copy_open(self._copier, self._exporter)
                return max(time_limits.shortest_tick, min(time_limits.longest_tick, wait))
        return time_limits.longest_tick

    def _copy_open(self, copier: Copier, exporter: LocalExporter) -> float:
        """Bring the copies of open spans up to date, and return the seconds until another copy is due."""
        # Listing the references is one operation, so other threads may start and end spans meanwhile.
        spans = filter(None, (reference() for reference in self._open.valuerefs()))
        copies, wait = copier.due({span.context.span_id: span for span in spans})
        exporter._save_open(copies)
        ended = copier.ended(self._open)
        if ended:
            # Their final spans go first, so that a kill at any moment leaves one or the other.
            self._export(list(self._waiting), in_worker=True)
            exporter._forget_open(ended)
        return wait

    def _export(self, keys: list[_Key], *, in_worker: bool = False) -> None:
        for start in range(0, len(keys), _BATCH):
            self._export_batch(keys[start : start + _BATCH], in_worker)

    def _export_batch(self, keys: Iterable[_Key], in_worker: bool) -> None:
        """Claim and export those spans of `keys` that no other thread has claimed."""
        claimed: dict[_Key, ReadableSpan] = {}
        batch: list[ReadableSpan] = []
        batch_id = id(batch)
        try:
            self._exporting[batch_id] = batch
            for key in keys:
                span = self._waiting.pop(key, None)
                if span is not None:
                    claimed[key] = span
                    batch.append(span)
            if not batch:
                return
            failed = self._exporter.export(batch) is SpanExportResult.FAILURE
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
            del self._exporting[batch_id]
