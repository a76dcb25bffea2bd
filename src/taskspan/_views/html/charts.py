"""Figures over time, and the scales that they are drawn on."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from taskspan._base.clock import DAY_SECONDS
from taskspan._reading.analysis.statistics import Figures, measure
from taskspan._reading.times import in_zone
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import measures
from taskspan._views.tables import Cell

MAX_PERIODS = 36

_MINUTE = 60
_HOUR = 3600
# The lengths that a period can have, in seconds and shortest first.
_PERIOD_NAMES = {
    _MINUTE: "minute",
    5 * _MINUTE: "5 minutes",
    15 * _MINUTE: "15 minutes",
    30 * _MINUTE: "30 minutes",
    _HOUR: "hour",
    2 * _HOUR: "2 hours",
    6 * _HOUR: "6 hours",
    12 * _HOUR: "12 hours",
    DAY_SECONDS: "day",
    7 * DAY_SECONDS: "week",
    28 * DAY_SECONDS: "4 weeks",
    364 * DAY_SECONDS: "52 weeks",
    3640 * DAY_SECONDS: "520 weeks",
}
# A Monday, so that weeks start on one. It has no zone, since periods follow the clock on the wall.
_ORIGIN = datetime(1969, 12, 29)


class Tick(NamedTuple):
    """A labelled mark on an axis."""

    share: float
    """Where it stands on its axis, from 0 to 1."""
    text: str


class Bar(NamedTuple):
    """One period's value in a chart. If the cell has no value, no bar is drawn and the cell's text says why."""

    cell: Cell
    has_unknown: bool = False
    failed: float = 0
    """The share of the bar that stands for failed tasks."""
    unfinished: float = 0
    """The share of the bar that stands for unfinished tasks."""

    @property
    def height(self) -> float:
        return float(self.cell.value or 0)


class Chart(NamedTuple):
    """A bar chart with a bar for each period. `top` is the value at the top of its axis."""

    title: str
    bars: list[Bar]
    top: float
    ticks: list[Tick]


class TimeSeries:
    """The figures of at most `MAX_PERIODS` periods, each as `stats` would give them for that period alone."""

    def __init__(self, tasks: Sequence[TaskTree]) -> None:
        """Take one or more tasks."""
        # Where clocks are put back, the oldest task need not have the earliest time on the clock.
        self._length = _period_length(min(tasks, key=_clock_time), max(tasks, key=_clock_time))
        periods = defaultdict(list)
        for task in tasks:
            periods[_period_index(task, self._length)].append(task)
        self._periods = {index: measure(members, None).overall for index, members in periods.items()}

    @property
    def period_name(self) -> str:
        return _PERIOD_NAMES[self._length]

    def starts(self) -> list[str]:
        """Format the start of each period, including the periods without tasks."""
        pattern = "%Y-%m-%d %H:%M" if self._length < DAY_SECONDS else "%Y-%m-%d"
        return [self._start(index).strftime(pattern) for index in self._indexes()]

    def ticks(self) -> list[Tick]:
        """Return at most six ticks, each naming the start of the period above it."""
        indexes = self._indexes()
        strides = [1, 2, 3, 4, 6, 8, 12]
        if self._length > _HOUR:
            # The series covers several days, so a time of day would not say which. Every tick falls on a midnight.
            strides = [stride for stride in strides if stride * self._length % DAY_SECONDS == 0]
        stride = next(stride for stride in strides if len(indexes) <= 6 * stride)
        ticks = []
        for position, index in enumerate(indexes):
            if index % stride == 0:
                middle = (position + 0.5) / len(indexes)
                ticks.append(Tick(middle, self._tick_text(self._start(index))))
        return ticks

    def _tick_text(self, start: datetime) -> str:
        if start.hour or start.minute:
            return start.strftime("%H:%M")
        if self._length >= 364 * DAY_SECONDS:
            return start.strftime("%Y")
        if self._length >= 28 * DAY_SECONDS:
            return start.strftime("%b %Y")
        return f"{start:%b} {start.day}"

    def charts(self) -> list[Chart]:
        return [
            self._chart("Cost per task", _cost_per_task, _dollar_tick, min_top=0.0004),
            self._chart("Turns per task", _turns_per_task, lambda turns: f"{turns:,g}", min_top=1),
            self._chart("Tool error rate", _tool_errors, lambda share: f"{100 * share:g}%", min_top=0.04),
            self._chart("Tasks", _tasks, lambda tasks: f"{tasks:,.0f}", min_top=3),
        ]

    def _chart(
        self, title: str, make_bar: Callable[[Figures], Bar], tick_text: Callable[[float], str], min_top: float
    ) -> Chart:
        """Build a chart whose axis reaches at least `min_top`, so that small values still get distinct ticks."""
        bars = []
        for index in self._indexes():
            figures = self._periods.get(index)
            if figures and figures.tasks:
                bars.append(make_bar(figures))
            else:
                bars.append(Bar(Cell("no tasks", None)))
        highest = max(min_top, *(bar.height for bar in bars))
        step = _round_step(highest / 4)
        # The tolerance keeps a rounding error from adding a step.
        step_count = math.ceil(highest / step - 1e-9)
        ticks = [Tick(number / step_count, tick_text(number * step)) for number in range(step_count + 1)]
        return Chart(title, bars, step_count * step, ticks)

    def _indexes(self) -> range:
        return range(min(self._periods), max(self._periods) + 1)

    def _start(self, index: int) -> datetime:
        return _ORIGIN + timedelta(seconds=index * self._length)


def _period_length(oldest: TaskTree, newest: TaskTree) -> int:
    """Return the shortest length that covers both tasks in at most `MAX_PERIODS` periods."""
    for length in _PERIOD_NAMES:
        if _period_index(newest, length) - _period_index(oldest, length) < MAX_PERIODS:
            return length
    return max(_PERIOD_NAMES)


def _dollar_tick(usd: float) -> str:
    """Format an amount without needless zeros, as `$0.005`, `$0.50` or `$2`."""
    return f"${usd:,.4f}".removesuffix("0").removesuffix("0").removesuffix(".00")


def _period_index(task: TaskTree, length: int) -> int:
    """Count the whole periods of `length` seconds from `_ORIGIN` to the task's start."""
    return (_clock_time(task) - _ORIGIN) // timedelta(seconds=length)


