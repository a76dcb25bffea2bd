"""The adapter for Strands. Every run passes through `stream_async`, and every tool through the agent's middleware."""

import functools
import json
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing
from typing import Any
from weakref import WeakSet

from opentelemetry import trace

from taskspan._base.guard import guarded
from taskspan._records.steps import TOOL_ERROR, Failure
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.adapter import Patch
from taskspan._sources.frameworks.steps import AgentRun, Outcome, ToolCall

_Method = Callable[..., Any]

_HANDOFF = "handoff_to_agent"
_SPANS_LIKE_OURS = ("invoke_", "execute_tool", "execute_event_loop_cycle")

_with_middleware: WeakSet[Any] = WeakSet()

_agent_run = functools.partial(AgentRun, framework="strands")


def _describe_agent(agent: Any, prompt: Any = None, **_: Any) -> AgentRun:
    _add_middleware(agent)
    return _agent_run(agent.name, prompt, _read_agent, owner=agent, resumes=_answered_by(prompt))


def _describe_team(team: Any, task: Any = None, *_: Any, **__: Any) -> AgentRun:
    return _agent_run(team.id, task, _read_team, owner=team, resumes=_answered_by(task))


def _answered_by(prompt: Any) -> list[str]:
    """Return the ids of the interrupts that a prompt answers."""
    blocks = prompt if isinstance(prompt, list) else []
    answers = [block for block in blocks if isinstance(block, dict) and "interruptResponse" in block]
    return [answer["interruptResponse"]["interruptId"] for answer in answers]


def _read_agent(event: Any) -> Outcome:
    result = event.get("result")
    if not steps.comes_from(result, "strands.agent.agent_result"):
        return Outcome()
    if result.stop_reason == "interrupt":
        return _paused(result)
    return Outcome(_output_of(result), is_cancelled=result.stop_reason == "cancelled")


def _read_team(event: Any) -> Outcome:
    """Read an event of a graph or a swarm, whose result is the answer of the last node that ran."""
    if event.get("type") != "multiagent_result":
        return Outcome()
    result = event["result"]
    if result.status.value == "interrupted":
        return _paused(result)
    if result.status.value == "failed":
        return Outcome(failure=Failure(steps.RUN_ERROR))
    # A swarm may come back to a node, so only its history says which came last.
    ran = [node.node_id for node in getattr(result, "node_history", ())] or list(result.results)
    if not ran or ran[-1] not in result.results:
        return Outcome()
    answers = result.results[ran[-1]].get_agent_results()
    return Outcome(_output_of(answers[-1])) if answers else Outcome()


def _paused(result: Any) -> Outcome:
    return Outcome(is_paused=True, pause_ids=[interrupt.id for interrupt in result.interrupts])


def _output_of(result: Any) -> Any:
    if result.structured_output is not None:
        return result.structured_output
    return str(result).removesuffix("\n")


@guarded
def _add_middleware(agent: Any) -> None:
    from strands.middleware import ExecuteToolStage

    if agent not in _with_middleware:
        agent.add_middleware(ExecuteToolStage, _middleware)
        _with_middleware.add(agent)


async def _run_tool(ctx: Any, next_fn: _Method) -> AsyncIterator[Any]:
    """Pass a tool's events on unchanged. This gives `as_tool` a function to wrap as middleware."""
    async with aclosing(next_fn(ctx)) as events:
        async for event in events:
            yield event


def _describe_call(ctx: Any, next_fn: _Method) -> ToolCall | None:
    # Middleware cannot be taken off again, so it does nothing outside a traced run of its agent.
    if steps.running_owner() is not ctx.agent:
        return None
    name = ctx.tool_use["name"]
    call_id = ctx.tool_use["toolUseId"]
    is_output = getattr(ctx.tool, "tool_type", None) == "structured_output"
    is_handoff = name == _HANDOFF and getattr(ctx.tool, "__module__", None) == "strands.multiagent.swarm"
    return ToolCall(
        name,
        ctx.tool_use["input"],
        call_id,
        read_item=_read_call,
        restore=functools.partial(_restore, call_id),
        function=getattr(ctx.tool, "__wrapped__", None),
        always_runs=is_output or is_handoff,
    )


_middleware = steps.as_tool(_run_tool, _describe_call)


def _read_call(event: Any) -> Outcome:
    """A result becomes its text or, if it has more to say, its status and content. Neither holds the call's id."""
    from strands.types._events import ToolInterruptEvent, ToolResultEvent

    if isinstance(event, ToolInterruptEvent):
        return Outcome(is_paused=True)
    if not isinstance(event, ToolResultEvent):
        return Outcome()
    status = event.tool_result["status"]
    content = event.tool_result["content"]
    if status == "error":
        words = " ".join(block["text"] for block in content if "text" in block)
        failure = Failure.of(event.exception) or Failure(TOOL_ERROR, words)
        return Outcome({"status": status, "content": content}, failure)
    if len(content) == 1 and list(content[0]) == ["text"]:
        return Outcome(content[0]["text"])
    return Outcome({"status": status, "content": content})


def _restore(call_id: str, result: Any) -> Any:
    """Turn a played result into the event that answers the call with this id."""
    from strands.types._events import ToolResultEvent

    if not (isinstance(result, dict) and {"status", "content"} <= result.keys()):
        text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False, default=str)
        result = {"status": "success", "content": [{"text": text}]}
    return ToolResultEvent({**result, "toolUseId": call_id})


def _wrap_list_tools(original: _Method) -> _Method:
    """Patch the listing of an agent's tools, which comes before each model call and has those added during a run."""

    @functools.wraps(original)
    def list_tools(registry: Any, *args: Any, **kwargs: Any) -> Any:
        specs = original(registry, *args, **kwargs)
        _declare(registry, specs)
        return specs

    return list_tools


@guarded
def _declare(registry: Any, specs: list[Any]) -> None:
    agent: Any = steps.running_owner()
    if getattr(agent, "tool_registry", None) is registry and agent in _with_middleware:
        steps.declare_tools("strands", [spec["name"] for spec in specs])


def _wrap_start_span(original: _Method) -> _Method:
    """Patch Strands' tracer, so that the current span stands in wherever taskspan has a span of the same step."""

    @functools.wraps(original)
    def start_span(tracer: Any, span_name: str, *args: Any, **kwargs: Any) -> Any:
        if _has_our_span(span_name):
            return trace.NonRecordingSpan(trace.get_current_span().get_span_context())
        return original(tracer, span_name, *args, **kwargs)

    return start_span


@guarded
def _has_our_span(span_name: str) -> bool:
    owner = steps.running_owner()
    if owner is None:
        return False
    if span_name == "chat":
        # Only Strands' own span tells of a call to another provider, such as Bedrock.
        return steps.comes_from(getattr(owner, "model", None), "strands.models.anthropic")
    return span_name.startswith(_SPANS_LIKE_OURS)


PATCHES = (
    steps.agent_patch("strands", "Agent.stream_async", _describe_agent),
    steps.agent_patch("strands.multiagent.graph", "Graph.stream_async", _describe_team),
    steps.agent_patch("strands.multiagent.swarm", "Swarm.stream_async", _describe_team),
    Patch("strands.tools.registry", "ToolRegistry.get_all_tool_specs", _wrap_list_tools),
    Patch("strands.telemetry.tracer", "Tracer._start_span", _wrap_start_span),
)
