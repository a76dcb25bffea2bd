"""Writes a record on a span. Agents, model calls and tool calls all start and end their spans here."""

import os
import traceback
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from taskspan import semconv
from taskspan._base.guard import guarded, ignoring_errors
from taskspan._content.plain import well_formed
from taskspan._content.snapshot import snapshot
from taskspan._records import open_steps
from taskspan._records.steps import Attributes, Failure, ModelRecord, Record, SpanIds
from taskspan._tracing import hooks
from taskspan._tracing.run import RunState, TaskState
from taskspan._tracing.settings import SCOPE, Settings

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

R = TypeVar("R", bound=Record)

_SMALLEST_CAP = 16
_MAX_NAME = 1024


class Destination(NamedTuple):
    """Where spans go, and with what content. A client's own options can change both."""

    settings: Settings
    tracer: trace.Tracer
    content: str

    @classmethod
    def of(
        cls, settings: Settings, provider: trace.TracerProvider | None = None, wants_content: bool = False
    ) -> "Destination":
        tracer = settings.tracer if provider is None else provider.get_tracer(SCOPE)
        return cls(settings, tracer, settings.content or ("masked" if wants_content else "off"))


class LiveSpan(Generic[R]):
    """A record and its span. `run` is the agent that it counts for, and `parent_context` has the parent span."""

    def __init__(self, record: R, destination: Destination, run: RunState | None, parent_context: Context) -> None:
        self.record = record
        self.destination = destination
        self.settings = destination.settings
        self.run = run
        self.parent_context = parent_context
        self.task: TaskState | None = run.task if run else None
        self.span: Span = INVALID_SPAN
        self._of_run: Attributes = {}
        self._pid = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Whether this process was forked after the step began. Only the parent may end it, or it would count twice."""
        return self._pid != os.getpid()

    def start_span(
        self,
        name: str,
        attributes: Attributes,
        *,
        kind: SpanKind = SpanKind.INTERNAL,
        links: Sequence[Link] = (),
        tracer: trace.Tracer | None = None,
    ) -> None:
        """If the host's sampler or processor raises, the span is lost and the step is still counted."""
        if self.run:
            self._of_run = self.run.attributes
            attributes = {**self._of_run, **attributes}
        tracer = tracer or self.destination.tracer
        span = _start(tracer, name, self.parent_context, kind, attributes, links, self.record.started_at)
        self.span = span or trace.NonRecordingSpan(trace.get_current_span(self.parent_context).get_span_context())
        if (ids := self.span.get_span_context()).is_valid:
            self.record.span = SpanIds(ids.trace_id, ids.span_id)
            if open_steps.is_watched and self.span.is_recording():
                open_steps.by_span_id[ids.span_id] = self

    def fail(self, failure: Failure) -> None:
        """Mark the step as failed. It still has to be ended."""
        self.record.failure = failure

    @property
    def records_content(self) -> bool:
        return self.destination.content != "off" and self.span.is_recording()

    def copy(self, value: object) -> object:
        """As much of the application's `value` as can be recorded, taken now because it may change."""
        return snapshot(value, self.settings.max_content_bytes)

    def content(self, also_sensitive: tuple[str, ...] = ()) -> "ContentEncoder | None":
        """What turns values into attributes of the span, or `None` when it gets no content."""
        if not self.records_content:
            return None
        # Imported late: with its rules it takes longer to load than all the rest of tracing.
        from taskspan._content.encoder import ContentEncoder

        # The provider cuts longer values blindly, into invalid JSON. It has no public way to ask for its limits.
        limits = getattr(self.span, "_limits", None)
        limit = self.settings.max_content_bytes
        for name in ("max_span_attribute_length", "max_attribute_length"):
            if (theirs := getattr(limits, name, None)) is not None:
                limit = min(limit, theirs)
        if limit < _SMALLEST_CAP:
            return None
        masker = None if self.destination.content == "raw" else self.settings.masker
        if self.task is None:
            return ContentEncoder(masker, limit, also_sensitive)
        return ContentEncoder(masker, limit, also_sensitive + self.task.sensitive, self.task.found)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        """The attributes that the span gets at its end. It is called only for a span that is recorded."""
        raise NotImplementedError

    def revision(self) -> Hashable:
        return self.record.ended_at, self.run and id(self.run.attributes)

    def progress(self) -> open_steps.Progress:
        """What is known while the span is open. A model call's usage and messages come only at its end."""
        attributes = {**self.record.attributes, **self._new_labels()}
        if isinstance(self.record, ModelRecord):
            attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_PARTIAL
        return open_steps.Progress(attributes)

    def _new_labels(self) -> Attributes:
        """Those that the task was given while the span was open."""
        if self.run is None or (now := self.run.attributes) is self._of_run:
            return {}
        return {name: value for name, value in now.items() if self._of_run.get(name) is not value}

    def end_span(self, also_sensitive: tuple[str, ...] = ()) -> None:
        record, span = self.record, self.span
        try:
            if hooks.installed:
                hooks.installed.ended(record)
            if span.is_recording():
                content = self.content(also_sensitive)
                span.set_attributes({**record.attributes, **self._new_labels(), **self.describe(content)})
                for ids in record.links:
                    span.add_link(SpanContext(*ids, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED)))
                if record.failure:
                    _mark_failed(span, record.failure, content, record.ended_at)
        finally:
            _end(span, record.ended_at)
            # Otherwise a weak reference's callback would remove it, and a time limit that strikes in one is lost.
            if record.span and open_steps.is_watched and open_steps.by_span_id.get(record.span.span_id) is self:
                del open_steps.by_span_id[record.span.span_id]


@guarded
def _start(
    tracer: trace.Tracer,
    name: str,
    parent_context: Context,
    kind: SpanKind,
    attributes: Attributes,
    links: Sequence[Link],
    at: int,
) -> Span:
    return tracer.start_span(name, parent_context, kind, attributes, links, at)


@guarded
def _end(span: Span, at: int | None) -> None:
    """The host's processors run in here, and one that raises must not keep the next step from being counted."""
    span.end(at)


def short_text(value: object) -> str:
    """A name or an id as an attribute's value."""
    return well_formed(str(value)[:_MAX_NAME])


def _mark_failed(span: Span, failure: Failure, content: "ContentEncoder | None", at: int | None) -> None:
    span.set_attribute(semconv.ERROR_TYPE, short_text(failure.type))
    if content is None or failure.cause is None:
        span.set_status(StatusCode.ERROR)
        return
    details = _exception(failure, content)
    span.add_event(semconv.EVENT_EXCEPTION, details, timestamp=at)
    span.set_status(StatusCode.ERROR, details[semconv.EXCEPTION_MESSAGE][:_MAX_NAME])


def _exception(failure: Failure, content: "ContentEncoder") -> dict[str, str]:
    error = failure.cause
    if not isinstance(error, BaseException):
        return {semconv.EXCEPTION_TYPE: short_text(failure.type), semconv.EXCEPTION_MESSAGE: content.text(str(error))}
    message = None
    with ignoring_errors():
        message = str(error)
    return {
        semconv.EXCEPTION_TYPE: short_text(type(error).__qualname__),
        semconv.EXCEPTION_MESSAGE: content.text(str(snapshot(error.args)) if message is None else message),
        semconv.EXCEPTION_STACKTRACE: content.text("".join(traceback.format_exception(error))),
    }
