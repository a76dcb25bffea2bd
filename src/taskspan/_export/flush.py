"""A flush that keeps its timeout and tells the truth, whoever's processors deliver.

The SDK's processors and metric readers wait for as long as their exporter does, and report success whatever it said.
So they are flushed in threads, and their exporters are watched until the flush returns.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from opentelemetry.sdk.metrics.export import MetricExportResult
from opentelemetry.sdk.trace.export import SpanExportResult

from taskspan._base import clock
from taskspan._export import drops, lifecycle
from taskspan._export.processor import LocalExporter, TaskSpanProcessor

_MAX_SECONDS = clock.DAY_SECONDS

_patching = threading.RLock()


def processors(provider: object) -> tuple[Any, ...]:
    """Return a tracer provider's span processors. The SDK has no public way to list them."""
    composite = getattr(provider, "_active_span_processor", None)
    return tuple(getattr(composite, "_span_processors", ()))


def exporter_of(processor: object) -> Any:
    """Return a processor's exporter, or `None` if the processor is neither ours nor one of the SDK's."""
    if isinstance(processor, TaskSpanProcessor):
        return processor._exporter
    return getattr(processor, "span_exporter", None)


def _metric_exporters(provider: object) -> list[Any]:
    """Return the exporter of each metric reader, with `None` for a reader that is scraped."""
    consumer = getattr(provider, "_measurement_consumer", None)
    readers = getattr(consumer, "_reader_storages", ())
    return [getattr(reader, "_exporter", None) for reader in readers]


def flush_providers(
    tracer_provider: object, metrics: object, timeout: float, wait_until_recorded: Callable[[float], bool]
) -> bool:
    """Flush spans and metrics, and return whether all were delivered within `timeout` seconds.

    All flush at once, so that an outage of one holds back no other. `metrics` is anything with a `force_flush`.
    `wait_until_recorded` takes a deadline, and says whether `metrics` had every measurement by then.
    """
    deadline = clock.monotonic() + min(max(0, timeout), _MAX_SECONDS)
    lifecycle.notice_fork()
    drops.report()
    with ExitStack() as watches:
        checks: list[Callable[[], bool]] = []
        for processor in processors(tracer_provider) or [tracer_provider]:
            exporter = exporter_of(processor)
            if isinstance(processor, TaskSpanProcessor):
                # It needs no new thread, which Python would refuse to a flush from `atexit`.
                processor._worker.wake()
                checks.append(partial(_flush, [processor], deadline))
            elif isinstance(exporter, LocalExporter):
                checks.append(_flush_in_thread([processor, exporter], deadline))
            else:
                none_failed = watches.enter_context(_watching(exporter))
                checks.append(_flush_in_thread([processor], deadline))
                checks.append(none_failed)
        metric_checks = [watches.enter_context(_watching(exporter)) for exporter in _metric_exporters(metrics)]
        # The order matters: a check for failed exports must follow the wait for the flush.
        checks.append(_flush_in_thread([metrics], deadline, wait_until_recorded))
        checks.extend(metric_checks)
        reports = drops.reports
        results = [check() for check in checks]
    if drops.reports != reports:
        # The count of dropped spans has changed meanwhile.
        _flush_in_thread([metrics], deadline)()
    return all(results)


def _flush(targets: list[Any], deadline: float) -> bool:
    flushes = [target.force_flush for target in targets if hasattr(target, "force_flush")]
    results = [flush(int(clock.seconds_until(deadline) * 1000)) for flush in flushes]
    # Many exporters return `None` on success.
    return False not in results


def _flush_in_thread(
    targets: list[Any], deadline: float, wait_until_ready: Callable[[float], bool] = lambda deadline: True
) -> Callable[[], bool]:
    """Start to flush. Gives a function that waits, and says whether that succeeded in time."""
    results: list[bool] = []

    def job() -> bool:
        was_ready = wait_until_ready(deadline)
        return _flush(targets, deadline) and was_ready

    if not any(hasattr(target, "force_flush") for target in targets):
        return lambda: True
    if not lifecycle.start_thread("flush", lambda: results.append(lifecycle.succeeds(job))):
        return lambda: False
    return lambda: clock.wait_until(lambda: results, deadline) and results[0]


class _Watch:
    """Stands in for an exporter's `export` while any flush runs, and counts its failures."""

    def __init__(self, exporter: Any) -> None:
        self.own_attribute = vars(exporter).get("export")
        """An `export` that was set on the instance itself, which is put back afterwards."""
        self.flushes = 0
        self.failures = 0
        self._export = exporter.export

    def __call__(self, *args: Any, **kwargs: Any) -> object:
        result: object = SpanExportResult.FAILURE
        try:
            result = self._export(*args, **kwargs)
            return result
        finally:
            if result is SpanExportResult.FAILURE or result is MetricExportResult.FAILURE:
                self.failures += 1


@contextmanager
def _watching(exporter: Any) -> Iterator[Callable[[], bool]]:
    """Watch an exporter during the block, and yield a function that says whether no export has failed.

    Flushes that overlap share one `_Watch`, and the last of them takes it away.
    """
    if not (hasattr(exporter, "export") and isinstance(getattr(exporter, "__dict__", None), dict)):
        yield lambda: True
        return
    with _patching:
        watch = exporter.export if isinstance(exporter.export, _Watch) else _Watch(exporter)
        vars(exporter)["export"] = watch
        watch.flushes += 1
    before = watch.failures
    try:
        yield lambda: watch.failures == before
    finally:
        with _patching:
            watch.flushes -= 1
            if not watch.flushes and vars(exporter).get("export") is watch:
                del vars(exporter)["export"]
                if watch.own_attribute:
                    vars(exporter)["export"] = watch.own_attribute
