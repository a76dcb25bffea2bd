"""The short queue in which measurements wait until a task ends, the queue fills, or a reader collects.

The SDK records a run of measurements much faster than it does each alone. The queue is also never emptied during a
garbage collection, so a stream that ends in a collection takes none of the SDK's locks.
"""

import gc
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Observation
from opentelemetry.trace import NonRecordingSpan, SpanContext

from taskspan._base import clock
from taskspan._base.guard import guarded
from taskspan._records.steps import (
    Attributes,
)

MAX_QUEUED = 128

_NO_EXEMPLAR = context.set_value("taskspan.no_span", True, Context())
"""Sampling an exemplar is a fifth of a measurement's cost, so output tokens, cache tokens and scores have none."""


class Instrument(NamedTuple):
    """An instrument's `add` or `record` method, and whether its amounts may be added up before they are recorded."""

    record: Callable[[float, Attributes, Context | None], None]
    is_counter: bool


_Sum = tuple[Instrument, float, float, Attributes, SpanContext | None]
"""A counter, the sum of its earlier amounts, and its latest amount with that one's labels and span."""

_NOT_COLLECTING = OrderedDict.fromkeys(("start", "stop"))
_gc_phases = _NOT_COLLECTING.copy()
"""The collector's latest phase is last. It is compared whole, since a collection would break an iterator over it."""

# A callback written in Python would be where a signal that came during the collection is handled, and the collector
# ignores what its callbacks raise. A job's time limit or Ctrl-C would then be lost.
_on_garbage_collection: Any = _gc_phases.move_to_end

queue: deque[tuple[Instrument, float, Attributes, SpanContext | None]] = deque()
_recording_threads: set[int] = set()
"""The threads that may hold measurements which have left the queue and not yet reached the SDK."""


def wait_until_recorded(deadline: float) -> bool:
    """True once the SDK has every measurement made so far. A garbage collection in any thread holds them back."""
    if not clock.wait_until(record_queued, deadline):
        return False
    awaited = _recording_threads.copy()

    def have_finished() -> bool:
        awaited.intersection_update(_recording_threads.copy())
        return not awaited

    return clock.wait_until(have_finished, deadline)


@guarded
def record_queued() -> bool:
    """Hand the queued measurements to the SDK. Gives false if a garbage collection kept some of them back."""
    thread = threading.get_ident()
    try:
        _recording_threads.add(thread)
        return _empty_queue()
    finally:
        _recording_threads.discard(thread)


def _empty_queue() -> bool:
    """Record the queue's measurements, with those of a counter added up for each set of labels.

    If a counter's latest amount has a span, that amount is recorded alone, so that its exemplar has its own value.
    """
    sums: dict[Hashable, _Sum] = {}
    try:
        # A garbage collection may have interrupted this very thread while it held one of the SDK's metric locks.
        while _gc_phases == _NOT_COLLECTING:
            try:
                instrument, amount, labels, span = queue.popleft()
            except IndexError:
                return True
            if instrument.is_counter:
                key = (instrument.record, *labels.items())
                before: float = 0
                earlier = sums.get(key)
                if earlier:
                    _, sum_before_previous, previous, _, _ = earlier
                    before = sum_before_previous + previous
                sums[key] = (instrument, before, amount, labels, span)
            else:
                instrument.record(amount, labels, _exemplar(span))
        return not queue
    finally:
        for instrument, before, latest, labels, span in sums.values():
            if not span:
                instrument.record(before + latest, labels, _NO_EXEMPLAR)
                continue
            if before:
                instrument.record(before, labels, _NO_EXEMPLAR)
            instrument.record(latest, labels, _exemplar(span))


def _exemplar(span: SpanContext | None) -> Context:
    """The context in which to record a measurement, so that the SDK may take `span` as its exemplar."""
    if span:
        return trace.set_span_in_context(NonRecordingSpan(span), _NO_EXEMPLAR)
    return _NO_EXEMPLAR


def before_collection(_: CallbackOptions) -> list[Observation]:
    record_queued()
    return []


def watch_garbage_collection(on: bool) -> None:
    """Start or stop following the collector's phases, by which the queue knows when it must not be emptied."""
    if on and _on_garbage_collection not in gc.callbacks:
        gc.callbacks.append(_on_garbage_collection)
    elif not on and _on_garbage_collection in gc.callbacks:
        gc.callbacks.remove(_on_garbage_collection)


if hasattr(os, "register_at_fork"):
    # What waits is the parent's to record.
    os.register_at_fork(after_in_child=queue.clear)
    os.register_at_fork(after_in_child=_recording_threads.clear)
