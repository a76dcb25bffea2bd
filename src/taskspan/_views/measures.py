"""The headline figures of many tasks as cells, so that the terminal and the report word each of them alike."""

from dataclasses import replace
from typing import NamedTuple

from taskspan._reading.analysis.statistics import Figures
from taskspan._views import tables, units
from taskspan._views.tables import Cell


class SpreadCells(NamedTuple):
    """The mean, the median and the 95th percentile of one measure."""

    mean: Cell
    p50: Cell
    p95: Cell


def cost_per_task(figures: Figures) -> SpreadCells:
    """Describe what a task costs. If tasks of inexact cost are left out, the mean's remark counts the others."""
    total = tables.total_cost(figures)

    def cell(usd: float | None) -> Cell:
        # The total knows why a cost is missing.
        return tables.cost_cell(replace(total, usd=usd, is_lower_bound=bool(figures.incomplete_tasks)))

    spread = figures.cost_usd
    mean = cell(spread.mean)
    exact_tasks = figures.tasks - figures.inexact_cost_tasks
    if 0 < exact_tasks < figures.tasks:
        mean = mean._replace(remark=f"({exact_tasks:,} of {figures.tasks:,} tasks)")
    return SpreadCells(mean, cell(spread.p50), cell(spread.p95))


def turns_per_task(figures: Figures) -> SpreadCells:
    """Describe the turns of one or more tasks. Each figure is a lower bound if a task is incomplete."""

    def cell(turns: float | None) -> Cell:
        return _at_least(Cell(f"{turns:.1f}", turns), bool(figures.incomplete_tasks))

    spread = figures.turns
    return SpreadCells(cell(spread.mean), cell(spread.p50), cell(spread.p95))


def duration(figures: Figures) -> SpreadCells:
    """Describe how long a task takes. Each figure is a lower bound if a task has not ended."""

    def cell(seconds: float | None) -> Cell:
        return _at_least(tables.duration_cell(seconds), bool(figures.unfinished_tasks))

    spread = figures.duration_s
    return SpreadCells(cell(spread.mean), cell(spread.p50), cell(spread.p95))


def tool_error_rate(figures: Figures) -> Cell:
    totals = figures.totals
    if not totals.tool_calls:
        return Cell("no tool calls", None)
    return tables.rate_cell(totals.tool_errors, totals.tool_calls)


def outcomes(figures: Figures) -> str:
    """Count the tasks that did not end well, as in `2 failed, 1 unfinished`. The text is empty if all did."""
    counts = {"failed": figures.failed_tasks, "unfinished": figures.unfinished_tasks, "paused": figures.paused_tasks}
    return ", ".join(f"{count:,} {status}" for status, count in counts.items() if count)


def _at_least(cell: Cell, is_lower_bound: bool) -> Cell:
    return cell._replace(text=units.at_least(cell.text, is_lower_bound), is_lower_bound=is_lower_bound)
