"""Builds a `Task` from a tree of plain nodes. `capture()` makes the tree from records, and `read()` from spans.

Status, order and what a subagent inherits are decided here alone, so that the two cannot disagree about them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, NamedTuple

from taskspan._base.clock import as_datetime
from taskspan._records.service import Service
from taskspan._records.task import ModelCall, NotRecorded, Status, Task, ToolCall, Value
from taskspan._records.totals import Totals, rounded
from taskspan._records.unanswered import ToolUse

_BY_START = attrgetter("started_at")
_NO_RESULT = NotRecorded("was not seen: the model asked for the tool, and got no answer")


class CallNode(NamedTuple):
    started_at: int
    call: ModelCall | ToolCall
    is_unanswered: bool = False

    @classmethod
    def unanswered(cls, block: ToolUse, arguments: Any, time: int) -> "CallNode":
        """Make the node of a block, at the time that `find_unanswered` gave for it."""
        call = ToolCall(name=block.name, agent=block.agent, is_error=False, _arguments=arguments, _result=_NO_RESULT)
        return cls(time, call, is_unanswered=True)


@dataclass(eq=False, kw_only=True)
class AgentNode:
    """What is known of one run of an agent, or of one part of a task that paused."""

    name: str | None
    span_id: str
    service: Service
    prompt_version: str | None
    started_at: int
    seconds: float
    has_ended: bool
    failed: bool
    paused: bool
    brief: Any
    result: Any
    totals: Totals = field(default_factory=Totals)
    """The totals include the agent's subagents and its earlier parts."""

    user_id: str | None = None
    conversation_id: str | None = None
    labels: Mapping[str, Value] = field(default_factory=dict)
    symptoms: list[str] = field(default_factory=list)
    calls: list[CallNode] = field(default_factory=list)
    """Its own calls, without those of its subagents."""

    subagents: list["AgentNode"] = field(default_factory=list)


def status_of(*, has_ended: bool, failed: bool, paused: bool) -> Status:
    if not has_ended:
        return "unfinished"
    if failed:
        return "failed"
    if paused:
        return "paused"
    return "ok"


def build_task(parts: Sequence[AgentNode], *, task_id: str | None, trace_id: str, scores: Mapping[str, Value]) -> Task:
    """Build a task from its outermost agent, which has one more part for each time that it was resumed.

    The nodes cannot be used again, because what an agent inherits or gathers is written on its node.
    """
    root = _join_parts(parts)
    # Top down, agents inherit. The list grows as it is read, since a trace can nest deeper than Python can recurse.
    agents = [root]
    for agent in agents:
        agent.subagents.sort(key=_BY_START)
        for subagent in agent.subagents:
            _inherit(subagent, agent)
            agents.append(subagent)

    # Bottom up, each agent gathers the calls and symptoms of its subagents.
    tasks: dict[AgentNode, Task] = {}
    for agent in reversed(agents):
        for subagent in agent.subagents:
            agent.calls += subagent.calls
            agent.symptoms += tasks[subagent].symptoms
        # An unanswered call may have the time of the call that was asked for before it.
        agent.calls.sort(key=attrgetter("started_at", "is_unanswered"))
        calls = [node.call for node in agent.calls if not node.is_unanswered]
        unanswered = [node.call for node in agent.calls if node.is_unanswered]
        tasks[agent] = Task(
            task_id=task_id,
            trace_id=trace_id,
            agent=agent.name,
            status=status_of(has_ended=agent.has_ended, failed=agent.failed, paused=agent.paused),
            totals=rounded(agent.totals),
            started_at=as_datetime(agent.started_at),
            duration_s=agent.seconds,
            prompt_version=agent.prompt_version,
            service=agent.service.name,
            release=agent.service.release,
            user_id=agent.user_id,
            conversation_id=agent.conversation_id,
            labels=dict(sorted(agent.labels.items())),
            scores=scores if agent is root else {},
            symptoms=tuple(dict.fromkeys(agent.symptoms)),
            model_calls=tuple(call for call in calls if isinstance(call, ModelCall)),
            tool_calls=tuple(call for call in calls if isinstance(call, ToolCall)),
            unanswered=tuple(call for call in unanswered if isinstance(call, ToolCall)),
            subagents=tuple(tasks[subagent] for subagent in agent.subagents),
            _asked_for=tuple(node.call.name for node in agent.calls if isinstance(node.call, ToolCall)),
            _span_id=root.span_id,
            _brief=agent.brief,
            _result=agent.result,
        )
    return tasks[root]


def _join_parts(parts: Sequence[AgentNode]) -> AgentNode:
    """One node that begins as the first part does, ends as the last does, and has the steps of all."""
    whole = parts[0]
    for part in parts[1:]:
        _inherit(part, whole)
        whole = replace(
            part,
            name=whole.name,
            span_id=whole.span_id,
            service=whole.service,
            prompt_version=whole.prompt_version,
            started_at=whole.started_at,
            seconds=whole.seconds + part.seconds,
            brief=whole.brief,
            symptoms=whole.symptoms + part.symptoms,
            calls=whole.calls + part.calls,
            subagents=whole.subagents + part.subagents,
        )
    return whole


def _inherit(agent: AgentNode, source: AgentNode) -> None:
    """An agent keeps its own user, conversation and labels, and takes those that it lacks from `source`."""
    agent.user_id = agent.user_id or source.user_id
    agent.conversation_id = agent.conversation_id or source.conversation_id
    agent.labels = {**source.labels, **agent.labels}
