"""The tables of the report."""

from collections.abc import Sequence
from typing import NamedTuple

from taskspan._reading.stats import IN_ORDER_OF_TIME
from taskspan._views import units
from taskspan._views.charts import Chart, Figures, cost_per_task, turns_per_task
from taskspan._views.figures import score_basis, score_beside_count, score_summary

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
