"""The figures of `stats` in the terminal."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from taskspan._reading.analysis.statistics import Figures, Group, ScoreFigures, Spread, Statistics, ToolFigures
from taskspan._reading.times import zone_name
from taskspan._views import tables, units, wording
from taskspan._views.tables import Cell, Column, Table, table_of
from taskspan._views.terminal.console import Piece, Terminal, chart_bar

_TOP_TOOLS = 5
_MAX_GROUPS = 60
_SCORES_PER_TABLE = 3
_BAR_WIDTH = 10


def print_figures(out: Terminal, statistics: Statistics, *, is_partial: bool) -> None:
    """Print all of `taskspan stats`. `is_partial` says that some of the data could not be read."""
    overall = statistics.overall
    _print_overall(out, overall)
    print_cautions(out, statistics)
    if is_partial:
        out.say(("These figures cover only part of the data: see the warnings.", "yellow"))
    _print_scores(out, overall.scores)
    if overall.symptoms:
        _print_table(out, tables.symptoms_table(overall), styles={0: "yellow"}, bar_style="yellow")
    _print_tools(out, statistics.tools)
    if statistics.by:
        _print_groups(out, statistics, statistics.by)


def print_cautions(out: Terminal, statistics: Statistics) -> None:
    """Print how many tasks failed, and what the figures leave out."""
    failed = statistics.overall.failed_tasks
    if failed:
        out.say((f"{units.counted(failed, 'task')} failed.", "yellow"))
    for caution in wording.statistics_cautions(statistics):
        out.say((caution, "yellow"))


def _print_table(
    out: Terminal,
    table: Table,
    styles: dict[int, str],
    *,
    bar_style: str = "",
    remarks: Sequence[Sequence[Piece]] | None = None,
) -> None:
    """Print a table, with `styles` by column index. A column's bars get a column of their own after it."""
    headings = []
    rows: list[list[Piece]] = [[] for _ in table.rows]
    for index, heading in enumerate(table.headings):
        cells = [row[index] for row in table.rows]
        headings.append(f" {heading}" if table.is_text[index] else f">{heading}")
        for row, cell in zip(rows, cells, strict=True):
            text = f"{cell.text} {cell.remark}" if cell.remark else cell.text
            row.append((text, styles.get(index, "")))
        if any(cell.share is not None for cell in cells):
            headings.append("=")
            for row, cell in zip(rows, cells, strict=True):
                row.append((chart_bar(cell.share or 0, _BAR_WIDTH), bar_style))
    out.row()
    out.table(headings, rows, remarks)


def _print_overall(out: Terminal, figures: Figures) -> None:
    totals = figures.totals
    out.say((units.counted(figures.tasks, "task"), "bold"), f", {wording.period(figures)} {zone_name()}")
    out.row()
    cost = tables.total_cost(figures)
    in_all = str(cost) if cost.has_no_model_call else f"{cost} in all"

    def spread(name: str, values: Spread, unit: Callable[[Any], str], remark: str = "") -> list[Piece]:
        return [(name, "bold"), unit(values.mean), unit(values.p50), unit(values.p95), (remark, "dim")]

    def rate(name: str, share: float | None, remark: str) -> list[Piece]:
        return [(name, "bold"), units.percent(share), "", "", (remark, "dim")]

    out.table(
        ("=", ">mean", ">p50", ">p95", ""),
        [
            spread("cost per task", figures.cost_usd, units.dollars, in_all),
            spread("turns per task", figures.turns, lambda turns: f"{turns:.1f}"),
            rate("tool error rate", figures.tool_error_rate, wording.tool_errors(figures)),
            spread("duration", figures.duration_s, units.duration),
            rate("cache hit rate", figures.cache_hit_rate, f"of {totals.input_tokens:,} input tokens"),
        ],
    )


def _print_scores(out: Terminal, scores: dict[str, ScoreFigures]) -> None:
    def values(name: str) -> Cell:
        counts = Counter(scores[name].values).most_common()
        return tables.text_cell(", ".join(f"{count:,} {value}" for value, count in counts))

    if scores:
        columns = [*tables.score_columns(scores, "mean"), Column("", values, is_text=True)]
        _print_table(out, table_of(scores, columns), styles={0: "cyan", 3: "dim"})


