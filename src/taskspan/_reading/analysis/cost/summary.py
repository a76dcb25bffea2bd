"""The cost of many tasks by cause, overall and in the groups of `stats`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from taskspan._reading.analysis.cost import causes
from taskspan._reading.analysis.cost.causes import Cause, Split
from taskspan._reading.analysis.cost.savings import Saving, find_savings
from taskspan._reading.analysis.cost.task_cost import Portion, TaskCost, split_task
from taskspan._reading.analysis.statistics import (
    IN_ORDER_OF_TIME,
    Figures,
    Group,
    Key,
    Statistics,
    group_key,
    has_exact_cost,
    is_all_played_back,
    measure,
    share_key,
    shares,
)
from taskspan._reading.tree.task_tree import TaskTree


@dataclass(frozen=True)
class CauseCost:
    """What one cause cost over all the tasks of a `Breakdown`."""

    cause: Cause
    usd: float
    usd_per_task: float | None
    """Like the cost per task of `stats`, it leaves out the tasks whose cost is only a lower bound."""

    usual_result_tokens: int | None
    """For a tool, the median size of its results."""

    longest_result_tokens: int | None


@dataclass(frozen=True)
class Breakdown:
    """The cost of some tasks by cause, the largest first."""

    figures: Figures
    causes: list[CauseCost]
    estimated_usd: float

    @property
    def usd(self) -> float:
        return self.figures.totals.cost_usd

    @property
    def estimated_share(self) -> float:
        return min(1.0, self.estimated_usd / self.usd) if self.usd else 0.0


@dataclass(frozen=True)
class CostChange:
    """How the cost per task of one group differs from that of another."""

    base: Group
    group: Group
    usd_per_task: float
    by_cause: list[tuple[Cause, float]]
    """The change in each cause. Those that moved the most in the direction of the whole come first."""


@dataclass(frozen=True)
class CostSummary:
    """All that `taskspan cost` shows."""

    statistics: Statistics
    overall: Breakdown
    groups: list[tuple[Group, Breakdown]]
    change: CostChange | None
    """Given when there are exactly two groups."""

    savings: list[Saving]


class _Tally:
    """Collects portions of tasks for their `Breakdown`."""

    def __init__(self) -> None:
        self.all = Split()
        self.exact = Split()
        """Of the tasks whose cost is no lower bound."""

        self.result_tokens: defaultdict[str, Counter[int]] = defaultdict(Counter)

    def add(self, portion: Portion, *, is_exact: bool) -> None:
        self.all.add_split(portion.split)
        if is_exact:
            self.exact.add_split(portion.split)
        for tool, tokens in portion.result_tokens:
            self.result_tokens[tool][tokens] += 1

    def breakdown(self, figures: Figures) -> Breakdown:
        exact_tasks = figures.tasks - figures.inexact_cost_tasks
        costs = []
        for cause, usd in self.all.largest_first():
            per_task = round(self.exact.by_cause[cause] / exact_tasks, causes.PLACES) if exact_tasks else None
            sizes = self.result_tokens[cause.name or ""] if cause.kind == causes.TOOL else Counter[int]()
            costs.append(CauseCost(cause, usd, per_task, _median(sizes), max(sizes, default=None)))
        return Breakdown(figures, costs, round(self.all.estimated_usd, causes.PLACES))


class CostLedger:
    """Keeps the split of each task that a search reads, since the search then drops the spans' attributes."""

    def __init__(self) -> None:
        self._costs: dict[TaskTree, TaskCost] = {}

    def add(self, task: TaskTree) -> None:
        self._costs[task] = split_task(task)

    def summarize(self, tasks: Sequence[TaskTree], statistics: Statistics) -> CostSummary:
        """Add up `tasks`, which have all been added, in the groups of their `statistics`."""
        tasks = [task for task in tasks if not is_all_played_back(task)]
        overall = _Tally()
        tallies: defaultdict[Key | None, _Tally] = defaultdict(_Tally)
        for task in tasks:
            portions = [portion for portion in self._costs[task].portions if not portion.span.is_repeat]
            is_exact = has_exact_cost(task.totals())
            for portion in portions:
                overall.add(portion, is_exact=is_exact)
            if statistics.by:
                for key, portion, is_exact_in_group in _grouped(task, portions, statistics.by, is_exact):
                    tallies[key].add(portion, is_exact=is_exact_in_group)

        groups = []
        for group in statistics.groups:
            key = (group.key, group.version) if statistics.by == "prompt" else (group.key,)
            groups.append((group, tallies[key].breakdown(group.figures)))
        facts = [(task, self._costs[task].cache) for task in tasks]
        return CostSummary(
            statistics=statistics,
            overall=overall.breakdown(statistics.overall),
            groups=groups,
            change=_change(groups, statistics.by),
            savings=find_savings(facts, statistics.overall.totals.cost_usd),
        )


def summarize_run(run: TaskTree, by: str | None = None, *, is_partial: bool = False) -> CostSummary:
    """Summarize one run, whose spans still have their attributes. It may stand for several tasks."""
    tasks = run.members or [run]
    ledger = CostLedger()
    for task in tasks:
        ledger.add(task)
    return ledger.summarize(tasks, measure(tasks, by, is_partial=is_partial, is_one_run=True))


def _grouped(
    task: TaskTree, portions: list[Portion], by: str, is_exact: bool
) -> Iterator[tuple[Key | None, Portion, bool]]:
    """Yield each portion with the key of its group, and whether the task's cost in that group is exact."""
    key_of = group_key(by)
    if key_of:
        task_key = (key_of(task),)
        for portion in portions:
            yield task_key, portion, is_exact
        return
    exact_keys = {key for key, share in shares(task, by).items() if has_exact_cost(share.totals())}
    for portion in portions:
        key = share_key(portion.span, by, is_charge=portion.is_charge)
        yield key, portion, key in exact_keys


def _change(groups: list[tuple[Group, Breakdown]], by: str | None) -> CostChange | None:
    """Compare two groups: the later with the earlier or, if they have no order in time, the dearer with the other."""
    if len(groups) != 2 or any(group.figures.cost_usd.mean is None for group, _ in groups):
        return None
    if by not in IN_ORDER_OF_TIME:
        groups = sorted(groups, key=lambda pair: pair[0].figures.cost_usd.mean or 0.0)
    (base, before), (group, after) = groups
    changes: defaultdict[Cause, float] = defaultdict(float)
    for cost in after.causes:
        changes[cost.cause] += cost.usd_per_task or 0.0
    for cost in before.causes:
        changes[cost.cause] -= cost.usd_per_task or 0.0
    usd = round((group.figures.cost_usd.mean or 0.0) - (base.figures.cost_usd.mean or 0.0), causes.PLACES)
    by_cause = [(cause, round(change, causes.PLACES)) for cause, change in changes.items()]
    by_cause.sort(key=lambda change: change[1], reverse=usd >= 0)
    return CostChange(base, group, usd, by_cause)


def _median(counts: Counter[int]) -> int | None:
    """The middle of the counted values, or the upper of the two in the middle."""
    remaining = counts.total() // 2
    for value in sorted(counts):
        remaining -= counts[value]
        if remaining < 0:
            return value
    return None
