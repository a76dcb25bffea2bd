"""Which tasks are the most worth reading, and why."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from taskspan._reading.tree.score import Score
from taskspan._reading.tree.task_tree import TaskTree

# Each weight is more than half of every other, so that every category gets a place before any gets a second.
# Tool errors are the exception. They are routine for some agents, so they take only the places that are left.
_WEIGHTS = {"failure": 1.5, "score": 1.4, "symptom": 1.3, "cost": 1.1, "turns": 1.0, "tool_error": 0.0}
# These are spelled as `_bare_word` gives them.
_BAD_VERDICTS = {"bad", "fail", "failed", "false", "incorrect", "negative", "no", "poor", "wrong"}
_BAD_FEEDBACK = {"down", "thumbdown", "thumbsdown", "downvote", "downvoted", "dislike", "disliked", "👎"}
_BAD_RATINGS = {"unhelpful", "nothelpful", "unsatisfied", "dissatisfied"}
_BAD_WORDS = _BAD_VERDICTS | _BAD_FEEDBACK | _BAD_RATINGS
_DECORATION = re.compile(
    r"""
      [\s_:-]                  # what joins or wraps words, as in thumbs_down and :thumbsdown:
    | [\U0001f3fb-\U0001f3ff]  # an emoji's skin tone
    | \ufe0f                   # the mark that asks for an emoji's coloured form
    """,
    re.VERBOSE,
)
_FEWEST_FOR_A_MEDIAN = 4
# A task stands out at this multiple of its agent's median. For turns, it must also exceed the median by a margin.
_COST_TIMES = 3
_TURNS_TIMES = 2
_TURNS_MORE = 3


class Ranked(NamedTuple):
    """A task that is worth reading, with the reasons in words."""

    task: TaskTree
    reasons: list[str]


class _RankingReason(NamedTuple):
    category: str
    kind: str
    """Such as the type of the error, or the name of the symptom."""
    words: str
    size: float = 0.0
    """How bad this case is. It orders the tasks that have the same kinds of reason."""


class _Candidate(NamedTuple):
    task: TaskTree
    reasons: list[_RankingReason]

    @property
    def size(self) -> float:
        return sum(reason.size for reason in self.reasons)


_Kinds = frozenset[tuple[str, str]]
"""The category and the kind of each reason that a task has."""


def worst(tasks: Sequence[TaskTree], count: int) -> list[Ranked]:
    """Up to `count` tasks that have something wrong with them, the worst first.

    A reason loses weight each time that a task with it is chosen, so that one common fault does not fill the list.
    """
    tasks = [task for task in tasks if not task.played_back]
    baseline = _Baseline(tasks)
    # Tasks with the same kinds of reason differ only in their size and age, so only the worst of each is a candidate.
    alike: defaultdict[_Kinds, list[_Candidate]] = defaultdict(list)
    for task in tasks:
        reasons = list(baseline.reasons(task)) or list(_tool_errors(task))
        if reasons:
            kinds = frozenset((reason.category, reason.kind) for reason in reasons)
            alike[kinds].append(_Candidate(task, reasons))
    for group in alike.values():
        group.sort(key=lambda candidate: (candidate.size, candidate.task.start))
    ranked: list[Ranked] = []
    # How often each category, and each pair of a category and a kind, has been chosen.
    uses: Counter[object] = Counter()

    def weight(kinds: _Kinds) -> tuple[float, int, float, int]:
        best = max(_WEIGHTS[category] / (1 + uses[category] + uses[category, kind]) for category, kind in kinds)
        candidate = alike[kinds][-1]
        return best, len(kinds), candidate.size, candidate.task.start

    while alike and len(ranked) < count:
        kinds = max(alike, key=weight)
        task, reasons = alike[kinds].pop()
        if not alike[kinds]:
            del alike[kinds]
        ranked.append(Ranked(task, [reason.words for reason in reasons]))
        uses.update(kinds)
        uses.update({category for category, _ in kinds})
    return ranked


def _swallowed_error(task: TaskTree) -> Iterator[_RankingReason]:
    """Yield a reason if the last model call failed, though the task did not, as when a loop catches the error."""
    calls = (span for span in task.spans if span.kind == "model")
    last = max(calls, key=lambda span: span.start, default=None)
    if last and last.failed:
        yield _RankingReason("failure", str(last.error_type), f"last model call failed: {last.error_type}")


def _tool_errors(task: TaskTree) -> Iterator[_RankingReason]:
    """Yield a reason if a tool failed, since the model may then have answered without the facts."""
    totals = task.totals()
    if totals.tool_errors:
        words = f"{totals.tool_errors} of {totals.tool_calls} tool calls failed"
        yield _RankingReason("tool_error", "", words, totals.tool_errors)


def _bare_word(value: str) -> str:
    """Give `thumbs_down`, `thumbsDown` and `Thumbs down` one spelling."""
    return _DECORATION.sub("", value).casefold()


class _Baseline:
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
        self._medians: dict[str | None, tuple[float, float]] = {}
        for agent, of_agent in by_agent.items():
            if len(of_agent) >= _FEWEST_FOR_A_MEDIAN:
                cost = median(totals.cost_usd for totals in of_agent)
                turns = median(totals.turns for totals in of_agent)
                self._medians[agent] = cost, turns
        self._ranges = {name: (min(values), max(values)) for name, values in numbers.items()}

    def reasons(self, task: TaskTree) -> Iterator[_RankingReason]:
        """Yield all that is wrong with the task: a failure, bad scores, symptoms, and an unusual cost or length."""
        if task.status == "failed":
            yield _RankingReason("failure", str(task.error_type), f"failed: {task.error_type}")
        elif task.status == "unfinished":
            yield _RankingReason("failure", "unfinished", "unfinished")
        else:
            yield from _swallowed_error(task)
        for score in task.scores:
            badness = self._badness(score)
            if badness:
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
            return float(_bare_word(score.value) in _BAD_WORDS)
        lowest, highest = self._ranges[score.name]
        share = (score.value - lowest) / (highest - lowest) if highest > lowest else 1
        # Only the lowest quarter of the range counts as bad.
        return 0.5 - share if share <= 0.25 else 0
