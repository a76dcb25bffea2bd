"""One run of an agent, from the start of its span to its totals and metrics."""

import sys
import time
import uuid
from collections.abc import Iterable
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import Link

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._records.open_steps import Progress
from taskspan._records.steps import NOTHING, AgentRecord, Attributes, Failure
from taskspan._records.totals import Totals
from taskspan._tracing import control_flow, hooks, labels
from taskspan._tracing.agents import returned_streams
from taskspan._tracing.carrier import Remote
from taskspan._tracing.context import Scope, scope_of, with_scope
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.run import RunState, TaskState
from taskspan._tracing.spans import Destination, LiveSpan
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.decorators import ToolWrapper
from taskspan._tracing.wrapping import CallWrapper

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder
    from taskspan._content.streamed_text import StreamedText
    from taskspan._tracing.pause_state import State

_follow_stream = guarded(returned_streams.follow)
_TOTAL_NAMES = {
    each.name: f"taskspan.total.{each.name.replace('_usd', '.usd')}"
    for each in fields(Totals)
    if each.name != "partial_calls"
}


class AgentSpan(LiveSpan[AgentRecord], CallWrapper):
    """Its `context` is the one in which the agent's own steps begin."""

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
    ) -> None:
        """`remote` is an agent in another process that this one works for. `resumed` is how its last part paused."""
        if remote:
            parent_context = remote.context
        elif parent_context is None:
            parent_context = context.get_current()
        parent, tool, _ = scope_of(parent_context)
        links = []
        if resumed:
            from taskspan._tracing.agents import pausing

            pausing.inherit(record, resumed)
            if not (parent and resumed.depth and parent.task.id == resumed.task_id):
                # The task stays in its own trace, and links to the request or the job that woke it.
                here = trace.get_current_span(parent_context).get_span_context()
                links = [Link(here)] if here.is_valid else []
                parent_context, parent, tool = pausing.under_first_part(resumed, parent_context), None, None
                remote = Remote(parent_context, resumed.task_id, resumed.depth - 1, None, None, {})
        elif parent and not remote and _is_later_task(record, parent.task):
            here = trace.get_current_span(parent_context).get_span_context()
            if here.is_valid and here.trace_id == parent.task.span.trace_id:
                # Below the earlier task's span, readers would add this task's cost to that one's.
                links = [Link(here)]
                parent_context = trace.set_span_in_context(trace.INVALID_SPAN, parent_context)
            parent, tool = None, None
        self._resumed = resumed
        self._state: dict[str, Any] | None = None
        self._is_paused = self._is_streaming = self._is_result_cut_short = False
        self._text: StreamedText | None = None
        record.within = tool.call.record.name if isinstance(tool, ToolWrapper) else None
        run = _new_run(record, None if remote else parent, remote)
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
            run.task.root, run.task.span = record, self.span.get_span_context()
        run.public.trace_id = f"{self.span.get_span_context().trace_id:032x}"
        CallWrapper.__init__(self, with_scope(Scope(run), parent_context, self.span))
        if hooks.installed:
            hooks.installed.started(record)
        self._record_brief()

    @guarded
    def yielded(self, item: Any) -> None:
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
        if (stream := _follow_stream(self, result)) is None:
            return super().returned(result)
        self._is_streaming = True
        return stream

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        text, self._text = self._text, None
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
        self.record.failure = control_flow.failure_of(error, self.settings.control_flow)
        is_cancelled = isinstance(error, getattr(sys.modules.get("asyncio"), "CancelledError", ()))
        if control_flow.is_pause(error, self.settings.control_flow):
            self._is_paused = True
        elif isinstance(error, GeneratorExit) or (is_cancelled and self._is_streaming):
            self.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_DISCONNECTED
        elif is_cancelled:
            self.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_CANCELLED

    @guarded
    def _pause(self) -> dict[str, Any]:
        """Every call brings the same dict up to date, so that it also has what was done after `Run.pause()`."""
        from taskspan._tracing.agents import pausing

        seconds = max(0, (self.record.ended_at or time.time_ns()) - self._start_without_pauses()) / 1e9
        self._is_paused, self._state = True, self._state or {}
        self._state.update(pausing.save(self.run, self.span.get_span_context(), self._resumed, seconds).as_dict())
        return self._state

    def _start_without_pauses(self) -> int:
        return self.record.started_at - (int(self._resumed.seconds * 1e9) if self._resumed else 0)

    def _end_paused(self) -> None:
        self.record.attributes[semconv.TASKSPAN_AGENT_PAUSED] = True
        was_given_out = self._state is not None
        state = self._pause()
        self.run.on_pause(lambda: state)
        if state and was_given_out:
            # Another process may answer these calls, and this one must not infer them again from a later history.
            pending.discard(self.run, {call["id"] for call in state["tool_calls"]})

    def end(self, at: int | None = None, *, result: Any = NOTHING) -> None:
        record, run = self.record, self.run
        if result is not NOTHING:
            run.public.result = result
        if self.is_inherited:
            # The span and the metrics are the parent's. Tool calls of this process may still wait for the run's end.
            run.end()
            return
        try:
            run.end()
            record.ended_at, record.result = at or time.time_ns(), run.public.result
            record.totals, record.symptoms = run.public.totals, tuple(run.public.symptoms)
            run.on_pause(None)
            if is_paused := self._is_paused and record.failure is None:
                self._end_paused()
            if not record.played_back:
                self.settings.metrics.agent(record, span := self.span.get_span_context())
                if run.depth == 0 and not is_paused:
                    whole = replace(record, started_at=self._start_without_pauses()) if self._resumed else record
                    self.settings.metrics.task(whole, record.totals, span)
        finally:
            self.end_span()
            # The records of work that outlives the agent hold this one, and an exception holds its whole stack.
            record.brief = record.result = None
            record.failure = record.failure and Failure(record.failure.type)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        record, run = self.record, self.run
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
        return attributes

    def progress(self) -> Progress:
        """It has no totals, which would soon be out of date. Readers add up the steps below."""
        return Progress(super().progress().attributes | self._brief_again(self.content()))

    def _brief_again(self, content: "ContentEncoder | None") -> Attributes:
        """The brief is masked again if more values to mask have become known since it was written."""
        if content and (brief := self.record.brief) is not None and self._known_at_start != self._known():
            return {semconv.TASKSPAN_AGENT_BRIEF: content.value(brief)}
        return {}

    def _record_brief(self) -> None:
        """At the start, so that a name which its keys give away is masked in the prompts that follow."""
        record, content = self.record, self.content()
        record.brief = self.copy(record.brief) if content else None
        if content and record.brief is not None:
            self.span.set_attribute(semconv.TASKSPAN_AGENT_BRIEF, content.value(record.brief))
        self._known_at_start = self._known()

    def _known(self) -> tuple[int, int]:
        return len(self.run.task.sensitive), self.run.task.found.additions


def _is_later_task(record: AgentRecord, current: TaskState) -> bool:
    """A queue worker or a pool keeps the context of the task that started it, and must not add later tasks to it."""
    has_own_id = bool(record.task_id) and record.task_id != current.id
    return has_own_id and not current.is_running_here


def _new_run(record: AgentRecord, parent: RunState | None, remote: Remote | None) -> RunState:
    """Only the outermost agent's task id counts. The conversation, user and labels are inherited."""
    if parent:
        task, depth = parent.task, parent.depth + 1
        record.agent, record.conversation_id = parent.record, record.conversation_id or parent.record.conversation_id
    elif remote and remote.task_id:
        task, depth = TaskState(remote.task_id), remote.depth + 1
    else:
        task, depth = TaskState(record.task_id or uuid.uuid4().hex), 0
    record.task_id = task.id
    record.conversation_id = record.conversation_id or (remote.conversation_id if remote else None)
    run, user_id, own_labels = RunState(record, parent, task, depth), record.user_id, record.labels
    if above := parent.record if parent else remote:
        record.user_id, record.labels = above.user_id, above.labels
    else:
        record.labels = {}
    if user_id or own_labels or record.user_id or record.labels:
        labels.add(run, user_id, own_labels)
    return run
