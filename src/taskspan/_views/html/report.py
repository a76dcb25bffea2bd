"""The report on many tasks, as one HTML page. Every list in it is capped, so its size does not grow with them."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taskspan._reading.analysis.cost.summary import CostLedger
from taskspan._reading.analysis.ranking import Ranked, worst
from taskspan._reading.analysis.statistics import Figures, Statistics, measure
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.lookup import is_url, with_content
from taskspan._reading.stores.store import Store
from taskspan._reading.times import iso, zone_name
from taskspan._reading.tree.nodes import steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import measures, tables, units, wording
from taskspan._views.comparison import Comparison, compare_groups
from taskspan._views.html.charts import Chart, TimeSeries
from taskspan._views.html.costs import cost_view
from taskspan._views.html.page import TaskView, Tile, cost_tile, task_view
from taskspan._views.html.rendering import write_html
from taskspan._views.tables import Column, Table, table_of

_MAX_GROUPS = 40
_MAX_ROWS = 10
# So many columns of figures fit beside the rows' names on a sheet of A4.
_MAX_COLUMNS = 4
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


class _ShowCommand(NamedTuple):
    """The options that make `taskspan show` read from the report's source, and what the reader must add to them."""

    options: str
    advice: str = ""


def write_report(
    path: Path,
    tasks: Sequence[TaskTree],
    by: str | None,
    *,
    ledger: CostLedger,
    source: Store,
    where: str | None,
    report: Diagnostics,
    selection: str = "",
) -> Statistics:
    """Write the page, and return the figures on it.

    `tasks` are those that a search of `source` gave, oldest first. `where` is the `--from` that named the source.
    `selection` is the search's filter, in words, and `ledger` has the tasks' costs by cause.
    """
    statistics = measure(tasks, by, is_partial=bool(report.warnings))
    figures = statistics.overall
    contents: dict[str, object] = {"period": ""}
    if figures.tasks:
        series = TimeSeries(tasks)
        charts = series.charts()
        contents = {
            "period": f"{wording.period(figures)} {zone_name()}",
            "zone": zone_name(),
            "tiles": _tiles(figures),
            "series": series,
            "starts": series.starts(),
            "ticks": series.ticks(),
            "charts": charts,
            "chart_table": _charts_table(series.starts(), charts),
            "comparison": _comparison(statistics, by) if by else None,
            "costs": cost_view(ledger.summarize(tasks, statistics)),
            "tables": [table for table in _side_tables(statistics) if table.rows],
            "worst": _worst_entries(tasks, source),
            "show": _show_command(where, source),
        }
    contents |= {
        "selection": selection,
        "cautions": list(wording.statistics_cautions(statistics)),
        "warnings": report.warnings,
        "max_characters": _MAX_CHARACTERS,
    }
    write_html(path, "report.html", scripts=["report.js"], **contents)
    return statistics


def _tiles(figures: Figures) -> list[Tile]:
    cost = measures.cost_per_task(figures)
    cost_p95 = "" if cost.p95.value is None else f"p95 {cost.p95.text}"
    turns = measures.turns_per_task(figures)
    duration = measures.duration(figures)
    has_bad_task = bool(figures.failed_tasks or figures.unfinished_tasks)
    return [
        Tile("Tasks", f"{figures.tasks:,}", measures.outcomes(figures) or "none failed", is_bad=has_bad_task),
        cost_tile("Total cost", tables.total_cost(figures)),
        Tile("Cost per task", cost.mean.text, cost.mean.remark or cost_p95),
        Tile("Turns per task", turns.mean.text, f"p95 {turns.p95.text}"),
        Tile("Tool error rate", units.percent(figures.tool_error_rate), wording.tool_errors(figures)),
        Tile("Median time", duration.p50.text, f"p95 {duration.p95.text}"),
    ]


def _charts_table(starts: list[str], charts: list[Chart]) -> Table:
    """Put the charts' values in a table, with a row for each period."""

    def column(chart: Chart) -> Column[int]:
        return Column(chart.title.lower(), lambda period: chart.bars[period].cell)

    start: Column[int] = Column("from", lambda period: tables.text_cell(starts[period]), is_text=True)
    return table_of(range(len(starts)), [start, *map(column, charts)], "The charts as a table")


def _comparison(statistics: Statistics, by: str) -> Comparison:
    """Compare the groups. A table with more than `_MAX_COLUMNS` columns of figures goes on in another."""
    comparison = compare_groups(statistics, by, _MAX_GROUPS)
    parts = []
    for table in comparison.tables:
        indexes = range(1, len(table.headings))
        for start in range(0, len(indexes), _MAX_COLUMNS):
            parts.append(table.with_columns(indexes[start : start + _MAX_COLUMNS]))
    return comparison._replace(tables=parts)


def _side_tables(statistics: Statistics) -> list[Table]:
    """Make the tables of tools, symptoms and scores."""
    figures = statistics.overall
    tools = sorted(statistics.tools, key=lambda tool: (-tool.errors, -tool.calls))
    score_names = tables.shown_scores(figures)
    scores_left_out = tables.left_out(len(figures.scores) - len(score_names), "score")
    return [
        _capped(table_of(tools, [tables.tool_name("tool"), *tables.TOOL_FIGURES], "Tools")),
        _capped(tables.symptoms_table(figures)),
        table_of(score_names, tables.score_columns(figures.scores, "result"), "Scores", scores_left_out),
    ]


def _capped(table: Table) -> Table:
    """Cut a table to its first `_MAX_ROWS` rows, with a remark on how many are left out."""
    remark = tables.left_out(len(table.rows) - _MAX_ROWS, table.headings[0])
    return table._replace(rows=table.rows[:_MAX_ROWS], remark=remark)


def _show_command(where: str | None, source: Store) -> _ShowCommand:
    if not where:
        return _ShowCommand("")
    if where == "-":
        return _ShowCommand("--from -", "Give it the input that this report was made from.")
    if is_url(where):
        # The store's name is the address without its login, which must not be written to the page.
        return _ShowCommand(shlex.join(["--from", source.name]), "Add any login or --header that the back end needs.")
    return _ShowCommand(shlex.join(["--from", os.path.abspath(os.path.expanduser(where))]))


def _worst_entries(tasks: Sequence[TaskTree], source: Store) -> list[_Entry]:
    """Rank the tasks, and get the worst of them from `source` with their content."""
    ranking = worst(tasks, _WORST)
    full_tasks = with_content(source, [ranked.task for ranked in ranking])
    return list(map(_entry, ranking, full_tasks))


def _entry(ranked: Ranked, full_task: TaskTree | ReadError) -> _Entry:
    """Describe one of the worst tasks. `full_task` is that task with its content, or the error from reading it."""
    task = ranked.task
    view = None
    problem = ""
    if isinstance(full_task, ReadError):
        # Retention may have just deleted the trace, which is no reason to lose the report.
        problem = str(full_task)
    else:
        view = task_view(full_task, steps_of(full_task), _MAX_STEPS)
    start_without_year = units.minute(iso(task.start))[5:]
    when = units.joined(start_without_year, task.agent, task.user_id)
    turns = units.counted(task.totals().turns, "turn")
    return _Entry(task, ranked.reasons, when, turns, str(wording.task_cost(task)), view, problem)
