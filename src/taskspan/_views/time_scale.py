"""The axis on which the terminal and the page draw a task's steps."""

from collections.abc import Sequence
from typing import NamedTuple

from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree


class Extent(NamedTuple):
    """Where a span starts and ends on the axis, from 0 to 1."""

    start: float
    end: float


class TimeScale:
    """The time from the start of `spans` to their end, without the task's pauses.

    A pause takes no room, since a day's wait would make every bar a sliver. Times are in nanoseconds.
    """

    def __init__(self, task: TaskTree, spans: Sequence[Span]) -> None:
        self._pauses = task.pauses
        self._start = min(span.start for span in spans)
        self._length = self._worked(max(span.end for span in spans))

    @property
    def seconds(self) -> float:
        return self._length / 1e9

    def extent(self, span: Span) -> Extent:
        length = max(1, self._length)
        return Extent(self._worked(span.start) / length, self._worked(span.end) / length)

    def _worked(self, until: int) -> int:
        """Return the time from the start of the axis to `until`, less the pauses before it."""
        paused = sum(min(until, end) - start for start, end in self._pauses if start < until)
        return until - self._start - paused