def _clock_time(task: TaskTree) -> datetime:
    return in_zone(task.start).replace(tzinfo=None)


def _cost_per_task(figures: Figures) -> Bar:
    return Bar(measures.cost_per_task(figures).mean, has_unknown=bool(figures.inexact_cost_tasks))


def _turns_per_task(figures: Figures) -> Bar:
    return Bar(measures.turns_per_task(figures).mean)


def _tool_errors(figures: Figures) -> Bar:
    # The interval belongs to the comparison of groups, and would only crowd the table of periods.
    return Bar(measures.tool_error_rate(figures)._replace(interval=""))


def _tasks(figures: Figures) -> Bar:
    tasks = figures.tasks
    outcomes = measures.outcomes(figures)
    cell = Cell(f"{tasks:,}", tasks, f"({outcomes})" if outcomes else "")
    return Bar(cell, failed=figures.failed_tasks / tasks, unfinished=figures.unfinished_tasks / tasks)


def time_ticks(seconds: float) -> list[Tick]:
    """Return the ticks for the time line of a task that took `seconds`."""
    unit, unit_seconds = _time_unit(seconds)
    length = seconds / unit_seconds
    if not length:
        return []
    step = _round_step(length / 6)
    # No tick stands in the last tenth, where its text would have no room.
    last_number = int(0.9 * length / step)
    ticks = []
    for number in range(last_number + 1):
        value = number * step
        text = f"{value:g}{unit}" if number else "0"
        ticks.append(Tick(value / length, text))
    return ticks


def _time_unit(seconds: float) -> tuple[str, float]:
    """Return the largest unit that fits three times into `seconds`, with its length in seconds."""
    for unit, unit_seconds in (("d", DAY_SECONDS), ("h", _HOUR), ("m", _MINUTE), ("s", 1)):
        if seconds >= 3 * unit_seconds:
            return unit, unit_seconds
    return "ms", 0.001


def _round_step(least: float) -> float:
    """The first of ..., 0.5, 1, 2, 5, 10, ... that is not below `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * (1 - 1e-9))
