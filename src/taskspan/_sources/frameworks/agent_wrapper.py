"""Connects one run of a framework's agent with the agent's span, and remembers the runs that have paused."""

from typing import Any

from opentelemetry import context

from taskspan import semconv
from taskspan._base.clock import WEEK_SECONDS
from taskspan._base.guard import guarded
from taskspan._base.recent import Recent
from taskspan._records.steps import NOTHING, AgentRecord
from taskspan._sources.frameworks.descriptions import AgentRun, Outcome
from taskspan._tracing import pause_state, settings
from taskspan._tracing.agents import returned_streams
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.context import current_scope
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.wrapping import CallWrapper

_KEY = context.create_key("taskspan.frameworks.agent")

paused_tasks = Recent[dict[str, Any]](max_entries=1000, max_seconds=WEEK_SECONDS)
"""The state of each task that a framework has paused in this process, by the ids of what it waits for."""

_follow_stream = guarded(returned_streams.follow)


class AgentWrapper(CallWrapper):
    """Passes on to an agent's span what the adapter reads in the framework's values."""

    def __init__(self, span: AgentSpan, run: AgentRun) -> None:
        super().__init__(context.set_value(_KEY, self, span.context))
        self.span = span
        self.owner = run.owner
        self._read = run.read
        self._has_result = False

    def yielded(self, item: object) -> None:
        outcome = self._note_value(item)
        self.span.yielded(outcome.text if outcome else "")

    def returned(self, result: Any) -> Any:
        """End the agent, unless `result` is a stream, with whose end the agent then ends."""
        stream = _follow_stream(self, result)
        if stream is None:
            return super().returned(result)
        return stream

    def finish(self, result: object, error: BaseException | None) -> None:
        if result is not None:
            self._note_value(result)
        if isinstance(error, GeneratorExit) and self._has_result:
            # A reader that leaves once it has the result has cut nothing short.
            error = None
        self.span.finish(None, error)

    @guarded
    def _note_value(self, value: object) -> Outcome:
        outcome = self._read(value)
        self.note(outcome)
        return outcome

    def note(self, outcome: Outcome) -> None:
        """Put an outcome on the agent, which goes on until its function ends."""
        run = self.span.run
        if outcome.result is not NOTHING:
            run.public.result = outcome.result
            self._has_result = True
        if outcome.failure:
            self.span.fail(outcome.failure)
        if outcome.is_cancelled:
            run.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_CANCELLED
        if outcome.is_paused:
            self._pause(outcome)

    def _pause(self, outcome: Outcome) -> None:
        """Keep a task's state for its next part. A subagent's figures are in the state of the agent above it."""
        run = self.span.run
        if run.depth > 0:
            run.record.attributes[semconv.TASKSPAN_AGENT_PAUSED] = True
            return
        state = run.public.pause()
        for pause_id in outcome.pause_ids:
            paused_tasks.put(pause_id, state)


def running() -> AgentWrapper | None:
    """The innermost agent that an adapter began, even if one of the application's own is open inside it."""
    wrapper = context.get_value(_KEY)
    if isinstance(wrapper, AgentWrapper) and not wrapper.span.run.has_ended:
        return wrapper
    return None


def begin(run: AgentRun) -> AgentWrapper | None:
    """Start the agent's span. Gives `None` if tracing is off, or if this is a run that has already begun."""
    if settings.active is None or _is_running(run.owner):
        return None
    record = AgentRecord(short_text(run.name), brief=run.brief)
    if run.framework:
        record.attributes[semconv.TASKSPAN_AGENT_FRAMEWORK] = run.framework
    return AgentWrapper(AgentSpan(record, Destination.of(settings.active), resumed=_take_state(run)), run)


def _is_running(owner: object) -> bool:
    """Whether the code is directly inside a run of `owner`. From inside a tool, an agent can be its own subagent."""
    wrapper = running()
    if owner is None or wrapper is None or wrapper.owner is not owner:
        return False
    scope = current_scope()
    return scope.run is wrapper.span.run and scope.tool is None


def _take_state(run: AgentRun) -> pause_state.State | None:
    """The state of the task that `run` carries on. A run inside another agent stays in that agent's task."""
    if current_scope().run:
        return None
    for pause_id in run.resumes:
        state = paused_tasks.pop(pause_id)
        if state:
            return pause_state.read(state)
    return None
