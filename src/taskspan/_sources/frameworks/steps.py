"""The one way in which an adapter begins, fails and ends an agent or a tool call.

`as_agent` and `as_tool` each take a function of any kind: plain, async, generator or async generator. They give a
function of the same kind, whose call is one step. An exception fails or pauses the step by itself. Where a framework
reports a failure or a pause as a value, the adapter says so in an `Outcome`.

The functions that an adapter passes in are guarded, so a fault in them costs telemetry and nothing else.
"""

from collections.abc import Callable, Iterable

from taskspan._base.guard import guarded
from taskspan._sources.frameworks import adapter, agent_wrapper, tool_wrapper
from taskspan._sources.frameworks.descriptions import RUN_ERROR, AgentRun, Outcome, ToolCall
from taskspan._tracing.context import current_agent, current_scope
from taskspan._tracing.tools.decorators import ToolWrapper
from taskspan._tracing.wrapping import Arguments, CallWrapper, F, Keywords, traced

__all__ = [
    "RUN_ERROR",
    "AgentRun",
    "Outcome",
    "ToolCall",
    "agent_patch",
    "as_agent",
    "as_tool",
    "begin_agent",
    "comes_from",
    "declare_tools",
    "report",
    "running_owner",
    "running_tool_name",
    "tool_patch",
]


def as_agent(function: F, describe: Callable[..., AgentRun | None]) -> F:
    """Wrap `function`, so that each call is an agent. `describe` gets the call's arguments, and may give `None`."""
    return traced(function, lambda args, kwargs: begin_agent(describe, args, kwargs))


@guarded
def begin_agent(describe: Callable[..., AgentRun | None], args: Arguments, kwargs: Keywords) -> CallWrapper | None:
    """Begin a run that is a block and no function. Run the block in `with wrapper:`, then call `wrapper.finish`."""
    run = describe(*args, **kwargs)
    if run is None:
        return None
    return agent_wrapper.begin(run)


def as_tool(function: F, describe: Callable[..., ToolCall | None]) -> F:
    """Wrap `function`, so that each call is a tool call. `describe` gets the call's arguments, and may give `None`.

    A tape holds what the call returns or raises, and a replay gives that back without calling `function`.
    """
    describe_safely = guarded(describe)

    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        call = describe_safely(*args, **kwargs)
        if call is None:
            return None
        return tool_wrapper.begin(call)

    return traced(function, begin)


def agent_patch(module: str, name: str, describe: Callable[..., AgentRun | None]) -> adapter.Patch:
    """The patch that applies `as_agent` to a framework's method."""
    return adapter.Patch(module, name, lambda method: as_agent(method, describe))


def tool_patch(module: str, name: str, describe: Callable[..., ToolCall | None]) -> adapter.Patch:
    """The patch that applies `as_tool` to a framework's method."""
    return adapter.Patch(module, name, lambda method: as_tool(method, describe))


def running_owner() -> object:
    """The `owner` of the innermost run that an adapter began, or `None` outside any."""
    wrapper = agent_wrapper.running()
    return wrapper.owner if wrapper else None


def running_tool_name() -> str | None:
    """The name of the tool that the code is directly inside, if any."""
    tool = current_scope().tool
    return tool.call.record.name if isinstance(tool, ToolWrapper) else None


def report(outcome: Outcome) -> None:
    """Give the innermost run an outcome that is in none of the values that it returns or yields."""
    wrapper = agent_wrapper.running()
    if wrapper:
        wrapper.note(outcome)


def declare_tools(framework: str, names: Iterable[str]) -> None:
    """Tell a replay that these tools of the current agent cannot run behind its back.

    Each either passes through `as_tool`, or is answered by the framework itself, as structured output is. Otherwise a
    replay refuses a tool of which any recorded call was answered without running, such as one with invalid arguments.
    """
    agent = current_agent()
    if agent and framework not in adapter.incomplete:
        agent.declared_tools |= frozenset(names)


def comes_from(value: object, module: str) -> bool:
    """Whether the class of `value`, or a base of it, is defined in `module`. This needs no import of that module."""
    return any(kind.__module__ == module for kind in type(value).__mro__)
