"""Runs the user's function against a tape, and sees how it went."""

import asyncio
import contextvars
import inspect
import json
import math
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from opentelemetry import trace

from taskspan import semconv
from taskspan._core.plain import plain
from taskspan._core.records import AgentRecord, ModelRecord, Record, ToolRecord
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.observer import Observer
from taskspan._replay.player import Player
from taskspan._replay.session import observing
from taskspan._tracing.run import Run

_Z_95 = 1.959964


@dataclass
class Trial:
    trace_id: str = ""
    passed: bool = False
    result: str | None = None
    error: str | None = None
    missed: bool = False
    turns: int = 0
    cost_usd: float | None = 0.0
    """What was spent; `None` if a call had no price."""

    tool_path: list[str] = field(default_factory=list)


class _Watcher(Observer):
    def __init__(self) -> None:
        self.first_agent: AgentRecord | None = None
        self.first_result: Any = None
        self.calls: list[ModelRecord] = []
        self.tools: list[ToolRecord] = []

    def started(self, record: Record) -> None:
        if isinstance(record, AgentRecord):
            self.first_agent = self.first_agent or record
        elif isinstance(record, ModelRecord):
            self.calls.append(record)
        elif isinstance(record, ToolRecord) and record.source != semconv.TASKSPAN_TOOL_SOURCE_SERVER:
            self.tools.append(record)

    def ended(self, record: Record) -> None:
        if record is self.first_agent:
            self.first_result = self.first_agent.result

    def path(self) -> list[str]:
        """By agent, since the order of parallel subagents is chance."""
        paths: dict[AgentRecord | None, list[str]] = {}
        for tool in self.tools:
            agent = tool.agent
            paths.setdefault(agent, []).append(f"{agent.name}/{tool.name}" if agent and agent.agent else tool.name)
        return [name for path in sorted(paths.values(), key=lambda path: ("/" in path[0], path)) for name in path]


def run_trial(player: Player, work: Callable[[], Any], judge: Callable[[Any], bool], loop: asyncio.Runner) -> Trial:
    """All trials share `loop`, since the user's module may hold one async client."""
    trial, watcher, result = Trial(), _Watcher(), None
    try:
        # One trace for each trial, even if the function opens no agent or several.
        with (
            trace.get_tracer("taskspan-replay").start_as_current_span(
                "replay", record_exception=False, set_status_on_exception=False
            ) as span,
            observing(player),
            observing(watcher),
        ):
            trial.trace_id = f"{span.get_span_context().trace_id:032x}"
            result = _finished(work(), loop)
    except Exception as error:
        trial.error, trial.missed = f"{type(error).__name__}: {error}", isinstance(error, ReplayMiss)
    else:
        result = watcher.first_result if result is None else result
        result = result.result if isinstance(result, Run) else result
        trial.result, trial.passed = as_text(result), judge(result)
    spent = [call for call in watcher.calls if not call.played_back]
    is_unpriced = any(call.is_unpriced for call in spent)
    trial.cost_usd = None if is_unpriced else round(sum(call.cost_usd or 0.0 for call in spent), 12)
    trial.turns, trial.tool_path = len(watcher.calls), watcher.path()
    return trial


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.dumps(plain(result), ensure_ascii=False)


def interval(passed: int, runs: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest with few runs and at 0 or 100%."""
    share, spread = passed / runs, _Z_95**2 / runs
    middle, half = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    return round(max(0.0, (middle - half) / (1 + spread)), 4), round(min(1.0, (middle + half) / (1 + spread)), 4)


def _finished(result: Any, loop: asyncio.Runner) -> Any:
    if inspect.iscoroutine(result):
        return loop.run(result, context=contextvars.copy_context())
    if isinstance(result, AsyncIterator):
        result = iter(loop.run(_listed(result), context=contextvars.copy_context()))
    if not isinstance(result, Iterator):
        return result
    items = list(result)
    return "".join(items) if all(isinstance(item, str) for item in items) else items


async def _listed(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]
