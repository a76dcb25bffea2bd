"""One run of an agent, from the start of its span to its totals and metrics."""

import sys
import time
import uuid
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._content.choices import NO_CHOICE, ContentChoice, ContentMode, choice_in, mode_from_text
from taskspan._records.open_steps import Progress
from taskspan._records.steps import NOTHING, AgentRecord, Attributes, Failure
from taskspan._records.totals import Totals
from taskspan._tracing import control_flow, hooks, labels
from taskspan._tracing.agents import returned_streams
from taskspan._tracing.carrier import Remote
from taskspan._tracing.context import Scope, scope_of, with_scope
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.run import RunState, TaskState
from taskspan._tracing.spans import Destination, LiveSpan, with_choice
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.decorators import ToolWrapper
from taskspan._tracing.wrapping import CallWrapper

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder
    from taskspan._content.streamed_text import StreamedText
    from taskspan._tracing.pause_state import State

_follow_stream = guarded(returned_streams.follow)
_TOTAL_NAMES = {
    field.name: f"taskspan.total.{field.name.replace('_usd', '.usd')}"
    for field in fields(Totals)
    if field.name != "partial_calls"
}
"""The attribute for each field of `Totals` that is always written, even as 0."""


class _Position(NamedTuple):
    """Where a new agent stands: beneath which span, and in which run and tool of this process or another."""

    parent_context: Context
    parent: RunState | None
    tool: CallWrapper | None
    remote: Remote | None
    links: list[Link]


