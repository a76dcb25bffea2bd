"""Traces the SDK's tool runner as an agent's loop, and its function tools as measured tools.

The stand-ins here are what `tracer.py` hands to the SDK in place of its own span for a tool or a tool runner.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import NonRecordingSpan, Span, Status, StatusCode

from taskspan._base.guard import guarded
from taskspan._records.steps import AgentRecord, Attributes
from taskspan._sources.anthropic import clients
from taskspan._tracing import settings
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.context import Scope, current_scope, scope_of, with_scope
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import short_text
from taskspan._tracing.tools.decorators import begin_function
from taskspan._tracing.wrapping import Arguments, CallWrapper, Keywords, traced, wrap_async_generator, wrap_generator


class StandIn(NonRecordingSpan):
    """What the SDK holds in place of a span of its own.

    A stand-in has the context of our span, and says that it does not record, so the SDK writes no unmasked content.
    Attributes that are set on it all the same go to `attributes`.
    """

    def __init__(self, span: Span, attributes: Attributes, on_end: Callable[[], object] | None = None) -> None:
        super().__init__(span.get_span_context())
        self._span = span
        self._attributes = attributes
        self._on_end = on_end
        self.has_failed = False

    def set_attribute(self, key: str, value: Any) -> None:
        self._attributes[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._attributes.update(attributes)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        code = status.status_code if isinstance(status, Status) else status
        self.has_failed = code is StatusCode.ERROR

    def end(self, end_time: int | None = None) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end:
            on_end()

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_event(*args, **kwargs)

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_link(*args, **kwargs)

    def update_name(self, name: str) -> None:
        self._span.update_name(name)

    def __getattr__(self, name: str) -> Any:
        # Processors and log handlers read the SDK span's own fields off whatever span is current.
        return getattr(object.__getattribute__(self, "_span"), name)


NAME = "tool_runner"
SDK_SPAN_NAME = "anthropic.messages.tool_runner"

_LOOP = "_taskspan_loop"


class Loop(CallWrapper):
    """One run of a tool runner.

    Directly inside an agent, a runner is that agent's loop. Anywhere else it is an agent of its own.
    """

    def __init__(self, runner: Any, settings: Settings) -> None:
        parent_context = context.get_current()
        run, tool, _ = scope_of(parent_context)
        self.own_agent: AgentSpan | None = None
        """The agent that was begun for the runner, or `None` if the runner is the loop of an enclosing agent."""

        if run is None or tool is not None:
            conversation_id = clients.options_of(runner._client).get("conversation_id")
            record = AgentRecord(NAME, conversation_id=conversation_id and short_text(conversation_id))
            span_name = SDK_SPAN_NAME if settings.span_names == "sdk" else None
            destination = clients.destination_of(runner._client, settings)
            self.own_agent = AgentSpan(record, destination, span_name=span_name)
            run = self.own_agent.run
            parent_context = self.own_agent.context
        self._runner = runner
        self.start = with_scope(Scope(run, None, self), parent_context)
        super().__init__(self.start)

    def is_last_turn(self) -> bool:
        """Whether the model call that is beginning is the last that `max_iterations` allows."""
        done = getattr(self._runner, "_iteration_count", 0)
        allowed = getattr(self._runner, "_max_iterations", None)
        return bool(done + 1 == allowed)

    def intercepts(self, tool: str) -> bool:
        """Whether the runner runs the named tool as a function tool, whose `call` is patched."""
        # Older SDKs have only the second of these.
        runnable = getattr(self._runner, "_runnable_tools", None)
        tools = runnable() if runnable else getattr(self._runner, "_tools_by_name", {})
        return hasattr(tools.get(tool), "func")

    def finish(self, result: object, error: BaseException | None) -> None:
        if self.own_agent:
            # Leaving a runner's loop early is a usual way to end it, and no sign that a client has gone.
            self.own_agent.finish(None, None if isinstance(error, GeneratorExit) else error)


class RunnerSpan(StandIn):
    """The stand-in for a runner's span. It carries the runner's scope to tools that run outside that scope."""

    def __init__(self, span: Span, scope: Scope) -> None:
        super().__init__(span, {})
        self.scope = scope


@guarded
def runner_stand_in(attributes: Attributes) -> Span | None:
    """Return the stand-in for the current runner's span, or `None` if no traced runner is running."""
    scope = current_scope()
    if not isinstance(scope.loop, Loop):
        return None
    own_agent = scope.loop.own_agent
    if own_agent:
        own_agent.span.set_attributes({**attributes, **own_agent.run.attributes})
    return RunnerSpan(trace.get_current_span(), scope)


@guarded
def _begin_loop(args: Arguments, _: Keywords) -> CallWrapper | None:
    if settings.active is None:
        return None
    runner = args[0]
    loop = Loop(runner, settings.active)
    setattr(runner, _LOOP, loop)
    return loop


def wrap_run(run: Callable[..., Any]) -> Callable[..., Any]:
    # Another library's wrapper may hide that this is a generator, so `traced` could not tell.
    return functools.wraps(run)(wrap_generator(run, _begin_loop))


def wrap_async_run(run: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(run)(wrap_async_generator(run, _begin_loop))


def wrap_tool_turn(generate: Callable[..., Any]) -> Callable[..., Any]:
    """Patch the method that runs a turn's tools. Called from the loop's body, it rejoins the runner's agent."""

    @guarded
    def begin(args: Arguments, _: Keywords) -> CallWrapper | None:
        runner = args[0]
        loop = vars(runner).get(_LOOP)
        if loop is None or loop.own_agent is None:
            return None
        if current_scope().run is loop.own_agent.run:
            return None
        return CallWrapper(loop.start)

    return traced(generate, begin)


def wrap_tool_call(call: Callable[..., Any]) -> Callable[..., Any]:
    """Patch a function tool's `call`, so that its arguments, result and exception are seen."""

    @guarded
    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        # The input may be passed by position or by keyword.
        values = [*args, *kwargs.values()]
        tool, arguments = values[:2]
        return begin_function(tool.name, Invocation(tool.func, arguments), is_dispatcher=True)

    return traced(call, begin)
