"""Holds the steps of a run in memory, unmasked, and makes a `Task` of each outermost agent."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._base.locks import state_lock
from taskspan._content.snapshot import snapshot
from taskspan._messages.usage import Tokens
from taskspan._pricing.billing import Bill, bill
from taskspan._records.service import Service
from taskspan._records.steps import NOTHING, AgentRecord, Failure, ModelRecord, Record, ScoreRecord, ToolRecord
from taskspan._records.task import ModelCall, NotRecorded, Task, ToolCall, Value, span_of
from taskspan._records.task_builder import AgentNode, CallNode, build_task
from taskspan._records.totals import Totals
from taskspan._records.unanswered import SeenCall, ToolUse, find_unanswered
from taskspan._replay.observer import Observer
from taskspan._tracing import settings
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.tools.results import ResultCollector
from taskspan._tracing.wrapping import traced

# The traces' own conversion, so that a check sees the same shapes in both, but with no limit that a value could reach.
_NO_LIMIT = 2**60

_NOT_SEEN = NotRecorded("was not seen")
_UNFINISHED = NotRecorded("is not known, since it had not ended when its task did")


class Captured:
    """What `capture()` yields.

    Attributes:
        tasks: A `Task` for each task of the block, in the order in which they ended. A task that pauses has a
            `Task` for each part, which includes the parts before it that ran in the block.
    """

    def __init__(self) -> None:
        self.tasks: list[Task] = []


@dataclass(eq=False)
class CapturedStep:
    """An agent, a model call or a tool call, with the values that its record gives up when it ends."""

    record: Record
    received: Any = _NOT_SEEN
    returned: Any = _UNFINISHED
    failure: Failure | None = None
    bill: Bill | None = None
    has_ended: bool = False
    tool_uses: list[ToolUse] = field(default_factory=list)
    """What a model call asked for."""

    children: list["CapturedStep"] = field(default_factory=list)


class Capture(Observer):
    """Builds a tree of the steps that it sees, and adds a `Task` to `public` when an outermost agent ends.

    Steps may come from any thread, so the tree, the tasks and the scores change only under `state_lock`.
    """

    def __init__(self) -> None:
        self.public = Captured()
        self.steps: dict[Record, CapturedStep] = {}
        """Every step of the capture, in order of start."""

        self.tops: list[CapturedStep] = []
        """The steps that ran in no agent of this capture."""

        self._scores: dict[str | None, dict[str, Value]] = {}
        """The scores that wait for their task to end, by task id."""

        self._parts: dict[tuple[str | None, int, int], list[CapturedStep]] = {}
        """The parts so far of each task that has paused, by its id, its trace and its depth."""

    @guarded
    def started(self, record: Record) -> None:
        if not self.is_open:
            return
        if isinstance(record, ScoreRecord):
            return self._add_score(record)
        step = CapturedStep(record)
        if isinstance(record, AgentRecord):
            step.received = _copy(record.brief)
        with state_lock:
            parent = self.steps.get(record.agent) if record.agent else None
            if parent:
                parent.children.append(step)
            else:
                self.tops.append(step)
            self.steps[record] = step

    @guarded
    def invoked(self, tool: ToolRecord, invocation: Invocation) -> None:
        step = self.steps.get(tool)
        if step:
            step.received = _copy(invocation.arguments)

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        step = self.steps.get(tool)
        if step is None:
            return function
        return traced(function, lambda *_: _ToolResult(step))

    @guarded
    def ended(self, record: Record) -> None:
        step = self.steps.get(record)
        if not self.is_open or step is None:
            return
        step.failure = record.failure
        step.has_ended = True
        if isinstance(record, ModelRecord) and settings.active:
            step.bill = bill(record, settings.active.prices)
            step.tool_uses = _tool_uses(record)
        elif isinstance(record, ToolRecord):
            _add_what_the_model_saw(step, record)
        elif isinstance(record, AgentRecord):
            step.returned = _copy(record.result)
            with state_lock:
                if record.agent not in self.steps:
                    self._add_task(step, record)

    def _add_task(self, step: CapturedStep, record: AgentRecord) -> None:
        """Make the `Task` of an outermost agent. A resumed task includes its earlier parts and their scores."""
        tasks = self.public.tasks
        trace_id = record.span.trace_id if record.span else 0
        # A subagent's state resumes that subagent alone, so its depth keeps it apart from the task's parts.
        key = (record.task_id, trace_id, record.depth)
        parts = [step]
        scores = self._scores.pop(record.task_id, {})
        earlier = self._parts.get(key)
        if earlier and record.is_resumed:
            parts = [*earlier, step]
            before = next(task for task in reversed(tasks) if task.task_id == record.task_id)
            scores = {**before.scores, **scores}
        unanswered = _unanswered(parts)
        nodes = [_agent_node(part, unanswered) for part in parts]
        task = build_task(nodes, task_id=record.task_id, trace_id=f"{trace_id:032x}", scores=scores)
        if len(parts) > 1 or task.status == "paused":
            self._parts[key] = parts
        tasks.append(task)

    def _add_score(self, score: ScoreRecord) -> None:
        """Give a score to the run that it names, or else to the latest with its id, which trials may share."""
        with state_lock:
            tasks = self.public.tasks
            indexes = [index for index, task in enumerate(tasks) if span_of(task) == score.task_span]
            if not indexes and not self._is_running(score.task_id):
                indexes = [index for index, task in enumerate(tasks) if score.task_id in (task.task_id, task.trace_id)]
            if indexes:
                latest = indexes[-1]
                scores = {**tasks[latest].scores, score.name: score.value}
                tasks[latest] = dataclasses.replace(tasks[latest], scores=scores)
            else:
                self._scores.setdefault(score.task_id, {})[score.name] = score.value

    def _is_running(self, task_id: str | None) -> bool:
        for step in self.tops:
            if isinstance(step.record, AgentRecord) and step.record.task_id == task_id and not step.has_ended:
                return True
        return False


class _ToolResult(ResultCollector):
    """Copies what a tool returns or yields, before the application can change it."""

    def __init__(self, step: CapturedStep) -> None:
        super().__init__(context.get_current(), _copy)
        self._step = step

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        if error is None and not issubclass(type(result), Iterator):
            self._step.returned = self.result_of(result)


def _add_what_the_model_saw(step: CapturedStep, record: ToolRecord) -> None:
    """Fill in a tool's values from the conversation, which is all that is known of an inferred or a server tool."""
    if step.received is _NOT_SEEN:
        step.received = _copy(record.arguments)
    if step.returned is _UNFINISHED:
        if record.failure and record.result is NOTHING:
            step.returned = None
        else:
            step.returned = _copy(record.result)


