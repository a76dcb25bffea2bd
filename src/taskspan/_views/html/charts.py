"""Figures over time, and the scales that they are drawn on."""

import math
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from taskspan._reading.analysis.statistics import Figures, measure
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units
from taskspan._views.tables import Cell
from taskspan._views.units import Cost

MAX_PERIODS = 36

_MINUTE, _HOUR, _DAY = 60, 3600, 86400
_LENGTHS = {
    _MINUTE: "minute",
    5 * _MINUTE: "5 minutes",
    15 * _MINUTE: "15 minutes",
    30 * _MINUTE: "30 minutes",
    _HOUR: "hour",
    2 * _HOUR: "2 hours",
    6 * _HOUR: "6 hours",
    12 * _HOUR: "12 hours",
    _DAY: "day",
    7 * _DAY: "week",
    28 * _DAY: "4 weeks",
    364 * _DAY: "52 weeks",
    3640 * _DAY: "520 weeks",
}
# A Monday, so that weeks start on one.
_ORIGIN = datetime(1969, 12, 29, tzinfo=UTC)
_ORIGIN_SECONDS = int(_ORIGIN.timestamp())


class Tick(NamedTuple):
    share: float
    """Where it stands on its axis, from 0 to 1."""
    text: str


class Bar(NamedTuple):
    text: str
    value: float | None = None
    remark: str = ""
    is_lower_bound: bool = False
    has_unknown: bool = False
    failed: float = 0
    """The share of the bar that stands for failures."""

    def as_cell(self) -> Cell:
        return Cell(self.text, self.value, self.remark, is_lower_bound=self.is_lower_bound)


class Chart(NamedTuple):
    title: str
    bars: list[Bar]
    top: float
    ticks: list[Tick]


class TimeSeries:
    """The figures of at most `MAX_PERIODS` periods, each as `stats` would give them for that period alone."""

    def __init__(self, tasks: Sequence[TaskTree]) -> None:
        """There is at least one task, and the oldest comes first."""
        fitting = (each for each in _LENGTHS if _index(tasks[-1], each) - _index(tasks[0], each) < MAX_PERIODS)
        self._length = next(fitting, max(_LENGTHS))
        periods = groupby(tasks, lambda task: _index(task, self._length))
        self._periods = {index: measure(members, None).overall for index, members in periods}

    @property
    def period_name(self) -> str:
        return _LENGTHS[self._length]

    def starts(self) -> list[str]:
        pattern = "%Y-%m-%d %H:%M" if self._length < _DAY else "%Y-%m-%d"
        return [self._start(index).strftime(pattern) for index in self._indexes()]

    def ticks(self) -> list[Tick]:
        """At most six, each naming the start of the period above it. Midnight is named by its date."""
        indexes = self._indexes()
        every = next(each for each in (1, 2, 3, 4, 6, 12) if len(indexes) <= 6 * each)
        ticks = []
        for place, index in enumerate(indexes):
            if index % every == 0:
                start = self._start(index)
                day = "%Y" if self._length >= 364 * _DAY else f"%b {start.day}"
                text = start.strftime("%H:%M" if start.hour or start.minute else day)
                ticks.append(Tick((place + 0.5) / len(indexes), text))
        return ticks

    def charts(self) -> list[Chart]:
        periods = [self._periods.get(index) for index in self._indexes()]

        def chart(title: str, bar: Callable[[Figures], Bar], tick: Callable[[float], str], least: float) -> Chart:
            bars = [bar(period) if period and period.tasks else Bar("no tasks") for period in periods]
            highest = max(least, *(each.value or 0 for each in bars))
            step = _round_step(highest / 4)
            count = math.ceil(highest / step - 1e-9)
            return Chart(title, bars, count * step, [Tick(n / count, tick(n * step)) for n in range(count + 1)])

        return [
            chart(
                "Cost per task",
                cost_per_task,
                lambda usd: f"${usd:,.4f}".removesuffix("0").removesuffix("0").removesuffix(".00"),
                0.0004,
            ),
            chart("Turns per task", turns_per_task, lambda turns: f"{turns:,g}", 1),
            chart("Tool error rate", _tool_errors, lambda share: f"{100 * share:g}%", 0.04),
            chart("Tasks", _tasks, lambda tasks: f"{tasks:,.0f}", 3),
        ]

    def _indexes(self) -> range:
        return range(min(self._periods), max(self._periods) + 1)

    def _start(self, index: int) -> datetime:
        return _ORIGIN + timedelta(seconds=index * self._length)


def _index(task: TaskTree, length: int) -> int:
    return (task.start // 10**9 - _ORIGIN_SECONDS) // length


def cost_per_task(figures: Figures) -> Bar:
    mean, left_out = figures.cost_usd.mean, figures.inexact_cost_tasks
    if mean is None:
        return Bar("unknown", has_unknown=True)
    is_lower_bound = bool(figures.incomplete_tasks)
    remark = f"without {units.counted(left_out, 'task')} of unknown cost" if left_out else ""
    return Bar(str(Cost(mean, is_lower_bound)), mean, remark, is_lower_bound, has_unknown=bool(left_out))


def turns_per_task(figures: Figures) -> Bar:
    mean, is_lower_bound = figures.turns.mean, bool(figures.incomplete_tasks)
    return Bar(units.at_least(f"{mean:.1f}", is_lower_bound), mean, is_lower_bound=is_lower_bound)


def _tool_errors(figures: Figures) -> Bar:
    rate, totals = figures.tool_error_rate, figures.totals
    if rate is None:
        return Bar("no tool calls")
    return Bar(units.percent(rate), rate, f"{totals.tool_errors:,} of {units.counted(totals.tool_calls, 'call')}")


def _tasks(figures: Figures) -> Bar:
    tasks, failed = figures.tasks, figures.failed_tasks
    return Bar(f"{tasks:,}", tasks, f"{failed:,} failed" if failed else "", failed=failed / tasks)


def time_ticks(seconds: float) -> list[Tick]:
    """For the time line of a task that took so long."""
    sizes = (("d", _DAY), ("h", _HOUR), ("m", _MINUTE), ("s", 1))
    name, size = next(((name, size) for name, size in sizes if seconds >= 3 * size), ("ms", 0.001))
    length = seconds / size
    if not length:
        return []
    step = _round_step(length / 6)
    # None stands at the very end, where its text would have no room.
    return [Tick(n * step / length, f"{n * step:g}{name}" if n else "0") for n in range(int(0.9 * length / step) + 1)]


def _round_step(least: float) -> float:
    """The first of ..., 0.5, 1, 2, 5, 10, ... that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
