"""Writes a record on a span. Agents, model calls and tool calls all start and end their spans here."""

import functools
import os
import traceback
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, Link, Span, SpanContext, SpanKind, StatusCode, TraceFlags

from taskspan import semconv
from taskspan._base.guard import guarded, ignoring_errors
from taskspan._content import choices
from taskspan._content.choices import NO_CHOICE, ContentChoice, ContentMode
from taskspan._content.plain import well_formed
from taskspan._content.snapshot import snapshot
from taskspan._content.withheld import WithheldValues
from taskspan._records import open_steps
from taskspan._records.steps import Attributes, Failure, ModelRecord, Record, SpanIds
from taskspan._tracing import hooks
from taskspan._tracing.conversations import Conversation, ToolTurn
from taskspan._tracing.run import RunState, TaskState
from taskspan._tracing.settings import SCOPE, Settings

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

R = TypeVar("R", bound=Record)

_SMALLEST_CAP = 16
"""A provider that limits attributes to less than this gets no content at all."""
_MAX_NAME = 1024


class Destination(NamedTuple):
    """Where spans go, and in which content mode. A client's own options can change both, and an agent's the mode."""

    settings: Settings
    tracer: trace.Tracer
    content: ContentMode

    @classmethod
    def of(
        cls, settings: Settings, provider: trace.TracerProvider | None = None, wants_content: bool = False
    ) -> "Destination":
        """`provider` and `wants_content` are a client's own options. A content mode in `settings` comes first."""
        tracer = settings.tracer if provider is None else provider.get_tracer(SCOPE)
        if settings.content:
            return cls(settings, tracer, settings.content)
        return cls(settings, tracer, "masked" if wants_content else "off")


class LiveSpan(Generic[R]):
    """A step in progress: its record, and the span on which the record is written at the end.

    `run` is the agent that the step counts for, and `parent_context` holds the parent span. A subclass calls
    `start_span` and `end_span`, and implements `describe`.
    """

    def __init__(self, record: R, destination: Destination, run: RunState | None, parent_context: Context) -> None:
        self.record = record
        self.destination = destination
        self.settings = destination.settings
        self.run = run
        self.parent_context = parent_context
        self.task: TaskState | None = run.task if run else None
        self.content_choice = choices.choice_in(parent_context)
        if run:
            self.content_choice = self.content_choice.combined_with(run.content_choice)
        if self.content_choice is not NO_CHOICE:
            record.content_off = self.content_choice.ceiling == "off"
        self.content_mode = self.content_choice.resolve(destination.content)
        self.conversation: Conversation | None = None
        """The conversation of a model call or a tool call, once that is known."""
        self.tool_turn: ToolTurn | None = None
        """The tool calls that a model call inside an agent has asked for, if any."""
        self.span: Span = INVALID_SPAN
        self._run_attributes: Attributes = {}
        """The run's attributes as they were when the span started."""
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
        """Start the span. If the host's sampler or processor raises, the span is lost and the step is still counted."""
        if self.run:
            self._run_attributes = self.run.attributes
            attributes = {**self._run_attributes, **attributes}
        tracer = tracer or self.destination.tracer
        span = _start(tracer, name, self.parent_context, kind, attributes, links, self.record.started_at)
        if not span:
            span = trace.NonRecordingSpan(trace.get_current_span(self.parent_context).get_span_context())
        self.span = span
        ids = span.get_span_context()
        if ids.is_valid:
            self.record.span = SpanIds(ids.trace_id, ids.span_id)
            if self.content_choice is not NO_CHOICE:
                choices.agent_limits.lower(ids.trace_id, self.content_choice.ceiling)
            if open_steps.is_watched and self.span.is_recording():
                open_steps.by_span_id[ids.span_id] = self

    def fail(self, failure: Failure) -> None:
        """Mark the step as failed. It still has to be ended."""
        self.record.failure = failure

    @property
    def records_content(self) -> bool:
        """Whether content is on and the span was sampled. If not, copying and masking would be wasted work."""
        return self.content_mode != "off" and self.span.is_recording()

    @property
    def withheld(self) -> WithheldValues:
        """What is known of the withheld tools around this step."""
        return self.task.withheld if self.task else self.settings.conversation_caches.withheld

    def copy(self, value: object) -> object:
        """As much of the application's `value` as can be recorded, taken now because it may change."""
        return snapshot(value, self.settings.max_content_bytes)

    def content(self, also_sensitive: tuple[str, ...] = ()) -> "ContentEncoder | None":
        """What turns values into attributes of the span, or `None` when it gets no content."""
        if not self.records_content:
            return None
        # The provider cuts longer values blindly, into invalid JSON. It has no public way to ask for its limits.
        limits = getattr(self.span, "_limits", None)
        limit = self.settings.max_content_bytes
        for name in ("max_span_attribute_length", "max_attribute_length"):
            provider_limit = getattr(limits, name, None)
            if provider_limit is not None:
                limit = min(limit, provider_limit)
        if limit < _SMALLEST_CAP:
            return None
        masker = None if self.content_mode == "raw" else self.settings.masker
        encoder = _encoder_class()
        if self.task is None:
            return encoder(masker, limit, also_sensitive, withheld=self.withheld)
        return encoder(masker, limit, also_sensitive + self.task.sensitive, self.task.found, self.withheld)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        """The attributes that the span gets at its end. It is called only for a span that is recorded."""
        raise NotImplementedError

    def revision(self) -> Hashable:
        """A value that changes when the step stops or its task gets new labels, so that `progress` is asked again."""
        return self.record.ended_at, self.run and id(self.run.attributes)

    def progress(self) -> open_steps.Progress:
        """What is known while the span is open. A model call's usage and messages come only at its end."""
        attributes = {**self.record.attributes, **self._new_labels()}
        if isinstance(self.record, ModelRecord):
            attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_PARTIAL
        return open_steps.Progress(attributes)

    def _new_labels(self) -> Attributes:
        """The labels and the user that the task was given while the span was open."""
        if self.run is None:
            return {}
        current = self.run.attributes
        if current is self._run_attributes:
            return {}
        return {name: value for name, value in current.items() if self._run_attributes.get(name) is not value}

    def end_span(self, also_sensitive: tuple[str, ...] = ()) -> None:
        """Write the record on the span and end it. The span ends even if describing the record fails."""
        record = self.record
        span = self.span
        try:
            if hooks.installed:
                hooks.installed.ended(record)
            if record.failure and self.content_choice.ceiling == "off":
                # The exception may go on to fail a step that does record content.
                self.withheld.add_error(record.failure.cause)
            if span.is_recording():
                content = self.content(also_sensitive)
                span.set_attributes({**record.attributes, **self._new_labels(), **self.describe(content)})
                for ids in record.links:
                    span.add_link(SpanContext(*ids, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED)))
                if record.failure:
                    is_withheld = self.withheld.has_error(record.failure.cause)
                    _mark_failed(span, record.failure, None if is_withheld else content, record.ended_at)
        finally:
            _end(span, record.ended_at)
            # Otherwise a weak reference's callback would remove it, and a time limit that strikes in one is lost.
            if record.span and open_steps.is_watched and open_steps.by_span_id.get(record.span.span_id) is self:
                del open_steps.by_span_id[record.span.span_id]