def _copy(value: object) -> Any:
    """Copy a value as plain data, so that the application's later changes do not reach it."""
    if value is NOTHING:
        return _NOT_SEEN
    return snapshot(value, _NO_LIMIT)


def _tool_uses(call: ModelRecord) -> list[ToolUse]:
    if call.reply is None:
        return []
    agent = call.agent.name if call.agent else None
    return [
        ToolUse(str(block.get("name")), str(block.get("id")), _copy(block.get("input")), agent, call.started_at)
        for block in call.reply.outline
        if block.get("type") == "tool_use"
    ]


def _unanswered(parts: list[CapturedStep]) -> dict[ToolUse, int]:
    """Find the blocks that no tool call answers, in any part of a task and at any depth."""
    steps = list(parts)
    calls = []
    # The list grows as it is read.
    for step in steps:
        steps += step.children
        record = step.record
        if isinstance(record, ToolRecord) and not record.is_paused:
            agent = record.agent.name if record.agent else None
            calls.append(SeenCall(record.name, record.call_id, agent, record.started_at))
    return find_unanswered([step.tool_uses for step in steps], calls)


def _agent_node(step: CapturedStep, unanswered: dict[ToolUse, int]) -> AgentNode:
    """Convert an agent's step and all below it to the tree that `build_task` takes, as it does for a trace."""
    agent = step.record
    assert isinstance(agent, AgentRecord)
    span_id = agent.span.span_id if agent.span else 0
    until = agent.ended_at or time.time_ns()
    node = AgentNode(
        name=agent.name,
        span_id=f"{span_id:016x}",
        service=_own_service(),
        prompt_version=agent.prompt_version,
        started_at=agent.started_at,
        seconds=max(0, until - agent.started_at) / 1e9,
        has_ended=step.has_ended,
        failed=step.failure is not None,
        paused=bool(agent.attributes.get(semconv.TASKSPAN_AGENT_PAUSED)),
        totals=agent.totals or Totals(),
        user_id=agent.user_id,
        conversation_id=agent.conversation_id,
        labels=agent.labels,
        symptoms=list(agent.symptoms),
        brief=step.received,
        result=step.returned,
    )
    for child in step.children:
        record = child.record
        if isinstance(record, ModelRecord):
            node.calls.append(CallNode(record.started_at, model_call(child, record)))
            for block in child.tool_uses:
                if block in unanswered:
                    node.calls.append(CallNode.unanswered(block, block.arguments, unanswered[block]))
        elif isinstance(record, ToolRecord):
            if not record.is_paused:
                node.calls.append(CallNode(record.started_at, _tool_call(child, record)))
        else:
            node.subagents.append(_agent_node(child, unanswered))
    return node


def _own_service() -> Service:
    """Return the service that this process's spans are from. Only the SDK's tracer provider has a resource."""
    provider = settings.active.tracer_provider if settings.active else None
    resource = getattr(provider or trace.get_tracer_provider(), "resource", None)
    return Service.of(resource.attributes) if resource else Service()


def model_call(step: CapturedStep, record: ModelRecord) -> ModelCall:
    """Make the public `ModelCall` of a step. As in a trace, a call that was played from a tape has cost nothing."""
    message = record.reply.message if record.reply else {}
    tokens = None
    if record.played_back:
        tokens = Tokens()
    elif step.bill:
        tokens = step.bill.tokens
    is_input_only = record.attributes.get(semconv.TASKSPAN_COST_STATUS) == semconv.TASKSPAN_COST_STATUS_INPUT_ONLY
    return ModelCall(
        model=message.get("model") or record.request.model,
        agent=record.agent.name if record.agent else None,
        stop_reason=message.get("stop_reason"),
        is_error=step.failure is not None,
        cost_usd=0.0 if record.played_back else record.cost_usd,
        input_tokens=tokens.input if tokens else None,
        output_tokens=tokens.output if tokens and not is_input_only else None,
        cache_read_tokens=tokens.cache_read if tokens else None,
        cache_write_tokens=tokens.cache_write if tokens else None,
    )


def _tool_call(step: CapturedStep, record: ToolRecord) -> ToolCall:
    return ToolCall(
        name=record.name,
        agent=record.agent.name if record.agent else None,
        is_error=(step.failure or record.failure) is not None,
        _arguments=step.received,
        _result=step.returned,
    )