def _print_tools(out: Terminal, tools: list[ToolFigures]) -> None:
    """Print the tools with the most errors, and then those with the highest 95th percentile of time."""
    failing = sorted((tool for tool in tools if tool.errors), key=lambda tool: -tool.errors)
    slow = sorted(tools, key=lambda tool: -(tool.duration_s.p95 or 0))
    figures: list[Column[ToolFigures]] = [
        tables.TOOL_CALLS,
        Column("errors", lambda tool: tables.count_cell(tool.errors)),
        Column("rate", lambda tool: tables.percent_cell(tool.errors / tool.calls)),
        *tables.TOOL_DURATIONS,
    ]
    for heading, ranked_tools in (("tools that fail", failing), ("slowest tools", slow)):
        if ranked_tools:
            table = table_of(ranked_tools[:_TOP_TOOLS], [tables.tool_name(heading), *figures])
            _print_table(out, table, styles={0: "green"})


def _print_groups(out: Terminal, statistics: Statistics, by: str) -> None:
    """Print a row for each group. The columns are spread over several tables, so that each fits."""
    groups = tables.shown_groups(statistics, _MAX_GROUPS)
    prompt_remarks: list[list[Piece]] | None = None
    if by == "prompt":
        prompt_remarks = [[(_prompt_remark(group), "yellow")] for group in groups]
    key: Column[Group] = Column(
        tables.grouping_name(by), lambda group: Cell(group.key or tables.NO_KEY, group.key), is_text=True
    )

    def show(columns: list[Column[Group]], remarks: list[list[Piece]] | None = None) -> None:
        _print_table(out, table_of(groups, [key, *columns]), {0: "bold"}, bar_style="cyan", remarks=remarks)

    show(
        [
            tables.GROUP_TASKS,
            Column("cost", lambda group: tables.cost_cell(tables.total_cost(group.figures))),
            tables.group_cost_per_task("cost/task", _cost_per_task, groups),
            Column("turns", lambda group: Cell(f"{group.figures.turns.mean:.1f}", group.figures.turns.mean)),
            Column("task p50", lambda group: tables.duration_cell(group.figures.duration_s.p50)),
        ],
        prompt_remarks,
    )
    show(
        [
            Column("failed", lambda group: _share_of_tasks(group, group.figures.failed_tasks)),
            Column("with symptoms", lambda group: _share_of_tasks(group, group.figures.tasks_with_symptoms)),
            Column("tool errors", _tool_errors),
        ]
    )
    names = sorted({name for group in groups for name in group.figures.scores})
    for start in range(0, len(names), _SCORES_PER_TABLE):
        show([tables.group_score(name) for name in names[start : start + _SCORES_PER_TABLE]])
    left_out = len(statistics.groups) - len(groups)
    if left_out:
        out.say((f"{left_out:,} more groups are left out here; --json has them all.", "dim"))


def _cost_per_task(figures: Figures) -> Cell:
    """Show the mean cost. If it leaves out tasks of inexact cost, say how many tasks it covers."""
    exact = figures.tasks - figures.inexact_cost_tasks
    remark = f"of {exact:,}" if 0 < exact < figures.tasks else ""
    return Cell(units.dollars(figures.cost_usd.mean), figures.cost_usd.mean, remark)


def _share_of_tasks(group: Group, count: int) -> Cell:
    return tables.rate_cell(count, group.figures.tasks, "{:.1%}".format)


def _tool_errors(group: Group) -> Cell:
    calls = group.figures.totals.tool_calls
    return tables.percent_cell(group.figures.tool_error_rate)._replace(remark=f"of {calls:,}" if calls else "")


def _prompt_remark(group: Group) -> str:
    """Say which agents used a prompt, under which version, and when."""
    phrases = list(group.agents)
    if group.version:
        phrases.append(f"version {group.version}")
    phrases.append(wording.period(group.figures))
    return ", ".join(phrases)
