"""Figures over many tasks.

Telling from the traces themselves that a sampler dropped others.
"""

import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from taskspan._reading.diagnostics import ReadError
from taskspan._reading.times import iso
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_as_json, totals_of
from taskspan._records.totals import Totals
from taskspan._records.values import value_text

_THRESHOLD = re.compile(r"\bot(?:=|, value=)(?:[^,;]*;)*th:([0-9a-f]{1,14})")
_FALSE_ALARMS = 1e-4
# Ids that were counted up from 1, rather than drawn at random, are all tiny.
_LEAST_SHARE = 1e-6


def sampled_share(tasks: Iterable[TaskTree]) -> float | None:
    """About what share of the traces was kept, or `None` if nothing shows that any was dropped."""
    states = {task.trace.id: task.tops[0].trace_state for task in tasks}
    # OpenTelemetry's newer samplers write the threshold that they rejected traces below.
    thresholds = (found[1] if (found := _THRESHOLD.search(state)) else "0" for state in states.values())
    stands_for = sum(1 / (1 - int(each, 16) / 16 ** len(each)) for each in thresholds)
    if stands_for > len(states):
        return len(states) / stands_for
    # The SDK's ratio sampler keeps the ids whose low 64 bits are small, which random ids seldom all are.
    largest = max((int(trace_id[16:], 16) / 2**64 for trace_id in states), default=0)
    if largest > _LEAST_SHARE and largest ** len(states) < _FALSE_ALARMS:
        return min(1, largest * (len(states) + 1) / len(states))
    return None


IN_ORDER_OF_TIME = ("day", "prompt", "version")
"""The groupings that are listed oldest first. The others are listed dearest first."""

_GROUP_KEYS: dict[str, Callable[[TaskTree], str | None] | None] = {
    "day": lambda task: iso(task.start)[:10],
    "agent": lambda task: task.agent,
    "model": None,
    "prompt": None,
    "version": lambda task: task.version,
    "user": lambda task: task.user_id,
}


class Figures:
    def __init__(self) -> None:
        self.totals = Totals()
        self.costs: list[float] = []
        self.turns: list[int] = []
        self.seconds: list[float] = []
        self.first, self.last = 2**63, 0
        self.counts: Counter[str] = Counter()
        self.symptoms: Counter[str] = Counter()
        self.agents: set[str] = set()
        self.scores: defaultdict[str, list[Score]] = defaultdict(list)

    def add(self, task: TaskTree, totals: Totals) -> None:
        self.totals += totals
        self.turns.append(totals.turns)
        self.seconds.append(task.seconds)
        # A lower bound among the costs would pull their mean down unseen.
        if not totals.is_lower_bound:
            self.costs.append(totals.cost_usd)
        self.first, self.last = min(self.first, task.start), max(self.last, task.start)
        self.counts[task.status] += 1
        self.counts["incomplete"] += not task.is_whole
        self.counts["unpriced"] += bool(totals.unpriced_calls)
        self.counts["partial"] += bool(totals.partial_calls or task.missing_calls)
        if symptoms := task.symptoms:
            self.symptoms.update(symptoms)
            self.counts["with symptoms"] += 1
        for score in task.scores:
            self.scores[score.name].append(score)

    def as_json(self) -> dict[str, Any]:
        totals = self.totals
        return {
            "tasks": len(self.turns),
            "cost_usd": _spread(self.costs),
            "turns": _spread(self.turns),
            "tool_error_rate": totals.tool_errors / totals.tool_calls if totals.tool_calls else None,
            "duration_s": _spread(self.seconds),
            "cache_hit_rate": totals.cache_read_tokens / totals.input_tokens if totals.input_tokens else None,
            "symptoms": dict(self.symptoms.most_common()),
            "scores": {name: _score_figures(scores) for name, scores in sorted(self.scores.items())},
            "tasks_with_symptoms": self.counts["with symptoms"],
            "paused_tasks": self.counts["paused"],
            "failed_tasks": self.counts["failed"],
            "unfinished_tasks": self.counts["unfinished"],
            "unpriced_tasks": self.counts["unpriced"],
            "cost_is_lower_bound": totals.is_lower_bound,
            "inexact_cost_tasks": len(self.turns) - len(self.costs),
            "incomplete_tasks": self.counts["incomplete"],
            "partial_tasks": self.counts["partial"],
            "first_seen": iso(self.first) if self.turns else None,
            "last_seen": iso(self.last) if self.turns else None,
            "totals": totals_as_json(totals),
        }


