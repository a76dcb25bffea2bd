"""`score()`: a verdict on a task, as a short span that is complete in itself."""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, SupportsFloat, cast

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanContext, TraceFlags

from taskspan import semconv
from taskspan._base.clock import as_nanoseconds
from taskspan._base.guard import guarded, warn_once
from taskspan._content.choices import choice_in
from taskspan._records import values
from taskspan._records.steps import AgentRecord, Attributes, Labels, ScoreRecord, SpanIds
from taskspan._records.task import Task, Value, span_of
from taskspan._tracing import hooks, labels, settings
from taskspan._tracing.carrier import Carrier, read_carrier
from taskspan._tracing.context import current_agent, current_scope
from taskspan._tracing.run import Run, TaskState, task_of
from taskspan._tracing.spans import Destination, LiveSpan, short_text, with_choice

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder


def score(
    name: str,
    value: bool | SupportsFloat | str,
    *,
    task: Run | Task | Carrier | object = None,
    comment: str | None = None,
    scorer: str | None = None,
) -> None:
    """Record a verdict on a task, from any process that has set taskspan up, and at any later time.

    For readers, a later score with the same name and `scorer` replaces the earlier score. A score that cannot be
    recorded is left out with a warning. A sampler drops a score only if the score's own task was dropped.

    Args:
        name: What was judged, such as `"helpful"`.
        value: A boolean, a number or a word.
        task: A `Run`, a `Task` or a `carrier()`, which names exactly that run. Or a task id or a trace id in
            hexadecimal, which names the latest run that has it. The default is the current task.
        comment: The reason for the verdict. It is content, so it is masked or left out like a prompt.
        scorer: Who or what gave the verdict.

    Example:
        ```python
        taskspan.score("helpful", True, task=task_id, scorer="customer")
        ```
    """
    _score(name, value, task, comment, scorer)


class _Target(NamedTuple):
    """The task that a score is about, and the context in which the score's span begins."""

    task_id: str | None
    task: TaskState
    parent_context: Context
    user_id: str | None = None
    labels: Labels = {}  # noqa: RUF012
    started_at: int | None = None
    """A time within the task's trace, for a score that may come long after the task has ended."""

    span: SpanIds | None = None
    """The span of a `Task`, by which a capture tells it from other runs with its id."""


class _ScoreSpan(LiveSpan[ScoreRecord]):
    def describe(self, content: "ContentEncoder | None") -> Attributes:
        comment = self.record.comment
        return {semconv.GEN_AI_EVALUATION_EXPLANATION: content.text(comment)} if content and comment else {}


@guarded
def _score(name: str, given: object, task: object, comment: object, scorer: object) -> None:
    value = _value(given)
    target = _target(task)
    if not values.is_name(name):
        return _leave_out(short_text(name), values.NAME_RULE)
    if value is None:
        return _leave_out(name, "its value must be a boolean, a number or a word")
    if target is None:
        return _leave_out(name, "there is no current task, so name one with task=")
    if settings.active is None:
        return _leave_out(name, "this process has called neither instrument() nor configure()")

    record = ScoreRecord(name, value, target.task_id, task_span=target.span, agent=current_agent())
    record.comment = None if comment is None else str(comment)
    record.scorer = None if scorer is None else short_text(scorer)
    # The comment is the task's content, and also that of the step which gives the score.
    choice = choice_in(target.parent_context).combined_with(target.task.content_choice)
    choice = choice.limited_to(choice_in(context.get_current()).ceiling)
    span = _ScoreSpan(record, Destination.of(settings.active), None, with_choice(choice, target.parent_context))
    span.task = target.task
    given_at = None
    if target.started_at:
        # A span that is dated now would make a back end show yesterday's trace as a day long.
        given_at = record.started_at
        record.started_at = record.ended_at = target.started_at
    attributes = values.score_attributes(
        name,
        value,
        scorer=record.scorer,
        task_id=record.task_id,
        user_id=target.user_id,
        labels=target.labels,
        given_at=given_at,
    )
    span.start_span(f"{semconv.SPAN_SCORE} {name}", attributes, tracer=_tracer_for(target, settings.active))
    if hooks.installed:
        hooks.installed.started(record)
    try:
        settings.active.metrics.score(record, target.labels)
    finally:
        span.end_span()


