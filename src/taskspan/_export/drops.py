"""Spans that were dropped: counted by reason in a metric, with one warning for each reason."""

from collections import deque
from enum import StrEnum

from opentelemetry import metrics

from taskspan import semconv
from taskspan._base.guard import warn_once
from taskspan.semconv._instruments import INSTRUMENTS


class DropReason(StrEnum):
    REJECTED = "rejected"
    TOO_LARGE = "too_large"
    UNENCODABLE = "unencodable"
    SPOOL_FULL = "spool_full"
    EXPIRED = "expired"
    MEMORY_FULL = "memory_full"
    DAMAGED = "damaged"
    EXIT = "exit"
    WRITE_FAILED = "write_failed"
    EXPORT_FAILED = "export_failed"


_WHY = {
    DropReason.REJECTED: "the endpoint refused them for good; its log says why",
    DropReason.TOO_LARGE: "a span of 4 MB or more fits in no request",
    DropReason.UNENCODABLE: "they cannot be encoded as OTLP",
    DropReason.SPOOL_FULL: "the spool reached its size cap, so the oldest were deleted",
    DropReason.EXPIRED: "they waited in the spool for longer than its age cap",
    DropReason.DAMAGED: "the spool was damaged or deleted",
    DropReason.MEMORY_FULL: "too many were waiting in memory",
    DropReason.EXIT: "they were still in memory at shutdown",
    DropReason.WRITE_FAILED: "their trace file could not be written",
    DropReason.EXPORT_FAILED: "the exporter reported a failure",
}

reports = 0
"""How many times the metric was added to. A flush compares this number to learn whether to send the metric again."""

_unreported: deque[tuple[DropReason, int, str]] = deque()
_meter_provider: metrics.MeterProvider | None = None
_counter: tuple[metrics.MeterProvider, metrics.Counter] | None = None


def report_to(meter_provider: metrics.MeterProvider | None) -> None:
    """Choose the provider of the metric. `None` is the global one."""
    global _meter_provider
    _meter_provider = meter_provider


class Drops:
    """Counts the spans that one exporter or processor has lost, and remembers to fail its next flush."""

    def __init__(self) -> None:
        self.fails_flush = False

    def count(self, reason: DropReason, spans: int, detail: str = "") -> None:
        """Note that `spans` spans were lost. This takes no lock, so it is safe anywhere; `report()` passes it on."""
        if spans > 0:
            self.fails_flush = True
            _unreported.append((reason, spans, f" ({detail})" if detail else ""))

    def none_since_last_flush(self) -> bool:
        """Return whether no span was lost since the last call, and start counting anew."""
        report()
        failed, self.fails_flush = self.fails_flush, False
        return not failed


def report() -> None:
    """Add the losses noted so far to the metric, and warn once for each reason.

    Never call this while a span ends: that may be in a finalizer, whose thread holds a lock of the metrics SDK.
    """
    global reports
    while _unreported:
        try:
            reason, spans, detail = _unreported.popleft()
        except IndexError:
            # Another thread took the last entry.
            return
        _dropped().add(spans, {semconv.TASKSPAN_DROP_REASON: reason.value})
        reports += 1
        warn_once(
            ("dropped", reason),
            "taskspan dropped %d span(s): %s%s. The metric %s counts these and any more, with the reason %s.",
            spans,
            _WHY[reason],
            detail,
            semconv.METRIC_TASKSPAN_EXPORT_DROPPED,
            reason.value,
        )


def _dropped() -> metrics.Counter:
    """Return the counter of dropped spans, which is made again whenever the meter provider changes."""
    global _counter
    provider = _meter_provider or metrics.get_meter_provider()
    if _counter is None or _counter[0] is not provider:
        name = semconv.METRIC_TASKSPAN_EXPORT_DROPPED
        unit, description, _ = INSTRUMENTS[name]
        _counter = provider, provider.get_meter("taskspan.export").create_counter(name, unit, description)
    return _counter[1]
