"""One run of the user's code, for `taskspan replay` and for the pytest plugin."""

import asyncio
import contextvars
import inspect
import json
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

from taskspan import semconv
from taskspan._content.plain import plain
from taskspan._evals.capture import Capture, CapturedStep
from taskspan._records.steps import AgentRecord, ModelRecord, Record, ToolRecord
from taskspan._records.task import Task
from taskspan._records.values import MAX_LENGTH, label_attributes
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.player import Player
from taskspan._replay.session import observing
from taskspan._tracing.scores import score

_LABEL = "test"
_SCORE = "trial"
_REFUSALS = (401, 402, 403)
_NO_KEY = "Could not resolve authentication method"


@dataclass
class TrialOutcome:
    """The verdict, the cost and the tool calls of one trial."""

    trace_id: str = ""
    passed: bool = False
    result: str | None = None
    error: str | None = None
    missed: bool = False
    turns: int = 0
    cost_usd: float | None = 0.0
    """What was spent; `None` if a call had no price."""

    known_cost_usd: float = 0.0
    cost_is_lower_bound: bool = False
    """Whether more may have been spent: a call had no price or was not read to its end, or no call was seen."""

    tool_path: list[str] = field(default_factory=list)


class Trial(Capture):
    """One run of the user's code, with its tape's player if it has a tape.

    A trial captures the whole process, so that it also sees work on an event loop or a thread that began earlier.
    """

    def __init__(self, player: Player | None, test: str | None = None) -> None:
        super().__init__()
        self.player = player
        self.first_result: Any = None
        """What the first agent gave, as the application's own object."""

        self._labels = {_LABEL: test[-MAX_LENGTH:]} if test else {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Activate the trial and its player for the block."""
        replaying = observing(self.player) if self.player else nullcontext()
        with replaying, observing(self, everywhere=True):
            yield

    def ended(self, record: Record) -> None:
        # On the spans only: the application's own labels stay as they would be in production.
        if self.is_open and record in self.steps:
            record.attributes |= label_attributes(self._labels)
        first = next(self._outermost_agents(), None)
        if first and record is first:
            self.first_result = first.result
        super().ended(record)

    @property
    def task(self) -> Task:
        """The task that ended last. Raises `LookupError` if none has ended."""
        if not self.public.tasks:
            raise LookupError("no task has ended in this trial: run the agent first, inside taskspan.agent(...)")
        return self.public.tasks[-1]

    def refusal(self) -> str | None:
        """Say why the API would not serve this trial, if so. Such a trial says nothing about the agent."""
        for step, call in self._model_calls():
            if not step.failure or call.played_back:
                continue
            if call.attempts and call.attempts[-1].status in _REFUSALS:
                return f"the API refused the key or its account, with status {call.attempts[-1].status}"
            if _NO_KEY in str(step.failure.cause):
                return "the model is live, and the client has no API key"
        return None

    def conclude(self, passed: bool | None, error: BaseException | None = None) -> TrialOutcome:
        """Score each task with the verdict, and return the outcome. `passed` is `None` if nothing judged the trial."""
        spent = [(step, call) for step, call in self._model_calls() if not call.played_back]
        cost_of_calls = sum(call.cost_usd or 0.0 for _, call in spent)
        known_cost = round(cost_of_calls + self._cost_outside_calls(), 12)
        is_unpriced = any(call.is_unpriced for _, call in spent)
        # A task with no call and no other cost may have reached the model in a way that is not traced.
        saw_nothing = bool(self.public.tasks) and not self._model_calls() and not known_cost
        is_partial = any(not step.bill or step.bill.status == semconv.TASKSPAN_COST_STATUS_PARTIAL for step, _ in spent)
        if passed is None:
            passed = error is None
        else:
            self._score(passed)
        error_text = None
        if error is not None:
            error_text = f"{type(error).__name__}: {error}"
        return TrialOutcome(
            trace_id=self.task.trace_id if self.public.tasks else "",
            passed=passed,
            error=error_text,
            missed=isinstance(error, ReplayMiss),
            turns=len(self._model_calls()),
            cost_usd=None if is_unpriced else known_cost,
            known_cost_usd=known_cost,
            cost_is_lower_bound=is_unpriced or is_partial or saw_nothing,
            tool_path=self._tool_path(),
        )

    def _cost_outside_calls(self) -> float:
        """Sum what the tasks spent on no model call: their charges, and usage that was reported only as a sum."""
        # The totals of a resumed part include those of the parts before it, wherever they ran.
        parts = self._outermost_agents()
        cost_of_tasks = sum(part.totals.cost_usd - part.earlier_cost_usd for part in parts if part.totals)
        # A played call is in the totals at its price, though nothing was spent on it.
        cost_of_calls = sum(call.cost_usd or 0.0 for _, call in self._model_calls() if call.agent in self.steps)
        return max(cost_of_tasks - cost_of_calls, 0.0)

    def _model_calls(self) -> list[tuple[CapturedStep, ModelRecord]]:
        return [(step, record) for record, step in list(self.steps.items()) if isinstance(record, ModelRecord)]

    def _outermost_agents(self) -> Iterator[AgentRecord]:
        return (step.record for step in self.tops if isinstance(step.record, AgentRecord))

    def _tool_path(self) -> list[str]:
        """List the tool calls, grouped by agent, since the order of parallel subagents is chance."""
        paths: dict[AgentRecord | None, list[str]] = {}
        for tool in list(self.steps):
            if not isinstance(tool, ToolRecord) or tool.source == semconv.TASKSPAN_TOOL_SOURCE_SERVER:
                continue
            if tool.is_paused:
                continue
            name = tool.name
            if tool.agent and tool.agent.agent:
                name = f"{tool.agent.name}/{name}"
            paths.setdefault(tool.agent, []).append(name)
        # Subagents, whose calls have a slash, come last.
        ordered = sorted(paths.values(), key=lambda path: ("/" in path[0], path))
        return [name for path in ordered for name in path]

    def _score(self, passed: bool) -> None:
        """Record the verdict as the score `trial` of each outermost agent that has a span."""
        for task in self._outermost_agents():
            if task.span:
                # By its span and not by its id alone, which all the trials of a case may share.
                carrier = {
                    "traceparent": f"00-{task.span.trace_id:032x}-{task.span.span_id:016x}-01",
                    "taskspan-task-id": quote(task.task_id or ""),
                    "taskspan-labels": quote(json.dumps(task.labels | self._labels)),
                }
                score(_SCORE, passed, task=carrier)


def as_text(result: Any) -> str:
    """Return a string as it is, and any other result as JSON."""
    if isinstance(result, str):
        return result
    return json.dumps(plain(result), ensure_ascii=False)


def finished(result: Any, loop: asyncio.Runner) -> Any:
    """Run a coroutine or a generator to its end, and return what it gave. Yielded strings are joined."""
    if inspect.iscoroutine(result):
        return loop.run(result, context=contextvars.copy_context())
    if isinstance(result, AsyncIterator):
        result = iter(loop.run(_listed(result), context=contextvars.copy_context()))
    if not isinstance(result, Iterator):
        return result
    items = list(result)
    if all(isinstance(item, str) for item in items):
        return "".join(items)
    return items


async def _listed(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
