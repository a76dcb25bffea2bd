"""Copies of the spans that stay open for long, so that a stuck or killed task can be seen."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from opentelemetry.sdk.trace import ReadableSpan, Span

from taskspan import semconv
from taskspan._base import clock, processes
from taskspan._base.guard import ignoring_errors
from taskspan._base.time_limits import time_limits
from taskspan._export import encoding, foreign_content
from taskspan._records import open_steps

_LONGEST_INTERVAL_SECONDS = 300
_SILENT_SECONDS = 3 * _LONGEST_INTERVAL_SECONDS


class _Copied(NamedTuple):
    """The state of a span at its last copy, and the time at which to copy the span again even if unchanged."""

    revision: Hashable
    again_at: float


class Copier:
    """Chooses which open spans to copy. It works in the processor's thread, so the application never waits."""

    def __init__(self) -> None:
        open_steps.is_watched = True
        self._copied: dict[int, _Copied] = {}

    def due(self, open_spans: Mapping[int, Span]) -> tuple[list[ReadableSpan], float]:
        """The copies to write now, and the seconds until the next span is old enough."""
        now = clock.now()
        wait = time_limits.first_copy
        copies = []
        for span in _steps_and_their_parents(open_spans):
            span_id = span.context.span_id
            age = now - (span.start_time or 0) / 1e9
            if age < time_limits.first_copy:
                wait = min(wait, time_limits.first_copy - age)
                continue
            step = open_steps.by_span_id.get(span_id)
            last = self._copied.get(span_id)
            revision = step.revision() if step else None
            if last and last.revision == revision and now < last.again_at:
                continue
            # The application may change the span while it is read. The next round then tries again.
            with ignoring_errors():
                copy = _copy(span, step.progress() if step else open_steps.Progress({}))
                if span.end_time is None:
                    copies.append(copy)
                    # Copies at doubling ages show about how long a killed step ran, in little space.
                    self._copied[span_id] = _Copied(revision, now + min(age, _LONGEST_INTERVAL_SECONDS))
        return copies, wait

    def ended(self, open_spans: Mapping[int, Span]) -> list[int]:
        """The ids of the copied spans that are no longer open, each once."""
        gone = [span_id for span_id in self._copied if span_id not in open_spans]
        for span_id in gone:
            del self._copied[span_id]
        return gone


def _steps_and_their_parents(open_spans: Mapping[int, Span]) -> Iterable[Span]:
    """Return the sampled open steps, and the open spans above them.

    Without the application's own spans above a step, such as its HTTP request, the tree would have no root.
    """
    to_copy: dict[int, Span] = {}
    for span_id in open_spans:
        if span_id not in open_steps.by_span_id:
            continue
        span: Span | None = open_spans[span_id]
        while span and span.context.span_id not in to_copy and span.context.trace_flags.sampled:
            to_copy[span.context.span_id] = span
            span = open_spans.get(span.parent.span_id) if span.parent else None
    return to_copy.values()


def _copy(span: Span, progress: open_steps.Progress) -> ReadableSpan:
    """Return an ended copy of an open span, with the step's progress so far and the name of this process."""
    marks: dict[str, Any] = {semconv.TASKSPAN_PROVISIONAL: processes.own_name()}
    if progress.ended_at is None:
        marks[semconv.TASKSPAN_UNFINISHED] = True
    copy = ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes={**(span.attributes or {}), **progress.attributes, **marks},
        events=span.events,
        links=span.links,
        kind=span.kind,
        status=span.status,
        start_time=span.start_time,
        end_time=progress.ended_at or clock.time_ns(),
        instrumentation_scope=span.instrumentation_scope,
    )
    foreign_content.note_choice(copy, foreign_content.choice_of(span))
    return copy


def spans_in(request: encoding.Request) -> Iterator[Any]:
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            yield from scope.spans


def is_unfinished(span: Any) -> bool:
    return any(attribute.key == semconv.TASKSPAN_UNFINISHED for attribute in span.attributes)


def make_final(span: Any) -> str | None:
    """Take the mark of a copy off an encoded span, and give the process that it named."""
    for index, attribute in enumerate(span.attributes):
        if attribute.key == semconv.TASKSPAN_PROVISIONAL:
            process: str = attribute.value.string_value
            del span.attributes[index]
            return process
    return None


class FileFilter:
    """Sorts out the copies in a trace file that is sent on, as by `taskspan push`.

    A back end must get each span once, and no copy of a span that may still end. The filter is given the copies
    beside the file and then the file, in which release 0.2.0 kept its copies.
    """

    def __init__(self) -> None:
        self.still_open = 0
        self._final: set[bytes] = set()
        self._copies: dict[bytes, tuple[str, encoding.Request]] = {}

    def without_copies(self, request: encoding.Request) -> encoding.Request:
        """Take the copies out of `request`, in place, and set each aside as a request of its own."""
        for resource in request.resource_spans:
            for scope in resource.scope_spans:
                copied = []
                for index, span in enumerate(scope.spans):
                    process = make_final(span)
                    if process is None:
                        self._final.add(span.trace_id + span.span_id)
                        continue
                    alone = encoding.Request()
                    into = alone.resource_spans.add(resource=resource.resource, schema_url=resource.schema_url)
                    into.scope_spans.add(scope=scope.scope, schema_url=scope.schema_url, spans=[span])
                    self._copies[span.trace_id + span.span_id] = (process, alone)
                    copied.append(index)
                for index in reversed(copied):
                    del scope.spans[index]
        return request

    def left_by_the_dead(self) -> Iterator[encoding.Request]:
        """Yield the copies whose process died before the span ended. Call this after the whole file was read.

        A process on another machine counts as dead once it has stopped renewing its copies.
        """
        unended = [copy for key, copy in self._copies.items() if key not in self._final]
        last_seen: dict[str, float] = {}
        for process, request in unended:
            copied_at = next(spans_in(request)).end_time_unix_nano / 1e9
            last_seen[process] = max(last_seen.get(process, 0), copied_at)
        for process, request in unended:
            is_running = processes.is_running(process)
            if is_running is None:
                is_running = clock.now() - last_seen[process] < _SILENT_SECONDS
            if is_running:
                self.still_open += 1
            else:
                yield request
