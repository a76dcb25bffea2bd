"""The tables of the report.

The report on many tasks, as one HTML page. Every list in it is capped, so its size does not grow with them.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from taskspan._reading.analysis.ranking import Ranked, worst
from taskspan._reading.analysis.statistics import IN_ORDER_OF_TIME, measure
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.lookup import with_content
from taskspan._reading.stores.store import Store
from taskspan._reading.times import iso
from taskspan._reading.tree.nodes import steps_of
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units
from taskspan._views.html.charts import Chart, Figures, TimeSeries, cost_per_task, turns_per_task
from taskspan._views.html.page import TaskView, Tile, task_cost, task_view
from taskspan._views.html.rendering import write_html
from taskspan._views.terminal.figures import cautions, score_basis, score_beside_count, score_summary

_MAX_GROUPS = 40
_MAX_ROWS = 10
_MAX_SCORE_COLUMNS = 4


class Cell(NamedTuple):
    text: str
    remark: str = ""
    share: float | None = None
    """The length of a bar beside the text, from 0 to 1."""


class Table(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: list[list[Cell]]
    remark: str = ""


def of_charts(starts: list[str], charts: list[Chart]) -> Table:
    rows = [
        [Cell(start), *(Cell(bar.text, bar.remark) for bar in bars)]
        for start, *bars in zip(starts, *(chart.bars for chart in charts), strict=True)
    ]
    return Table("The charts as a table", ["from", *(chart.title.lower() for chart in charts)], rows)


def of_groups(figures: Figures) -> Table:
    by, groups = figures["by"], figures["groups"]
    shown = groups[-_MAX_GROUPS:] if by in IN_ORDER_OF_TIME else groups[:_MAX_GROUPS]
    dearest = max((group["cost_usd"]["mean"] or 0 for group in shown), default=0) or 1
    score_names = _commonest_scores(figures)[:_MAX_SCORE_COLUMNS]
    rows = []
    for group in shown:
        cost, tasks = cost_per_task(group), group["tasks"]
        row = [
            Cell("(none)" if group["key"] is None else group["key"], _prompt_remark(group) if by == "prompt" else ""),
            Cell(f"{tasks:,}"),
            Cell(total_cost(group)),
            Cell(cost.text, cost.remark, (cost.value or 0) / dearest),
            Cell(turns_per_task(group).text),
            Cell(units.percent(group["tool_error_rate"])),
            Cell(units.percent(group["failed_tasks"] / tasks), f"({group['failed_tasks']:,})"),
            Cell(units.percent(group["tasks_with_symptoms"] / tasks), f"({group['tasks_with_symptoms']:,})"),
        ]
        for score in map(group["scores"].get, score_names):
            row.append(Cell(score_summary(score), score_basis(score)) if score else Cell("-"))
        rows.append(row)
    name = by.removeprefix("label:")
    headings = [name, "tasks", "cost", "cost per task", "turns", "tool errors", "failed", "symptoms", *score_names]
    return Table(f"By {name}", headings, rows, _left_out(len(groups) - len(shown), "group"))


def others(figures: Figures) -> list[Table]:
    tasks = figures["tasks"]
    tools = [
        [
            Cell(tool["name"]),
            Cell(f"{tool['calls']:,}"),
            Cell(units.percent(tool["errors"] / tool["calls"]), f"({tool['errors']:,})"),
            Cell(units.duration(tool["duration_s"]["p50"])),
            Cell(units.duration(tool["duration_s"]["p95"])),
        ]
        for tool in sorted(figures["tools"], key=lambda tool: (-tool["errors"], -tool["calls"]))
    ]
    most = max(figures["symptoms"].values(), default=1)
    symptoms = [
        [Cell(name), Cell(f"{count:,}"), Cell(units.percent(count / tasks), share=count / most)]
        for name, count in figures["symptoms"].items()
    ]
    scores = [
        [Cell(name), Cell(f"{figures['scores'][name]['count']:,}"), Cell(score_beside_count(figures["scores"][name]))]
        for name in _commonest_scores(figures)
    ]
    return [
        Table(title, headings, rows[:_MAX_ROWS], _left_out(len(rows) - _MAX_ROWS, headings[0]))
        for title, headings, rows in (
            ("Tools", ("tool", "calls", "errors", "p50", "p95"), tools),
            ("Symptoms", ("symptom", "tasks", "share"), symptoms),
            ("Scores", ("score", "count", "result"), scores),
        )
    ]


def total_cost(figures: Figures) -> str:
    if (usd := figures["totals"]["cost_usd"]) is None:
        return "unknown"
    return units.dollars(usd) + ("+" if figures["cost_is_lower_bound"] or figures["incomplete_tasks"] else "")


def _commonest_scores(figures: Figures) -> list[str]:
    return sorted(figures["scores"], key=lambda name: -figures["scores"][name]["count"])


def _prompt_remark(group: Figures) -> str:
    return ", ".join(filter(None, (*group["agents"][:_MAX_ROWS], group["version"])))


def _left_out(count: int, noun: str) -> str:
    return f"And {units.counted(count, f'more {noun}')}: stats --json has them all." if count > 0 else ""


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
            "chart_table": of_charts(series.starts(), charts),
            "groups": of_groups(figures) if by else None,
            "tables": [table for table in others(figures) if table.rows],
            "worst": list(map(_entry, ranked, with_content(source, [each.task for each in ranked]))),
        }
    # Failures have a tile of their own.
    lines = [*cautions(figures | {"failed_tasks": 0}), *(f"Data is missing: {each}" for each in report.warnings)]
    write_html(path, "report.html", selection=selection, cautions=lines, max_characters=_MAX_CHARACTERS, **contents)
    return figures


def _tiles(figures: Figures) -> list[Tile]:
    totals, failed = figures["totals"], figures["failed_tasks"]
    cost = cost_per_task(figures)
    total = total_cost(figures)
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