@functools.cache
def _encoder_class() -> type["ContentEncoder"]:
    # Imported late: with its rules it takes longer to load than all the rest of tracing.
    from taskspan._content.encoder import ContentEncoder

    return ContentEncoder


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
    """End a span. The host's processors run in here, and their errors must not keep the next step from counting."""
    span.end(at)


def with_choice(choice: ContentChoice, parent_context: Context) -> Context:
    """A context like `parent_context` in which `choice` holds, for taskspan's steps and for other libraries' spans."""
    if choice is choices.choice_in(parent_context):
        return parent_context
    return context.set_value(choices.CONTEXT_KEY, choice, parent_context)


def short_text(value: object) -> str:
    """A name or an id as an attribute's value: cut to a limit, and valid as UTF-8."""
    return well_formed(str(value)[:_MAX_NAME])


def _mark_failed(span: Span, failure: Failure, content: "ContentEncoder | None", at: int | None) -> None:
    """Set the error's type and the status. The message and the stack are content, so they need `content`."""
    span.set_attribute(semconv.ERROR_TYPE, short_text(failure.type))
    if content is None or failure.cause is None:
        span.set_status(StatusCode.ERROR)
        return
    details = _exception(failure, content)
    span.add_event(semconv.EVENT_EXCEPTION, details, timestamp=at)
    span.set_status(StatusCode.ERROR, details[semconv.EXCEPTION_MESSAGE][:_MAX_NAME])


def _exception(failure: Failure, content: "ContentEncoder") -> dict[str, str]:
    """The attributes of an exception event. A failure's cause is an exception, or else a source's own message."""
    error = failure.cause
    if not isinstance(error, BaseException):
        return {semconv.EXCEPTION_TYPE: short_text(failure.type), semconv.EXCEPTION_MESSAGE: content.text(str(error))}
    message = None
    with ignoring_errors():
        message = str(error)
    if message is None:
        # The exception's own `__str__` has failed.
        message = str(snapshot(error.args))
    return {
        semconv.EXCEPTION_TYPE: short_text(type(error).__qualname__),
        semconv.EXCEPTION_MESSAGE: content.text(message),
        semconv.EXCEPTION_STACKTRACE: content.text("".join(traceback.format_exception(error))),
    }
