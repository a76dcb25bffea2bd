"""The report on many tasks, as one HTML page. Every list in it is capped, so its size does not grow with them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taskspan._reading.errors import ReadError
from taskspan._reading.ranking import Ranked, worst
from taskspan._reading.report import Report
from taskspan._reading.runs import with_content
from taskspan._reading.source import Source
from taskspan._reading.stats import measure
from taskspan._reading.steps import steps_of
from taskspan._reading.tasks import TaskTree
from taskspan._reading.times import iso
from taskspan._views import report_tables, units
from taskspan._views.charts import Figures, TimeSeries, cost_per_task, turns_per_task
from taskspan._views.figures import cautions
from taskspan._views.page import TaskView, Tile, task_cost, task_view
from taskspan._views.rendering import write_html

_WORST = 10
_MAX_STEPS = 100
_MAX_CHARACTERS = 2000


class _Entry(NamedTuple):
    """One of the worst tasks. Without a `view`, `problem` says why its trace could not be read."""

    task: TaskTree
    reasons: list[str]
    when: str
    turns: str
    cost: str
    view: TaskView | None
    problem: str


def write_report(
    path: Path, tasks: Sequence[TaskTree], by: str | None, *, source: Source, report: Report, selection: str = ""
) -> Figures:
    """Write the page, and return the figures on it.

    `tasks` are those that a search of `source` gave, oldest first. `selection` is the search's filter, in words.
    """
    figures = measure(tasks, by)
    contents: dict[str, object] = {"period": ""}
    if figures["tasks"]:
        series = TimeSeries(tasks)
        charts = series.charts()
        ranked = worst(tasks, _WORST)
        contents = {
            "period": f"{units.minute(figures['first_seen'])} to {units.minute(figures['last_seen'])} UTC",
            "tiles": _tiles(figures),
            "series": series,
            "starts": series.starts(),
            "ticks": series.ticks(),
            "charts": charts,
            "chart_table": report_tables.of_charts(series.starts(), charts),
            "groups": report_tables.of_groups(figures) if by else None,
            "tables": [table for table in report_tables.others(figures) if table.rows],
            "worst": list(map(_entry, ranked, with_content(source, [each.task for each in ranked]))),
        }
    # Failures have a tile of their own.
    lines = [*cautions(figures | {"failed_tasks": 0}), *(f"Data is missing: {each}" for each in report.warnings)]
    write_html(path, "report.html", selection=selection, cautions=lines, max_characters=_MAX_CHARACTERS, **contents)
    return figures


def _tiles(figures: Figures) -> list[Tile]:
    totals, failed = figures["totals"], figures["failed_tasks"]
    cost = cost_per_task(figures)
    total = report_tables.total_cost(figures)
    more = "+" if figures["incomplete_tasks"] else ""
    cost_p95 = "" if cost.value is None else f"p95 {units.dollars(figures['cost_usd']['p95'])}{more}"
    return [
        Tile("Tasks", f"{figures['tasks']:,}", f"{failed:,} failed" if failed else "none failed", is_bad=bool(failed)),
        Tile("Total cost", total, "a lower bound" if total.endswith("+") else ""),
        Tile("Cost per task", cost.text, cost.remark or cost_p95),
        Tile("Turns per task", turns_per_task(figures).text, f"p95 {figures['turns']['p95']:.1f}{more}"),
        Tile(
            "Tool error rate",
            units.percent(figures["tool_error_rate"]),
            f"{totals['tool_errors']:,} of {units.counted(totals['tool_calls'], 'call')}",
        ),
        Tile(
            "Median time",
            units.duration(figures["duration_s"]["p50"]),
            f"p95 {units.duration(figures['duration_s']['p95'])}",
        ),
    ]


def _entry(ranked: Ranked, whole: TaskTree | ReadError) -> _Entry:
    task, view, problem = ranked.task, None, ""
    if isinstance(whole, ReadError):
        # Retention may have just deleted it, which is no reason to lose the report.
        problem = str(whole)
    else:
        view = task_view(whole, steps_of(whole), _MAX_STEPS)
    when = ", ".join(filter(None, (units.minute(iso(task.start))[5:], task.agent, task.user_id)))
    turns = units.counted(task.totals().turns, "turn")
    return _Entry(task, ranked.reasons, when, turns, task_cost(task), view, problem)