class AgentSpan(LiveSpan[AgentRecord], CallWrapper):
    """The span and the run of one agent. The agent's own steps begin in its `context`.

    Making the object starts the span. `agent()` ends it through `finish`, and a source calls `end` itself.
    """

    run: RunState

    def __init__(
        self,
        record: AgentRecord,
        destination: Destination,
        parent_context: Context | None = None,
        *,
        remote: Remote | None = None,
        sensitive: Iterable[object] = (),
        span_name: str | None = None,
        resumed: "State | None" = None,
        content: ContentMode | None = None,
    ) -> None:
        """`remote` is an agent in another process that this one works for. `resumed` is how its last part paused."""
        if remote:
            parent_context = remote.context
        elif parent_context is None:
            parent_context = context.get_current()
        if resumed:
            from taskspan._tracing.agents import pausing

            pausing.inherit(record, resumed)
        parent_context, parent, tool, remote, links = _position(record, parent_context, remote, resumed)
        self._resumed = resumed
        self._state: dict[str, Any] | None = None
        """The state that `Run.pause()` gives, once the agent has paused."""

        self._is_paused = False
        self._is_streaming = False
        self._is_result_cut_short = False
        self._text: StreamedText | None = None
        """The text that the agent has yielded, which stands in for its result."""

        self._written_brief: str | None = None

        record.within = tool.call.record.name if isinstance(tool, ToolWrapper) else None
        run = _new_run(record, None if remote else parent, remote)
        run.content_choice = _content_choice(content, run, parent_context, resumed)
        parent_context = with_choice(run.content_choice, parent_context)
        run.task.add_sensitive(sensitive)
        record.sensitive = run.task.sensitive
        record.depth = run.depth
        record.is_resumed = resumed is not None
        LiveSpan.__init__(self, record, destination, run, parent_context)
        attributes = {semconv.GEN_AI_OPERATION_NAME: semconv.SPAN_INVOKE_AGENT, semconv.TASKSPAN_AGENT_DEPTH: run.depth}
        if record.prompt_version:
            attributes[semconv.GEN_AI_PROMPT_VERSION] = record.prompt_version
        self.start_span(span_name or f"{semconv.SPAN_INVOKE_AGENT} {record.name}", attributes, links=links)
        if resumed:
            pausing.restore(run, resumed, self.span.get_span_context(), destination)
        run.on_pause(self._pause)
        if run.parent is None:
            run.task.root = record
            run.task.content_choice = run.content_choice
            run.task.span = self.span.get_span_context()
        run.public.trace_id = f"{self.span.get_span_context().trace_id:032x}"
        CallWrapper.__init__(self, with_scope(Scope(run), parent_context, self.span))
        if hooks.installed:
            hooks.installed.started(record)
        self._record_brief()

    @guarded
    def yielded(self, item: Any) -> None:
        """Collect the text that a streaming agent yields, if a span or the hooks will want it as the result."""
        self._is_streaming = True
        if not issubclass(type(item), str) or not item:
            return
        if self._text is None and (self.records_content or hooks.installed):
            # Imported late, like the rest of masking.
            from taskspan._content.streamed_text import StreamedText

            self._text = StreamedText(self.settings.max_content_bytes)
        if self._text is not None:
            self._text.add(item)

    def returned(self, result: Any) -> Any:
        """End the agent, unless `result` is a stream, with whose end the agent then ends."""
        stream = _follow_stream(self, result)
        if stream is None:
            return super().returned(result)
        self._is_streaming = True
        return stream

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        """End the agent as its function or block has ended. A result that the application set on the `Run` stands."""
        text = self._text
        self._text = None
        if result is None and text is not None:
            result = text.joined()
            self._is_result_cut_short = error is not None
        if self.run.public.result is None:
            self.run.public.result = result
        if not self.run.has_ended:
            if error is not None:
                self._note(error)
            self.end()

    @guarded
    def note_lost_context(self) -> None:
        """Part of the agent's block ran where the agent was not current, so its totals may lack calls."""
        if self.is_inherited:
            return
        # Usage that is never settled keeps the totals a lower bound, here and for readers.
        Unattributed(self.destination, self.context, provider="")
        warn_once(
            ("lost context", self.record.name),
            "The block of agent %r ended in another context than it began in, as in a plain generator that Starlette "
            "streams. Calls made after a yield may be outside the agent, so its totals are a lower bound. To count "
            "them all, put @taskspan.agent(...) on the generator function in place of the `with` block.",
            self.record.name,
        )

    def _note(self, error: BaseException) -> None:
        """Record what the exception that ended the agent means: a failure, a pause, a disconnect or a cancellation."""
        self.record.failure = control_flow.failure_of(error, self.settings.control_flow)
        # Without importing `asyncio`: if nothing has imported it, nothing can have been cancelled.
        cancelled_error = getattr(sys.modules.get("asyncio"), "CancelledError", ())
        is_cancelled = isinstance(error, cancelled_error)
        if control_flow.is_pause(error, self.settings.control_flow):
            self._is_paused = True
        elif isinstance(error, GeneratorExit) or (is_cancelled and self._is_streaming):
            self.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_DISCONNECTED
        elif is_cancelled:
            self.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_CANCELLED

    @guarded
    def _pause(self) -> dict[str, Any]:
        """Mark the agent as paused, and give its state.

        Every call brings the same dict up to date, so that it also has what was done after `Run.pause()`.
        """
        from taskspan._tracing.agents import pausing

        until = self.record.ended_at or time.time_ns()
        seconds = max(0, until - self._start_without_pauses()) / 1e9
        self._is_paused = True
        self._state = self._state or {}
        saved = pausing.save(self.run, self.span.get_span_context(), self._resumed, seconds)
        self._state.update(saved.as_dict())
        return self._state

    def _start_without_pauses(self) -> int:
        """When the agent would have started, had it done the work of all its parts in one go."""
        if self._resumed:
            return self.record.started_at - int(self._resumed.seconds * 1e9)
        return self.record.started_at

    def _end_paused(self) -> None:
        """Bring the state up to date for the last time, and let go of the tool calls that it holds."""
        self.record.attributes[semconv.TASKSPAN_AGENT_PAUSED] = True
        was_given_out = self._state is not None
        state = self._pause()
        self.run.on_pause(lambda: state)
        if state and was_given_out:
            # Another process may answer these calls, and this one must not infer them again from a later history.
            pending.discard(self.run, {call["id"] for call in state["tool_calls"]})

    def end(self, at: int | None = None, *, result: Any = NOTHING) -> None:
        """End the steps that wait for this run, then fix the totals, record the metrics and end the span."""
        record = self.record
        run = self.run
        if result is not NOTHING:
            run.public.result = result
        if self.is_inherited:
            # The span and the metrics are the parent's. Tool calls of this process may still wait for the run's end.
            run.end()
            return
        try:
            run.end()
            record.ended_at = at or time.time_ns()
            record.result = run.public.result
            record.totals = run.public.totals
            record.symptoms = tuple(run.public.symptoms)
            run.on_pause(None)
            is_paused = self._is_paused and record.failure is None
            if is_paused:
                self._end_paused()
            if not record.played_back:
                self._record_metrics(record.totals, is_paused=is_paused)
        finally:
            self.end_span()
            # The records of work that outlives the agent hold this one, and an exception holds its whole stack.
            record.brief = record.result = None
            self._written_brief = run.first_input = run.last_output = None
            if record.failure:
                record.failure = Failure(record.failure.type)

    def _record_metrics(self, totals: Totals, *, is_paused: bool) -> None:
        """Each part of an agent is measured, but a task is measured once, when its last part ends."""
        record = self.record
        span = self.span.get_span_context()
        self.settings.metrics.agent(record, span)
        if self.run.depth != 0 or is_paused:
            return
        if self._resumed:
            record = replace(record, started_at=self._start_without_pauses())
        self.settings.metrics.task(record, totals, span)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        """The run's totals, turns and symptoms and, with content on, its brief and result."""
        record = self.record
        run = self.run
        totals = record.totals or run.public.totals
        attributes: Attributes = {key: getattr(totals, name) for name, key in _TOTAL_NAMES.items()}
        attributes[semconv.TASKSPAN_AGENT_TURNS] = run.turns
        if run.first_output_at is not None:
            waited = max(0, run.first_output_at - record.started_at) / 1e9
            attributes[semconv.TASKSPAN_AGENT_TIME_TO_FIRST_OUTPUT] = waited
        if totals.partial_calls:
            attributes[semconv.TASKSPAN_TOTAL_PARTIAL_CALLS] = totals.partial_calls
        if run.open_calls:
            attributes[semconv.TASKSPAN_AGENT_OPEN_CALLS] = len(run.open_calls)
        if record.symptoms:
            attributes[semconv.TASKSPAN_SYMPTOMS] = record.symptoms
            attributes |= {f"{semconv.TASKSPAN_SYMPTOM}.{name}": True for name in record.symptoms}
        attributes |= self._brief_again(content)
        if content and record.result is not None:
            as_attribute = content.unfinished_value if self._is_result_cut_short else content.value
            attributes[semconv.TASKSPAN_AGENT_RESULT] = as_attribute(record.result)
        if content and run.depth == 0:
            attributes |= self._standard_messages(attributes, content.limit)
        return attributes

    def _standard_messages(self, attributes: Attributes, limit: int) -> Attributes:
        """The task's question and answer, from the brief and the result in `attributes` or else from its calls."""
        # Imported late, like the rest of masking.
        from taskspan._content import task_messages

        run = self.run
        brief = attributes.get(semconv.TASKSPAN_AGENT_BRIEF, self._written_brief)
        question = task_messages.input_messages(brief, run.first_input, limit)

        result = attributes.get(semconv.TASKSPAN_AGENT_RESULT)
        was_stopped = semconv.TASKSPAN_AGENT_STOPPED in self.record.attributes
        was_cut_short = was_stopped or self.record.failure is not None
        answer = None
        if result:
            answer = task_messages.output_of_result(result, "error" if was_cut_short else "stop", limit)
        elif run.last_output and not was_cut_short and not self._is_paused:
            answer = task_messages.output_of_call(run.last_output, limit)

        messages = {semconv.GEN_AI_INPUT_MESSAGES: question, semconv.GEN_AI_OUTPUT_MESSAGES: answer}
        return {name: value for name, value in messages.items() if value}

    def progress(self) -> Progress:
        """What is known so far, without totals, which would soon be out of date. Readers add up the steps below."""
        return Progress(super().progress().attributes | self._brief_again(self.content()))

    def _brief_again(self, content: "ContentEncoder | None") -> Attributes:
        """The brief is masked again if more values to mask have become known since it was written."""
        brief = self.record.brief
        if content and brief is not None and self._known_at_start != self._known():
            return {semconv.TASKSPAN_AGENT_BRIEF: content.value(brief)}
        return {}

    def _record_brief(self) -> None:
        """Write the brief at the start, so that a name which its keys give away is masked in the later prompts."""
        record = self.record
        content = self.content()
        record.brief = self.copy(record.brief) if content else None
        if content and record.brief is not None:
            self._written_brief = content.value(record.brief)
            self.span.set_attribute(semconv.TASKSPAN_AGENT_BRIEF, self._written_brief)
        self._known_at_start = self._known()

    def _known(self) -> tuple[int, int]:
        """How many values to mask the task has been given, and how many it has learned."""
        return len(self.run.task.sensitive), self.run.task.found.additions


