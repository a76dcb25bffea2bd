"""`score()`: a verdict on a task, as a short span that is complete in itself."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, NamedTuple, SupportsFloat

from opentelemetry import context, trace
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._content.choices import choice_in
from taskspan._records import values
from taskspan._records.steps import AgentRecord, Attributes, Labels, ScoreRecord
from taskspan._records.task import Value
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
    task: Run | Carrier | object = None,
    comment: str | None = None,
    scorer: str | None = None,
) -> None:
    """Record a verdict on a task, from any process that has set taskspan up, and at any later time.

    For readers, a later score with the same name and `scorer` replaces the earlier score. A score that cannot be
    recorded is left out with a warning.

    Args:
        name: What was judged, such as `"helpful"`.
        value: A boolean, a number or a word.
        task: A `Run`, a task id or a `carrier()`. The default is the current task.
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

    task: TaskState
    parent_context: Context
    user_id: str | None = None
    labels: Labels = {}  # noqa: RUF012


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

    record = ScoreRecord(name, value, target.task.id, agent=current_agent())
    record.comment = None if comment is None else str(comment)
    record.scorer = None if scorer is None else short_text(scorer)
    # The comment is the task's content, and also that of the step which gives the score.
    choice = choice_in(target.parent_context).combined_with(target.task.content_choice)
    choice = choice.limited_to(choice_in(context.get_current()).ceiling)
    span = _ScoreSpan(record, Destination.of(settings.active), None, with_choice(choice, target.parent_context))
    span.task = target.task
    attributes = values.score_attributes(
        name, value, scorer=record.scorer, task_id=record.task_id, user_id=target.user_id, labels=target.labels
    )
    span.start_span(f"{semconv.SPAN_SCORE} {name}", attributes)
    if hooks.installed:
        hooks.installed.started(record)
    try:
        settings.active.metrics.score(record, target.labels)
    finally:
        span.end_span()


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
        return _Target(TaskState(remote.task_id), remote.context, remote.user_id, remote.labels)
    if isinstance(task, Run):
        state = task_of(task)
        if state:
            return _of_task(state)
        return _Target(TaskState(task.task_id), Context())
    if current and (task is None or short_text(task) == current.task.id):
        return _of_task(current.task)
    if task is None or task == "":
        return None
    return _Target(TaskState(short_text(task)), Context())


def _of_task(task: TaskState) -> _Target:
    root: AgentRecord | None = task.root
    parent_context = trace.set_span_in_context(trace.NonRecordingSpan(task.span), Context())
    if root is None:
        return _Target(task, parent_context)
    return _Target(task, parent_context, root.user_id, root.labels)


def _leave_out(name: str, reason: str) -> None:
    warn_once(("score", name, reason), "The score %r is not recorded: %s.", name[:40], reason)
