"""The report on many tasks, as one HTML page. Every list in it is capped, so its size does not grow with them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from taskspan._reading.analysis.ranking import Ranked, worst
from taskspan._reading.analysis.statistics import Figures, Group, Statistics, ToolFigures, measure
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.lookup import with_content
from taskspan._reading.stores.store import Store
from taskspan._reading.times import iso, zone_name
from taskspan._reading.tree.nodes import steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import tables, units, wording
from taskspan._views.html.charts import Chart, TimeSeries, cost_per_task, turns_per_task
from taskspan._views.html.page import TaskView, Tile, cost_tile, task_cost, task_view
from taskspan._views.html.rendering import write_html
from taskspan._views.tables import Cell, Column, Table, table_of
from taskspan._views.units import Cost

_MAX_GROUPS = 40
_MAX_ROWS = 10
_MAX_SCORE_COLUMNS = 4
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
    path: Path, tasks: Sequence[TaskTree], by: str | None, *, source: Store, report: Diagnostics, selection: str = ""
) -> Statistics:
    """Write the page, and return the figures on it.

    `tasks` are those that a search of `source` gave, oldest first. `selection` is the search's filter, in words.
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
            "groups": _groups_table(statistics, by) if by else None,
            "tables": [_capped(table) for table in _side_tables(statistics) if table.rows],
            "worst": _worst_entries(tasks, source),
        }
    cautions = list(wording.statistics_cautions(statistics))
    cautions += [f"Data is missing: {warning}" for warning in report.warnings]
    contents |= {"selection": selection, "cautions": cautions, "max_characters": _MAX_CHARACTERS}
    write_html(path, "report.html", scripts=("page.js", "report.js"), **contents)
    return statistics


def _tiles(figures: Figures) -> list[Tile]:
    failed = figures.failed_tasks
    is_lower_bound = bool(figures.incomplete_tasks)
    cost = cost_per_task(figures)
    cost_p95 = "" if cost.value is None else f"p95 {Cost(figures.cost_usd.p95, is_lower_bound)}"
    turns_p95 = units.at_least(f"p95 {figures.turns.p95:.1f}", is_lower_bound)
    return [
        Tile("Tasks", f"{figures.tasks:,}", f"{failed:,} failed" if failed else "none failed", is_bad=bool(failed)),
        cost_tile("Total cost", _total_cost(figures)),
        Tile("Cost per task", cost.text, cost.remark or cost_p95),
        Tile("Turns per task", turns_per_task(figures).text, turns_p95),
        Tile(
            "Tool error rate",
            units.percent(figures.tool_error_rate),
            wording.tool_errors(figures),
        ),
        Tile("Median time", units.duration(figures.duration_s.p50), f"p95 {units.duration(figures.duration_s.p95)}"),
    ]


def _total_cost(figures: Figures) -> Cost:
    """The report calls every cost that it lacks "unknown", as its charts do."""
    return replace(tables.total_cost(figures), has_unpriced_call=False)


def _charts_table(starts: list[str], charts: list[Chart]) -> Table:
    """Put the charts' values in a table, with a row for each period."""

    def column(chart: Chart) -> Column[int]:
        return Column(chart.title.lower(), lambda period: chart.bars[period].as_cell())

    start: Column[int] = Column("from", lambda period: tables.text_cell(starts[period]), is_text=True)
    return table_of(range(len(starts)), [start, *map(column, charts)], "The charts as a table")


def _groups_table(statistics: Statistics, by: str) -> Table:
    def key(group: Group) -> Cell:
        text = tables.NO_KEY if group.key is None else group.key
        return Cell(text, group.key, _prompt_remark(group) if by == "prompt" else "")

    name = tables.grouping_name(by)
    groups = tables.shown_groups(statistics, _MAX_GROUPS)
    score_names = _commonest_scores(statistics.overall)[:_MAX_SCORE_COLUMNS]
    columns: list[Column[Group]] = [
        Column(name, key, is_text=True),
        tables.GROUP_TASKS,
        Column("cost", lambda group: tables.cost_cell(_total_cost(group.figures))),
        tables.group_cost_per_task("cost per task", lambda figures: cost_per_task(figures).as_cell(), groups),
        Column("turns", lambda group: turns_per_task(group.figures).as_cell()),
        Column("tool errors", lambda group: tables.percent_cell(group.figures.tool_error_rate)),
        Column("failed", lambda group: tables.rate_cell(group.figures.failed_tasks, group.figures.tasks)),
        Column("symptoms", lambda group: tables.rate_cell(group.figures.tasks_with_symptoms, group.figures.tasks)),
        *map(tables.group_score, score_names),
    ]
    return table_of(groups, columns, f"By {name}", _left_out(len(statistics.groups) - len(groups), "group"))


def _side_tables(statistics: Statistics) -> list[Table]:
    """Make the tables of tools, symptoms and scores. The rows are in order of importance, as they may be cut."""
    figures = statistics.overall
    tools = sorted(statistics.tools, key=lambda tool: (-tool.errors, -tool.calls))
    tool_columns: list[Column[ToolFigures]] = [
        tables.tool_name("tool"),
        tables.TOOL_CALLS,
        Column("errors", lambda tool: tables.rate_cell(tool.errors, tool.calls)),
        *tables.TOOL_DURATIONS,
    ]
    return [
        table_of(tools, tool_columns, "Tools"),
        tables.symptoms_table(figures),
        table_of(_commonest_scores(figures), tables.score_columns(figures.scores, "result"), "Scores"),
    ]


def _capped(table: Table) -> Table:
    """Cut a table to `_MAX_ROWS` rows, with a remark on how many are left out."""
    remark = _left_out(len(table.rows) - _MAX_ROWS, table.headings[0])
    return table._replace(rows=table.rows[:_MAX_ROWS], remark=remark)


def _commonest_scores(figures: Figures) -> list[str]:
    return sorted(figures.scores, key=lambda name: -figures.scores[name].count)


def _prompt_remark(group: Group) -> str:
    return units.joined(*group.agents[:_MAX_ROWS], group.version)


def _left_out(count: int, noun: str) -> str:
    if count <= 0:
        return ""
    more = units.counted(count, f"more {noun}")
    return f"And {more}: stats --json has them all."


def _worst_entries(tasks: Sequence[TaskTree], source: Store) -> list[_Entry]:
    """Rank the tasks, and get the worst of them from `source` with their content."""
    ranking = worst(tasks, _WORST)
    full_tasks = with_content(source, [ranked.task for ranked in ranking])
    return list(map(_entry, ranking, full_tasks))


def _entry(ranked: Ranked, full_task: TaskTree | ReadError) -> _Entry:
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
    return _Entry(task, ranked.reasons, when, turns, str(task_cost(task)), view, problem)