def _content_choice(
    own_mode: ContentMode | None, run: RunState, parent_context: Context, resumed: "State | None"
) -> ContentChoice:
    """Join an agent's own mode with what was chosen above it, and with the limit in its paused state."""
    choice = choice_in(parent_context)
    enclosing = scope_of(parent_context).run
    if enclosing and enclosing.task.id == run.task.id:
        choice = choice.combined_with(enclosing.content_choice)
    elif enclosing:
        # A worker may still have the context of another task, whose mode must not raise this one's.
        choice = NO_CHOICE.limited_to(choice.ceiling)
    if own_mode:
        choice = choice.combined_with(ContentChoice(own_mode))
    if resumed and resumed.content:
        choice = choice.limited_to(mode_from_text(resumed.content))
    return choice


def _position(
    record: AgentRecord, parent_context: Context, remote: Remote | None, resumed: "State | None"
) -> _Position:
    """An agent goes beneath whatever is current, unless it resumes another task or starts a later one."""
    parent, tool, _ = scope_of(parent_context)
    if resumed:
        is_inside_its_task = parent and resumed.depth and parent.task.id == resumed.task_id
        if not is_inside_its_task:
            return _position_in_paused_task(resumed, parent_context)
    elif parent and not remote and _is_later_task(record, parent.task):
        return _position_after_task(parent.task, parent_context)
    return _Position(parent_context, parent, tool, remote, links=[])


