"""The tables of `stats` as rows and cells, with the columns that the terminal and the report share.

An output chooses its columns, `table_of` fills them, and the output draws the result.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from taskspan._evals.rates import interval
from taskspan._reading.analysis.statistics import (
    IN_ORDER_OF_TIME,
    Figures,
    Group,
    ScoreFigures,
    Statistics,
    ToolFigures,
)
from taskspan._views import units
from taskspan._views.units import Cost

Item = TypeVar("Item")

NO_KEY = "(none)"
"""Names the group of tasks that lack what the others are grouped by."""

_MAX_SCORES = 40


class Cell(NamedTuple):
    """One value of a table, as text and as the figure behind the text."""

    text: str
    value: str | float | None
    """What the text stands for, unrounded: a name, a count, dollars, seconds or a share. `None` if it is unknown."""
    remark: str = ""
    """Follows the text, such as the count behind a rate."""
    share: float | None = None
    """The length of a bar beside the text, from 0 to 1."""
    is_lower_bound: bool = False
    interval: str = ""
    """The 95% interval of a rate, which stands under the text."""

    @property
    def text_with_remark(self) -> str:
        return units.joined(self.text, self.remark, separator=" ")


@dataclass(frozen=True)
class Column(Generic[Item]):
    """A heading, and the function that makes the column's cell for an item."""

    heading: str
    cell: Callable[[Item], Cell]
    is_text: bool = False
    """The terminal aligns text left and may shorten it. It aligns numbers right and keeps them whole."""


class Table(NamedTuple):
    """A filled table, ready to be drawn."""

    title: str
    headings: list[str]
    is_text: list[bool]
    """The `Column.is_text` of each column."""
    rows: list[list[Cell]]
    remark: str = ""

    def with_columns(self, indexes: Iterable[int]) -> "Table":
        """Return a narrower table, which has the rows' names and these columns."""
        kept = [0, *indexes]
        return self._replace(
            headings=[self.headings[index] for index in kept],
            is_text=[self.is_text[index] for index in kept],
            rows=[[row[index] for index in kept] for row in self.rows],
        )


def table_of(items: Iterable[Item], columns: Sequence[Column[Item]], title: str = "", remark: str = "") -> Table:
    """A table with one row for each item."""
    return Table(
        title=title,
        headings=[column.heading for column in columns],
        is_text=[column.is_text for column in columns],
        rows=[[column.cell(item) for column in columns] for item in items],
        remark=remark,
    )


def left_out(count: int, noun: str) -> str:
    """Say that a list lacks `count` items. The text is empty if it lacks none."""
    if count <= 0:
        return ""
    more = units.counted(count, f"more {noun}")
    return f"And {more}: stats --json has them all."


def text_cell(text: str) -> Cell:
    return Cell(text, text)


def count_cell(count: int) -> Cell:
    return Cell(f"{count:,}", count)


def duration_cell(seconds: float | None) -> Cell:
    return Cell(units.duration(seconds), seconds)


def percent_cell(share: float | None) -> Cell:
    return Cell(units.percent(share), share)


def rate_cell(count: int, total: int) -> Cell:
    """The share that `count` is of `total`, with both counts and its interval."""
    low, high = interval(count, total)
    return Cell(
        units.percent(count / total),
        count / total,
        remark=f"({count:,} of {total:,})",
        interval=f"{units.percent(low)} to {units.percent(high)}",
    )


def cost_cell(cost: Cost) -> Cell:
    return Cell(str(cost), cost.usd, is_lower_bound=cost.is_lower_bound)


def total_cost(figures: Figures) -> Cost:
    """Return the cost of all the tasks, which is $0 and not unknown if there are none."""
    if not figures.tasks:
        return Cost(0.0, figures.cost_is_lower_bound)
    return Cost.of(figures.totals, is_incomplete=figures.cost_is_lower_bound)


# Tools


def tool_name(heading: str) -> Column[ToolFigures]:
    return Column(heading, lambda tool: text_cell(tool.name), is_text=True)


TOOL_FIGURES: list[Column[ToolFigures]] = [
    Column("calls", lambda tool: count_cell(tool.calls)),
    Column("errors", lambda tool: count_cell(tool.errors)),
    Column("rate", lambda tool: percent_cell(tool.errors / tool.calls)),
    Column("p50", lambda tool: duration_cell(tool.duration_s.p50)),
    Column("p95", lambda tool: duration_cell(tool.duration_s.p95)),
]


# Symptoms


def symptoms_table(figures: Figures) -> Table:
    """Count the tasks with each symptom. The commonest symptom has a full bar."""
    counts = figures.symptoms
    most = max(counts.values(), default=1)

    def share(name: str) -> Cell:
        return percent_cell(counts[name] / figures.tasks)._replace(share=counts[name] / most)

    columns: list[Column[str]] = [
        Column("symptom", text_cell, is_text=True),
        Column("tasks", lambda name: count_cell(counts[name])),
        Column("share", share),
    ]
    return table_of(counts, columns, "Symptoms")


# Scores


def shown_scores(figures: Figures) -> list[str]:
    """Return the names of the scores in alphabetical order. Past `_MAX_SCORES`, the rarest are left out."""
    commonest = sorted(figures.scores, key=lambda name: -figures.scores[name].count)
    return sorted(commonest[:_MAX_SCORES])


def score_columns(scores: dict[str, ScoreFigures], result_heading: str) -> list[Column[str]]:
    """The columns of a table whose items are the names of `scores`."""
    return [
        Column("score", text_cell, is_text=True),
        Column("count", lambda name: count_cell(scores[name].count)),
        Column(result_heading, lambda name: _score_beside_count(scores[name]), is_text=True),
    ]


def score_cell(score: ScoreFigures) -> Cell:
    """Summarize a score as the share that passed, the mean of its numbers, or its most frequent word.

    The cell's remark says how many scores that covers.
    """
    values = Counter(score.values)
    if score.mean is None:
        word, count = values.most_common(1)[0]
        return rate_cell(count, score.count)._replace(text=f"{count / score.count:.0%} {word}", value=word)
    if values["true"] + values["false"] == score.mean_count:
        cell = rate_cell(values["true"], score.mean_count)._replace(text=f"{score.mean:.0%} pass")
    else:
        cell = Cell(f"{score.mean:,.2f}", score.mean, f"of {score.mean_count:,}")
    # Words among booleans or numbers are no part of their mean.
    words = score.count - score.mean_count
    if words:
        return cell._replace(remark=f"{cell.remark} and {units.counted(words, 'word')}")
    return cell


def _score_beside_count(score: ScoreFigures) -> Cell:
    """The row has the count of all scores, so this cell gives a count only where it covers fewer."""
    cell = score_cell(score)
    if 0 < score.mean_count < score.count:
        return Cell(cell.text_with_remark, cell.value)
    return Cell(cell.text, cell.value)


# Groups


def grouping_name(by: str) -> str:
    return by.removeprefix("label:")


def shown_groups(statistics: Statistics, limit: int) -> list[Group]:
    """Choose at most `limit` groups: the latest if they are in order of time, and otherwise the costliest."""
    if statistics.by in IN_ORDER_OF_TIME:
        return statistics.groups[-limit:]
    return statistics.groups[:limit]


GROUP_TASKS: Column[Group] = Column("tasks", lambda group: count_cell(group.figures.tasks))
