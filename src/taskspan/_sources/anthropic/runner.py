"""The SDK's tool runner as an agent's loop, and its function tools as measured tools.

What the SDK is handed in place of its span for a tool or a tool runner.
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
    """It has the context of our span, and says that it does not record, so the SDK writes no unmasked content.

    What is set on it all the same goes to `attributes`.
    """

    def __init__(self, span: Span, attributes: Attributes, on_end: Callable[[], object] | None = None) -> None:
        super().__init__(span.get_span_context())
        self._span, self._noted, self._on_end = span, attributes, on_end
        self.has_failed = False

    def set_attribute(self, key: str, value: Any) -> None:
        self._noted[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._noted.update(attributes)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self.has_failed = (status.status_code if isinstance(status, Status) else status) is StatusCode.ERROR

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
    """Directly inside an agent a runner is that agent's loop. Anywhere else it is an agent of its own."""

    def __init__(self, runner: Any, settings: Settings) -> None:
        parent_context = context.get_current()
        run, tool, _ = scope_of(parent_context)
        self.own: AgentSpan | None = None
        if run is None or tool is not None:
            conversation_id = clients.options_of(runner._client).get("conversation_id")
            record = AgentRecord(NAME, conversation_id=conversation_id and short_text(conversation_id))
            span_name = SDK_SPAN_NAME if settings.span_names == "sdk" else None
            self.own = AgentSpan(record, clients.destination_of(runner._client, settings), span_name=span_name)
            run, parent_context = self.own.run, self.own.context
        self._runner = runner
        self.start = with_scope(Scope(run, None, self), parent_context)
        super().__init__(self.start)

    def is_last_turn(self) -> bool:
        done, allowed = getattr(self._runner, "_iteration_count", 0), getattr(self._runner, "_max_iterations", None)
        return bool(done + 1 == allowed)

    def intercepts(self, tool: str) -> bool:
        # Older SDKs have only the second of these.
        runnable = getattr(self._runner, "_runnable_tools", None)
        tools = runnable() if runnable else getattr(self._runner, "_tools_by_name", {})
        return hasattr(tools.get(tool), "func")

    def finish(self, result: object, error: BaseException | None) -> None:
        if self.own:
            # Leaving a runner's loop early is a usual way to end it, and no sign that a client has gone.
            self.own.finish(None, None if isinstance(error, GeneratorExit) else error)


class RunnerSpan(StandIn):
    def __init__(self, span: Span, scope: Scope) -> None:
        super().__init__(span, {})
        self.scope = scope


@guarded
def runner_stand_in(attributes: Attributes) -> Span | None:
    scope = current_scope()
    if not isinstance(scope.loop, Loop):
        return None
    if own := scope.loop.own:
        own.span.set_attributes({**attributes, **own.run.attributes})
    return RunnerSpan(trace.get_current_span(), scope)


@guarded
def _begin_loop(args: Arguments, _: Keywords) -> CallWrapper | None:
    if settings.active is None:
        return None
    loop = Loop(args[0], settings.active)
    setattr(args[0], _LOOP, loop)
    return loop


def wrap_run(run: Callable[..., Any]) -> Callable[..., Any]:
    # Another library's wrapper may hide that this is a generator, so `traced` could not tell.
    return functools.wraps(run)(wrap_generator(run, _begin_loop))


def wrap_async_run(run: Callable[..., Any]) -> Callable[..., Any]:
    return functools.wraps(run)(wrap_async_generator(run, _begin_loop))


def wrap_tool_turn(generate: Callable[..., Any]) -> Callable[..., Any]:
    @guarded
    def begin(args: Arguments, _: Keywords) -> CallWrapper | None:
        loop = vars(args[0]).get(_LOOP)
        return CallWrapper(loop.start) if loop and loop.own and current_scope().run is not loop.own.run else None

    return traced(generate, begin)


def wrap_tool_call(call: Callable[..., Any]) -> Callable[..., Any]:
    @guarded
    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        tool, arguments = (*args, *kwargs.values())[:2]
        return begin_function(tool.name, Invocation(tool.func, arguments), is_dispatcher=True)

    return traced(call, begin)