def _position_in_paused_task(resumed: "State", parent_context: Context) -> _Position:
    """A resumed task stays in its own trace, and links to the request or the job that woke it."""
    from taskspan._tracing.agents import pausing

    current_span = trace.get_current_span(parent_context).get_span_context()
    links = [Link(current_span)] if current_span.is_valid else []
    first_part = pausing.under_first_part(resumed, parent_context)
    remote = Remote(first_part, resumed.task_id, resumed.depth - 1, conversation_id=None, user_id=None, labels={})
    return _Position(first_part, parent=None, tool=None, remote=remote, links=links)


def _position_after_task(earlier: TaskState, parent_context: Context) -> _Position:
    """A later task leaves the trace of the earlier task, to whose cost readers would otherwise add its own."""
    current_span = trace.get_current_span(parent_context).get_span_context()
    links = []
    if current_span.is_valid and current_span.trace_id == earlier.span.trace_id:
        links.append(Link(current_span))
        parent_context = trace.set_span_in_context(trace.INVALID_SPAN, parent_context)
    parent_context = with_choice(NO_CHOICE, parent_context)
    return _Position(parent_context, parent=None, tool=None, remote=None, links=links)


def _is_later_task(record: AgentRecord, current: TaskState) -> bool:
    """Whether the agent names a task of its own, while its context is that of a task which is over.

    A queue worker or a pool keeps the context of the task that started it, and must not add later tasks to that task.
    """
    has_own_id = bool(record.task_id) and record.task_id != current.id
    return has_own_id and not current.is_running_here


def _new_run(record: AgentRecord, parent: RunState | None, remote: Remote | None) -> RunState:
    """Create the agent's run. The task id, conversation, user and labels are inherited from the agent above."""
    if parent:
        task = parent.task
        depth = parent.depth + 1
        record.agent = parent.record
        record.conversation_id = record.conversation_id or parent.record.conversation_id
    elif remote and remote.task_id:
        task = TaskState(remote.task_id)
        depth = remote.depth + 1
    else:
        task = TaskState(record.task_id or uuid.uuid4().hex)
        depth = 0
    record.task_id = task.id
    if not record.conversation_id:
        record.conversation_id = remote.conversation_id if remote else None
    run = RunState(record, parent, task, depth)

    # The agent's own user and labels are laid over the inherited ones.
    own_user_id = record.user_id
    own_labels = record.labels
    above = parent.record if parent else remote
    if above:
        record.user_id = above.user_id
        record.labels = above.labels
    else:
        record.labels = {}
    if own_user_id or own_labels or record.user_id or record.labels:
        labels.add(run, own_user_id, own_labels)
    return run
