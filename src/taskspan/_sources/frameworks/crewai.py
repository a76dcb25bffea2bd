"""The adapter for CrewAI. A flow or a crew is the task, and each piece of work that an agent does is a subagent."""

import functools
from typing import Any

from taskspan._records.steps import TOOL_ERROR, Failure
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.steps import AgentRun, Outcome, ToolCall

_agent_run = functools.partial(AgentRun, framework="crewai")


def _describe_flow(flow: Any, inputs: Any = None, *_: Any, from_checkpoint: Any = None, **__: Any) -> AgentRun | None:
    # CrewAI builds an agent's own loop, and its memory, out of flows.
    if getattr(flow, "is_crewai_internal", False):
        return None
    # In these two cases, the call only leads to another kickoff.
    if flow.stream or getattr(from_checkpoint, "restore_from", None):
        return None
    return _flow_run(flow, inputs)


def _describe_resumed_flow(flow: Any, feedback: str = "") -> AgentRun:
    return _flow_run(flow, feedback)._replace(resumes=[flow.flow_id])


def _flow_run(flow: Any, brief: Any) -> AgentRun:
    return _agent_run(flow.name or type(flow).__name__, brief, _read_flow, owner=flow)


def _read_flow(value: Any) -> Outcome:
    """A flow returns what its last method did, which is often a crew's output, or else what it waits for."""
    if steps.comes_from(value, "crewai.flow.async_feedback.types"):
        return Outcome(is_paused=True, pause_ids=[value.context.flow_id])
    if steps.comes_from(value, "crewai.crews.crew_output") or steps.comes_from(value, "crewai.lite_agent_output"):
        return _read_output(value)
    return Outcome(value)


def _describe_crew(crew: Any, inputs: Any = None, *_: Any, **__: Any) -> AgentRun | None:
    if crew.stream:
        # This call only makes the stream. When that is read, the crew is kicked off again with `stream` off.
        return None
    brief = inputs
    if not inputs and crew.tasks:
        brief = crew.tasks[0].description
    return _agent_run(crew.name or "crew", brief, _read_output, owner=crew)


def _describe_task(agent: Any, task: Any, context: str | None = None, *_: Any, **__: Any) -> AgentRun:
    brief: Any = task.description
    if context:
        brief = {"task": task.description, "context": context}
    return _agent_run(_name_of(agent), brief, owner=agent)


def _describe_kickoff(agent: Any, messages: Any, *_: Any, **__: Any) -> AgentRun:
    return _agent_run(_name_of(agent), messages, _read_output, owner=agent)


def _name_of(agent: Any) -> str:
    """Return the role as it was written. CrewAI fills a kickoff's inputs into `role`, and those are content."""
    role: str = getattr(agent, "_original_role", None) or agent.role
    return role.strip()


def _read_output(output: Any) -> Outcome:
    if output.pydantic is not None:
        return Outcome(output.pydantic)
    return Outcome(output.raw)


def _describe_call(tool: Any, /, *args: Any, **kwargs: Any) -> ToolCall:
    """No id reaches a tool, so its `tool_use` block is found by name and arguments."""
    from crewai.utilities.string_utils import sanitize_tool_name

    arguments = {"args": args, **kwargs} if args else kwargs
    function = getattr(tool, "func", None) or tool._run
    return ToolCall(sanitize_tool_name(tool.name), arguments, read=_read_call, function=function)


def _describe_text_call(tool: Any, input: Any, *_: Any, **__: Any) -> ToolCall:
    """Describe a call from the loop that reads tool calls in a model's text."""
    arguments = input if isinstance(input, dict) else {"input": input}
    return _describe_call(tool, **arguments)


def _read_call(value: Any) -> Outcome:
    if steps.comes_from(value, "crewai.tools.tool_failure"):
        return Outcome(value, Failure(TOOL_ERROR, value.message))
    return Outcome(value)


PATCHES = (
    steps.agent_patch("crewai.flow.runtime", "Flow.kickoff_async", _describe_flow),
    steps.agent_patch("crewai.flow.runtime", "Flow.resume_async", _describe_resumed_flow),
    steps.agent_patch("crewai", "Crew.kickoff", _describe_crew),
    steps.agent_patch("crewai", "Crew.akickoff", _describe_crew),
    steps.agent_patch("crewai", "Agent.execute_task", _describe_task),
    steps.agent_patch("crewai", "Agent.aexecute_task", _describe_task),
    steps.agent_patch("crewai", "Agent.kickoff", _describe_kickoff),
    steps.agent_patch("crewai", "Agent.kickoff_async", _describe_kickoff),
    steps.tool_patch("crewai.tools.base_tool", "BaseTool.run", _describe_call),
    steps.tool_patch("crewai.tools.base_tool", "BaseTool.arun", _describe_call),
    steps.tool_patch("crewai.tools.base_tool", "Tool.run", _describe_call),
    steps.tool_patch("crewai.tools.base_tool", "Tool.arun", _describe_call),
    steps.tool_patch("crewai.tools.structured_tool", "CrewStructuredTool.invoke", _describe_text_call),
    steps.tool_patch("crewai.tools.structured_tool", "CrewStructuredTool.ainvoke", _describe_text_call),
)
