"""The one way in which an adapter begins, fails and ends an agent or a tool call.

`as_agent` and `as_tool` each take a function of any kind: plain, async, generator or async generator. They give a
function of the same kind, whose call is one step. An exception fails or pauses the step by itself. Where a framework
reports a failure or a pause as a value, the adapter says so in an `Outcome`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from opentelemetry import context

from taskspan._base.guard import guarded
from taskspan._records.steps import NOTHING, AgentRecord, Failure
from taskspan._tracing import settings
from taskspan._tracing.agents import returned_streams
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.reporting import begin_agent
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.tools.decorators import ToolWrapper, begin_function
from taskspan._tracing.wrapping import Arguments, CallWrapper, F, Keywords, traced

_follow_stream = guarded(returned_streams.follow)


class Outcome(NamedTuple):
    """What a value that a framework returned or yielded says about its step. The default says nothing."""

    result: Any = NOTHING
    failure: Failure | None = None
    is_paused: bool = False


ReadOutcome = Callable[[Any], Outcome]


class AgentRun(NamedTuple):
    """An adapter's description of a run that is about to begin."""

    name: str
    brief: Any
    read: ReadOutcome = Outcome
    """Reads the value that the run returns, or each item that it yields. The last result stands."""


class ToolCall(NamedTuple):
    """An adapter's description of a tool call that is about to begin."""

    name: str
    arguments: Any
    id: str | None = None
    """The id of the `tool_use` block. Without it, the block is found by name and arguments."""

    read: ReadOutcome = Outcome
    """Reads the value that the tool returns, whether it ran or was played from a tape."""


def as_agent(function: F, describe: Callable[..., AgentRun | None]) -> F:
    """Wrap `function`, so that each call is an agent. `describe` gets the call's arguments, and may give `None`."""

    @guarded
    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        active = settings.active
        run = describe(*args, **kwargs)
        if active is None or run is None:
            return None
        record = AgentRecord(short_text(run.name), brief=run.brief)
        return _AgentWrapper(begin_agent(record, Destination.of(active), context.get_current()), run)

    return traced(function, begin)


def as_tool(function: F, describe: Callable[..., ToolCall | None]) -> F:
    """Wrap `function`, so that each call is a tool call. `describe` gets the call's arguments, and may give `None`.

    A tape holds what `function` returns or raises, and a replay gives that back without calling it.
    """
    describe_safely = guarded(describe)

    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        call = describe_safely(*args, **kwargs)
        if call is None:
            return None
        wrapper = begin_function(call.name, Invocation(function, call.arguments), call.id, is_dispatcher=True)
        if isinstance(wrapper, ToolWrapper):
            return _ToolWrapper(wrapper, call.read)
        return wrapper

    return traced(function, begin)


class _AgentWrapper(CallWrapper):
    """Passes on to an agent's span what the adapter reads in the framework's values."""

    def __init__(self, span: AgentSpan, run: AgentRun) -> None:
        super().__init__(span.context)
        self._span = span
        self._read = run.read

    def yielded(self, item: object) -> None:
        # The span learns only that the run is streamed. An item is the framework's event, and no text of the result.
        self._span.yielded(None)
        self._note(item)

    def returned(self, result: Any) -> Any:
        """End the agent, unless `result` is a stream, with whose end the agent then ends."""
        stream = _follow_stream(self, result)
        if stream is None:
            return super().returned(result)
        return stream

    def finish(self, result: object, error: BaseException | None) -> None:
        if result is not None:
            self._note(result)
        self._span.finish(None, error)

    @guarded
    def _note(self, value: object) -> None:
        outcome = self._read(value)
        run = self._span.run.public
        if outcome.result is not NOTHING:
            run.result = outcome.result
        if outcome.failure:
            self._span.fail(outcome.failure)
        if outcome.is_paused:
            run.pause()


class _ToolWrapper(CallWrapper):
    """Passes on to a tool's wrapper what the adapter reads in the tool's value."""

    def __init__(self, tool: ToolWrapper, read: ReadOutcome) -> None:
        super().__init__(tool.context)
        self._tool = tool
        self._read = read

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._tool.body(function)

    def yielded(self, item: object) -> None:
        self._tool.yielded(item)

    def finish(self, result: object, error: BaseException | None) -> None:
        outcome = None
        if error is None:
            outcome = self._note(result)
        self._tool.finish(outcome.result if outcome else result, error)

    @guarded
    def _note(self, value: object) -> Outcome:
        outcome = self._read(value)
        if outcome.failure:
            self._tool.call.fail(outcome.failure)
        if outcome.is_paused:
            self._tool.call.pause()
        return outcome