def _tracer_for(target: _Target, active: settings.Settings) -> trace.Tracer:
    """Return a tracer that keeps the score, unless its task is known to be dropped or the sampler keeps nothing.

    A sampler would judge a score that is a trace of its own afresh, so most stored tasks would lose their scores.
    """
    # Imported late: the rest of tracing needs only OpenTelemetry's API.
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, DEFAULT_OFF

    parent = trace.get_current_span(target.parent_context).get_span_context()
    if parent.is_valid and not parent.trace_flags.sampled:
        return active.tracer
    provider = active.tracer_provider or trace.get_tracer_provider()
    if not isinstance(provider, TracerProvider) or provider.sampler in (ALWAYS_OFF, DEFAULT_OFF):
        return active.tracer
    tracer: Any = copy.copy(provider.get_tracer(settings.SCOPE))
    tracer.sampler = ALWAYS_ON
    return cast(trace.Tracer, tracer)


def _value(given: object) -> Value | None:
    """The score as a value that can be recorded. Text is parsed, since forms and CSV files give numbers as text."""
    value = labels.scalar(given)
    if isinstance(value, str):
        return labels.scalar(values.score_from_text(value))
    return value


def _target(task: object) -> _Target | None:
    """Find the task that `score(task=...)` names, or give `None` if it names none.

    Without the task's span, a score is a trace of its own, and no child of the request that reports it.
    """
    current = current_scope().run
    if isinstance(task, Mapping):
        remote = read_carrier(task, Context())
        if remote is None or remote.task_id is None:
            return None
        remote_task = TaskState(remote.task_id)
        return _Target(remote.task_id, remote_task, remote.context, remote.user_id, remote.labels, remote.started_at)
    if isinstance(task, Task):
        return _of_finished_task(task)
    if isinstance(task, Run):
        state = task_of(task)
        if state:
            return _of_task(state)
        return _by_id(task.task_id)
    if current and (task is None or short_text(task) in (current.task.id, current.public.trace_id)):
        return _of_task(current.task)
    if task is None or task == "":
        return None
    return _by_id(short_text(task))


def _by_id(task_id: str) -> _Target:
    """Name the task by its id alone. A trace id is recorded in the same way, and readers try an id as both."""
    return _Target(task_id, TaskState(task_id), Context())


def _of_finished_task(task: Task) -> _Target:
    """Put the score beneath the span of a task that was read or captured, if that task has a trace."""
    ids = SpanIds(*span_of(task))
    state = TaskState(task.task_id or task.trace_id)
    if not ids.trace_id:
        return _Target(task.task_id, state, Context(), task.user_id, dict(task.labels))
    parent = SpanContext(*ids, is_remote=True, trace_flags=TraceFlags(TraceFlags.SAMPLED))
    parent_context = trace.set_span_in_context(trace.NonRecordingSpan(parent), Context())
    started_at = as_nanoseconds(task.started_at)
    return _Target(task.task_id, state, parent_context, task.user_id, dict(task.labels), started_at, ids)


def _of_task(task: TaskState) -> _Target:
    root: AgentRecord | None = task.root
    parent_context = trace.set_span_in_context(trace.NonRecordingSpan(task.span), Context())
    if root is None:
        return _Target(task.id, task, parent_context)
    started_at = None if task.is_running_here else root.started_at
    return _Target(task.id, task, parent_context, root.user_id, root.labels, started_at)


def _leave_out(name: str, reason: str) -> None:
    warn_once(("score", name, reason), "The score %r is not recorded: %s.", name[:40], reason)
