"""Which tasks are the most worth reading, and why."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from taskspan._reading.tree.score import Score
from taskspan._reading.tree.task_tree import TaskTree

# Each weight is more than half of every other, so that every category gets a place before any gets a second.
_WEIGHTS = {"failure": 1.5, "score": 1.4, "symptom": 1.3, "cost": 1.1, "turns": 1.0}
_BAD_WORDS = frozenset(("bad", "down", "fail", "failed", "false", "incorrect", "negative", "no", "poor", "wrong"))
_FEWEST_FOR_A_MEDIAN = 4
_COST_TIMES, _TURNS_TIMES, _TURNS_MORE = 3, 2, 3


class Ranked(NamedTuple):
    task: TaskTree
    reasons: list[str]


class _RankingReason(NamedTuple):
    category: str
    kind: str
    """Such as the type of the error, or the name of the symptom."""
    words: str
    size: float = 0.0


def worst(tasks: Sequence[TaskTree], count: int) -> list[Ranked]:
    """Up to `count` tasks that have something wrong with them, the worst first.

    A reason loses weight each time that a task with it is chosen, so that one common fault does not fill the list.
    """
    tasks = [task for task in tasks if not task.played_back]
    usual = _Usual(tasks)
    # Tasks with the same kinds of reason differ only in their size and age, so only the worst of each is a candidate.
    alike: defaultdict[frozenset[tuple[str, str]], list[tuple[TaskTree, list[_RankingReason]]]] = defaultdict(list)
    for task in tasks:
        if reasons := list(usual.reasons(task)):
            alike[frozenset(reason[:2] for reason in reasons)].append((task, reasons))
    for group in alike.values():
        group.sort(key=lambda each: (sum(reason.size for reason in each[1]), each[0].start))
    chosen: list[Ranked] = []
    times: Counter[object] = Counter()

    def weight(kinds: frozenset[tuple[str, str]]) -> tuple[float, int, float, int]:
        best = max(_WEIGHTS[category] / (1 + times[category] + times[category, kind]) for category, kind in kinds)
        task, reasons = alike[kinds][-1]
        return best, len(kinds), sum(reason.size for reason in reasons), task.start

    while alike and len(chosen) < count:
        kinds = max(alike, key=weight)
        task, reasons = alike[kinds].pop()
        if not alike[kinds]:
            del alike[kinds]
        chosen.append(Ranked(task, [reason.words for reason in reasons]))
        times.update([*kinds, *{category for category, _ in kinds}])
    return chosen


class _Usual:
    """What is normal among these tasks: cost and turns for each agent, and the range of each numeric score."""

    def __init__(self, tasks: Sequence[TaskTree]) -> None:
        self._totals = {task: task.totals() for task in tasks}
        by_agent = defaultdict(list)
        numbers = defaultdict(list)
        for task, totals in self._totals.items():
            by_agent[task.agent].append(totals)
            for score in task.scores:
                if isinstance(score.value, float):
                    numbers[score.name].append(score.value)
        self._medians = {
            agent: (median(each.cost_usd for each in totals), median(each.turns for each in totals))
            for agent, totals in by_agent.items()
            if len(totals) >= _FEWEST_FOR_A_MEDIAN
        }
        self._ranges = {name: (min(values), max(values)) for name, values in numbers.items()}

    def reasons(self, task: TaskTree) -> Iterator[_RankingReason]:
        if task.status == "failed":
            yield _RankingReason("failure", str(task.error_type), f"failed: {task.error_type}")
        elif task.status == "unfinished":
            yield _RankingReason("failure", "unfinished", "unfinished")
        for score in task.scores:
            if badness := self._badness(score):
                yield _RankingReason("score", score.name, str(score), badness)
        for name in task.symptoms:
            yield _RankingReason("symptom", name, name)
        totals = self._totals[task]
        cost, turns = self._medians.get(task.agent, (0, 0))
        if cost and totals.cost_usd >= cost * _COST_TIMES:
            yield _RankingReason("cost", "", f"{totals.cost_usd / cost:.1f}× the usual cost", totals.cost_usd / cost)
        if turns and totals.turns >= max(turns * _TURNS_TIMES, turns + _TURNS_MORE):
            yield _RankingReason("turns", "", f"{totals.turns / turns:.1f}× the usual turns", totals.turns / turns)

    def _badness(self, score: Score) -> float:
        """From 0, for a score that is not bad, to 1. A number has no stated scale, so it counts for less."""
        if isinstance(score.value, bool):
            return float(not score.value)
        if isinstance(score.value, str):
            return float(score.value.casefold() in _BAD_WORDS)
        lowest, highest = self._ranges[score.name]
        share = (score.value - lowest) / (highest - lowest) if highest > lowest else 1
        return 0.5 - share if share <= 0.25 else 0
