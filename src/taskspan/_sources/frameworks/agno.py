"""The adapter for Agno. An agent and a team run in the same way, and neither raises when its run or a tool fails."""

import functools
from collections.abc import Callable
from typing import Any

import pydantic

from taskspan._base.guard import guarded
from taskspan._records.steps import Failure
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.adapter import Patch
from taskspan._sources.frameworks.steps import AgentRun, Outcome, ToolCall
from taskspan._tracing.wrapping import Arguments, Keywords, traced

_Method = Callable[..., Any]

_agent_run = functools.partial(AgentRun, framework="agno")


def _describe_run(agent: Any, input: Any = None, *_: Any, **__: Any) -> AgentRun:
    name = agent.name or type(agent).__name__
    return _agent_run(name, input, functools.partial(_read_run, agent), owner=agent)


def _describe_continued(agent: Any, run_response: Any = None, *, run_id: str | None = None, **kwargs: Any) -> AgentRun:
    """Describe a run that carries on after a pause. The caller names it by its id or by its earlier output."""
    run_id = run_id or getattr(run_response, "run_id", None)
    return _describe_run(agent, kwargs.get("input"))._replace(resumes=[run_id])


def _read_run(agent: Any, value: Any) -> Outcome:
    """Read a run's output, or one event of its stream. The events of a team's members come in that stream too."""
    author = getattr(value, "team_id", None) or getattr(value, "agent_id", None)
    if author not in (None, agent.id):
        return Outcome()
    kind = value.event.removeprefix("Team") if hasattr(value, "event") else value.status
    match kind:
        case "RunContent" if isinstance(value.content, str):
            return Outcome(text=value.content)
        case "RunContent" | "RunCompleted" | "COMPLETED" if value.content is not None:
            return Outcome(value.content)
        case "RunError" | "ERROR":
            return Outcome(failure=Failure(steps.RUN_ERROR, str(value.content)))
        case "RunPaused" | "PAUSED":
            return Outcome(is_paused=True, pause_ids=[value.run_id])
        case "RunCancelled" | "CANCELLED":
            return Outcome(is_cancelled=True)
    return Outcome()


def _describe_workflow(workflow: Any, input: Any = None, *_: Any, **kwargs: Any) -> AgentRun | None:
    if kwargs.get("background"):
        # This call returns before the first step has run.
        return None
    name = workflow.name or type(workflow).__name__
    return _agent_run(name, input, functools.partial(_read_workflow, workflow), owner=workflow)


def _describe_continued_workflow(
    workflow: Any, run_response: Any = None, *, run_id: str | None = None, **kwargs: Any
) -> AgentRun | None:
    run = _describe_workflow(workflow, **kwargs)
    if run is None:
        return None
    return run._replace(resumes=[run_id or getattr(run_response, "run_id", None)])


def _read_workflow(workflow: Any, value: Any) -> Outcome:
    """Read a workflow's output, or one event of its stream, which has those of its agents and inner workflows too."""
    if not steps.comes_from(value, "agno.run.workflow") or value.workflow_id != workflow.id:
        return Outcome()
    kind = value.event if hasattr(value, "event") else value.status
    match kind:
        case "WorkflowCompleted" | "COMPLETED" if value.content is not None:
            return Outcome(value.content)
        case "WorkflowError":
            return Outcome(failure=Failure(steps.RUN_ERROR, str(value.error)))
        case "ERROR":
            return Outcome(failure=Failure(steps.RUN_ERROR, str(value.content)))
        case "WorkflowCancelled" | "CANCELLED":
            return Outcome(is_cancelled=True)
    if kind.endswith("Paused") or kind in ("StepOutputReview", "PAUSED"):
        return Outcome(is_paused=True, pause_ids=[value.run_id])
    return Outcome()


@guarded
def _wrap_entrypoint(args: Arguments, _: Keywords) -> None:
    """Give a `FunctionCall` a traced copy of its function. `execute` itself catches the tool's exception."""
    call = args[0]
    entrypoint = call.function.entrypoint
    if entrypoint is None:
        return
    name = call.function.name

    def describe(*_: Any, **__: Any) -> ToolCall:
        # A hook may have changed the arguments by now.
        return ToolCall(name, call.arguments or {}, call.call_id, function=entrypoint, read_item=_read_item)

    call.function = call.function.model_copy()
    call.function.entrypoint = steps.as_tool(entrypoint, describe)


def _read_item(item: Any) -> Outcome:
    """Read the text that Agno sends to the model for one item of a generator, such as a member's event."""
    event = getattr(item, "event", None)
    if not steps.comes_from(item, "agno.run.base") or event == "CustomEvent":
        return Outcome(text=str(item))
    if event not in ("RunContent", "TeamRunContent", "WorkflowCompleted") or item.content is None:
        return Outcome()
    if isinstance(item.content, pydantic.BaseModel):
        return Outcome(text=item.content.model_dump_json())
    return Outcome(text=str(item.content))


def _wrap_execute(method: _Method) -> _Method:
    return traced(method, _wrap_entrypoint)


PATCHES = (
    steps.agent_patch("agno.agent", "Agent.run", _describe_run),
    steps.agent_patch("agno.agent", "Agent.arun", _describe_run),
    steps.agent_patch("agno.agent", "Agent.continue_run", _describe_continued),
    steps.agent_patch("agno.agent", "Agent.acontinue_run", _describe_continued),
    steps.agent_patch("agno.team", "Team.run", _describe_run),
    steps.agent_patch("agno.team", "Team.arun", _describe_run),
    steps.agent_patch("agno.team", "Team.continue_run", _describe_continued),
    steps.agent_patch("agno.team", "Team.acontinue_run", _describe_continued),
    steps.agent_patch("agno.workflow", "Workflow.run", _describe_workflow),
    steps.agent_patch("agno.workflow", "Workflow.arun", _describe_workflow),
    steps.agent_patch("agno.workflow", "Workflow.continue_run", _describe_continued_workflow),
    steps.agent_patch("agno.workflow", "Workflow.acontinue_run", _describe_continued_workflow),
    Patch("agno.tools.function", "FunctionCall.execute", _wrap_execute),
    Patch("agno.tools.function", "FunctionCall.aexecute", _wrap_execute),
)