def group_key(by: str) -> Callable[[TaskTree], str | None] | None:
    """What puts a whole task in a group. `None` for `model` and `prompt`, which divide a task among groups."""
    if by.startswith("label:") and (name := by.removeprefix("label:").strip()):
        return lambda task: None if (value := task.labels.get(name)) is None else value_text(value)
    if by not in _GROUP_KEYS:
        raise ReadError(f"--by takes {', '.join(_GROUP_KEYS)} or label:NAME, not {by!r}")
    return _GROUP_KEYS[by]


def measure(tasks: Iterable[TaskTree], by: str | None) -> dict[str, Any]:
    """The figures as `stats --json` gives them. `by` is what `--by` takes."""
    tasks = list(tasks)
    key_of = group_key(by) if by else None
    overall = Figures()
    groups: defaultdict[tuple[str | None, ...], Figures] = defaultdict(Figures)
    tool_seconds: defaultdict[str, list[float]] = defaultdict(list)
    tool_errors: Counter[str] = Counter()
    played_back = 0
    for task in tasks:
        ran = [span for span in task.spans if not span.is_played_tool]
        totals = totals_of(ran)
        # It cost nothing and took no time, which would pull every mean down.
        if not totals.input_tokens and task.played_back:
            played_back += 1
            continue
        overall.add(task, totals)
        for span in ran:
            if span.kind == "tool":
                tool_seconds[span.subject].append((span.end - span.start) / 1e9)
                if span.failed:
                    tool_errors[span.subject] += 1
        if key_of:
            group = groups[key_of(task),]
            group.add(task, totals)
            group.agents.update(filter(None, [task.agent]))
        elif by:
            for key, (share, names) in _shares(task, by).items():
                totals = totals_of(share)
                # The output of such calls is in the group of unattributed usage.
                lacking = sum(span.spend.is_input_only for span in share if span.spend)
                groups[key].add(task, totals + Totals(partial_calls=lacking) if lacking else totals)
                groups[key].agents |= names
    tools = [
        {"name": name, "calls": len(each), "errors": tool_errors[name], "duration_s": _spread(each)}
        for name, each in sorted(tool_seconds.items())
    ]
    result = overall.as_json() | {
        "played_back_tasks": played_back,
        "sampled_share": sampled_share(tasks),
        "tools": tools,
    }
    if by:
        in_time = by in IN_ORDER_OF_TIME
        ordered = sorted(groups.items(), key=lambda item: item[1].first if in_time else -item[1].totals.cost_usd)
        result["by"] = by
        result["groups"] = [
            {"key": key[0], "agents": sorted(figures.agents)}
            | ({"version": key[1]} if by == "prompt" else {})
            | figures.as_json()
            for key, figures in ordered
        ]
    return result


def _shares(task: TaskTree, by: str) -> dict[tuple[str | None, ...], tuple[list[Span], set[str]]]:
    """A task may use several models or prompts. Each gets its own calls, and the tool calls that followed them."""
    agent_of: dict[str | None, Span | None] = {}
    latest: dict[Span | None, tuple[str | None, ...]] = {}
    shares: dict[tuple[str | None, ...], tuple[list[Span], set[str]]] = {}
    for span in task.spans:
        agent = agent_of[span.id] = span if span.kind == "agent" else agent_of.get(span.parent_id)
        if span.unattributed:
            share, names = shares.setdefault(("unattributed",) if by == "model" else (None, None), ([], set()))
            share.append(span)
            names.add(span.subject)
        if span.kind == "model":
            key = latest[agent] = (span.subject,) if by == "model" else (span.prompt_hash, span.prompt_version)
            _, names = shares.setdefault(key, ([], set()))
            if name := span.agent or (agent.subject if agent else None):
                names.add(name)
        if span.kind in ("model", "tool") and agent in latest and not span.is_played_tool:
            shares[latest[agent]][0].append(span)
    return shares


def _score_figures(scores: list[Score]) -> dict[str, Any]:
    """The mean is that of the `mean_count` booleans and numbers. `values` counts each boolean and each word."""
    numbers = [float(score.value) for score in scores if not isinstance(score.value, str)]
    values = Counter(value_text(score.value) for score in scores if isinstance(score.value, bool | str))
    return {
        "count": len(scores),
        "mean": _spread(numbers)["mean"],
        "mean_count": len(numbers),
        "values": dict(sorted(values.items())),
    }


def _spread(values: Sequence[float]) -> dict[str, float | None]:
    if not values:
        return dict.fromkeys(("mean", "p50", "p95"))
    ordered = sorted(values)
    figures = {
        # This mean is exact, where a sum of large scores would overflow.
        "mean": float(statistics.mean(ordered)),
        "p50": _quantile(ordered, 0.5),
        "p95": _quantile(ordered, 0.95),
    }
    return {name: round(value, 12) for name, value in figures.items()}


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolated between the two nearest values."""
    index, rest = divmod((len(ordered) - 1) * share, 1)
    below, above = ordered[int(index)], ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + (above - below) * rest
