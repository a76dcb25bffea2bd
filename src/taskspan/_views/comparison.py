"""The tables that compare the groups of `stats --by`. The terminal and the report both draw exactly these."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from taskspan._reading.analysis.statistics import Figures, Group, Statistics
from taskspan._reading.times import zone_name
from taskspan._views import measures, tables, units
from taskspan._views.tables import Cell, Column, Table, table_of

_MAX_AGENTS = 10
_INTERVALS = (
    "Under each rate is its 95% interval. That of tool errors takes each call as independent, "
    "so it is too narrow where errors come in runs."
)


class Comparison(NamedTuple):
    """Tables with a row for each group, whose name is in the first column, and the sentences that follow them."""

    title: str
    tables: list[Table]
    notes: list[str]


def compare_groups(statistics: Statistics, by: str, max_groups: int) -> Comparison:
    """Compare at most `max_groups` groups by cost, time, rates and scores."""
    name = tables.grouping_name(by)
    groups = tables.shown_groups(statistics, max_groups)
    score_names = tables.shown_scores(statistics.overall)
    columns_by_title = {
        "Cost and turns": _cost_columns(groups),
        "Time": _time_columns(),
        "Rates": _rate_columns(statistics.overall),
        "Scores": [_score_column(score_name) for score_name in score_names],
    }
    if by == "prompt":
        columns_by_title = {"Prompts": _prompt_columns(), **columns_by_title}
    key: Column[Group] = Column(name, _key_cell, is_text=True)
    filled = [table_of(groups, [key, *columns], title) for title, columns in columns_by_title.items() if columns]
    notes = [
        _INTERVALS,
        tables.left_out(len(statistics.groups) - len(groups), "group"),
        tables.left_out(len(statistics.overall.scores) - len(score_names), "score"),
    ]
    return Comparison(f"By {name}", filled, [note for note in notes if note])


def _key_cell(group: Group) -> Cell:
    return Cell(group.key or tables.NO_KEY, group.key)


def _column(heading: str, cell: Callable[[Figures], Cell]) -> Column[Group]:
    """Make a column of groups from a function that needs only a group's figures."""
    return Column(heading, lambda group: cell(group.figures))


def _prompt_columns() -> list[Column[Group]]:
    def agents(group: Group) -> Cell:
        names = group.agents[:_MAX_AGENTS]
        if len(group.agents) > _MAX_AGENTS:
            names.append(f"and {len(group.agents) - _MAX_AGENTS:,} more")
        return tables.text_cell(", ".join(names) or "-")

    return [
        Column("version", lambda group: Cell(group.version or "-", group.version), is_text=True),
        Column("agents", agents, is_text=True),
    ]


def _cost_columns(groups: Sequence[Group]) -> list[Column[Group]]:
    """Make the columns of tasks, cost and turns. The bars are scaled to the highest cost per task in `groups`."""
    highest_mean = max((group.figures.cost_usd.mean or 0 for group in groups), default=0) or 1

    def cost_with_bar(figures: Figures) -> Cell:
        mean = figures.cost_usd.mean or 0
        return measures.cost_per_task(figures).mean._replace(share=mean / highest_mean)

    return [
        tables.GROUP_TASKS,
        _column("cost", lambda figures: tables.cost_cell(tables.total_cost(figures))),
        _column("cost/task", cost_with_bar),
        _column("turns", lambda figures: measures.turns_per_task(figures).mean),
    ]


def _time_columns() -> list[Column[Group]]:
    def start(iso_time: str | None) -> Cell:
        return Cell(units.minute(iso_time or "-"), iso_time)

    return [
        _column("task p50", lambda figures: measures.duration(figures).p50),
        _column("task p95", lambda figures: measures.duration(figures).p95),
        _column(f"first task ({zone_name()})", lambda figures: start(figures.first_seen)),
        _column("last task", lambda figures: start(figures.last_seen)),
    ]


def _rate_columns(overall: Figures) -> list[Column[Group]]:
    def share_of_tasks(heading: str, count: Callable[[Figures], int]) -> Column[Group]:
        return _column(heading, lambda figures: tables.rate_cell(count(figures), figures.tasks))

    columns = [share_of_tasks("failed", lambda figures: figures.failed_tasks)]
    if overall.unfinished_tasks:
        # A group whose tasks are killed would otherwise look as if none of them failed.
        columns.append(share_of_tasks("unfinished", lambda figures: figures.unfinished_tasks))
    columns.append(share_of_tasks("with symptoms", lambda figures: figures.tasks_with_symptoms))
    columns.append(_column("tool errors", measures.tool_error_rate))
    return columns


def _score_column(name: str) -> Column[Group]:
    """Make the column of one score, which has a dash for a group without that score."""

    def cell(group: Group) -> Cell:
        score = group.figures.scores.get(name)
        return tables.score_cell(score) if score else Cell("-", None)

    return Column(name, cell, is_text=True)
