"""The adapter for pydantic-ai. Every kind of run passes through `Agent.iter`, and every tool through a toolset."""

import functools
import inspect
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from types import FrameType
from typing import Any

from opentelemetry import context

from taskspan._base.guard import guarded
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.adapter import Patch
from taskspan._sources.frameworks.steps import AgentRun, Outcome, ToolCall
from taskspan._tracing.wrapping import CallWrapper

_Method = Callable[..., Any]

_agent_run = functools.partial(AgentRun, framework="pydantic_ai")


def _wrap_iter(original: _Method) -> _Method:
    """Patch `Agent.iter`, so that the block which it opens is one agent."""

    # pydantic-ai names an agent after its caller's variable, and looks past a frame whose first parameter is `self`.
    @functools.wraps(original)
    @asynccontextmanager
    async def iterate(self: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        if kwargs.get("infer_name", True):
            _infer_name(self, inspect.currentframe())
        wrapper = steps.begin_agent(_describe_run, (self, *args), kwargs) or CallWrapper(context.get_current())
        run = None
        with wrapper:
            async with original(self, *args, **kwargs) as run:
                yield run
        wrapper.finish(run, None)

    return iterate


@guarded
def _infer_name(agent: Any, frame: FrameType | None) -> None:
    """Have the agent find its name now. `iter` would do so only after the span has begun."""
    if agent.name is None and hasattr(agent, "_infer_name_from_generator"):
        agent._infer_name_from_generator(frame)


def _describe_run(agent: Any, user_prompt: Any = None, *, deferred_tool_results: Any = None, **_: Any) -> AgentRun:
    """Describe a run. One that brings the results of deferred tools resumes the run that deferred them."""
    answered = []
    if deferred_tool_results is not None:
        answered = [*deferred_tool_results.approvals, *deferred_tool_results.calls]
    return _agent_run(agent.name or "agent", user_prompt, _read_run, resumes=answered)


def _read_run(run: Any) -> Outcome:
    from pydantic_ai import DeferredToolRequests

    if run.result is None:
        return Outcome()
    output = run.result.output
    if isinstance(output, DeferredToolRequests):
        waiting = [call.tool_call_id for call in (*output.approvals, *output.calls)]
        return Outcome(is_paused=True, pause_ids=waiting)
    return Outcome(output)


def _describe_call(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> ToolCall:
    # A function's toolset keeps its `Tool` objects by name. Another kind, such as an MCP server's, has no functions.
    own_tools = getattr(tool.toolset, "tools", None)
    own_tool = own_tools.get(name) if isinstance(own_tools, dict) else None
    function = getattr(own_tool, "function", None)
    return ToolCall(name, tool_args, ctx.tool_call_id, function=function, always_runs=tool.tool_def.kind == "output")


def _wrap_get_tools(original: _Method) -> _Method:
    @functools.wraps(original)
    async def get_tools(*args: Any, **kwargs: Any) -> Any:
        tools = await original(*args, **kwargs)
        _declare(tools)
        return tools

    return get_tools


@guarded
def _declare(tools: dict[str, Any]) -> None:
    """Declare the tools to a replay, except the external ones, which the application runs where no adapter sees."""
    steps.declare_tools("pydantic_ai", [name for name, tool in tools.items() if tool.tool_def.kind != "external"])


def _without_span(original: _Method) -> _Method:
    """Patch a hook of pydantic-ai's own tracing, so that it only calls its handler where taskspan has the span."""

    @functools.wraps(original)
    async def hook(instrumentation: Any, ctx: Any, **kwargs: Any) -> Any:
        handler = _bound_handler(kwargs)
        if handler is None:
            return await original(instrumentation, ctx, **kwargs)
        return await handler()

    return hook


@guarded
def _bound_handler(kwargs: dict[str, Any]) -> _Method | None:
    """Return a hook's handler with its input bound, or `None` for a call of a model that taskspan does not see."""
    handler: _Method = kwargs["handler"]
    if "request_context" in kwargs:
        request = kwargs["request_context"]
        if not steps.comes_from(request.model, "pydantic_ai.models.anthropic"):
            return None
        return functools.partial(handler, request)
    if "args" in kwargs:
        return functools.partial(handler, kwargs["args"])
    return handler


PATCHES = (
    Patch("pydantic_ai", "Agent.iter", _wrap_iter),
    steps.tool_patch("pydantic_ai", "CombinedToolset.call_tool", _describe_call),
    Patch("pydantic_ai", "CombinedToolset.get_tools", _wrap_get_tools),
    Patch("pydantic_ai._output", "OutputToolset.get_tools", _wrap_get_tools),
    Patch("pydantic_ai.capabilities", "Instrumentation.wrap_run", _without_span),
    Patch("pydantic_ai.capabilities", "Instrumentation.wrap_model_request", _without_span),
    Patch("pydantic_ai.capabilities", "Instrumentation.wrap_tool_execute", _without_span),
)
