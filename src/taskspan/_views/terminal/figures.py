"""The figures of `stats` in the terminal."""

from collections import Counter
from collections.abc import Iterator

from rich.cells import cell_len

from taskspan._reading.analysis.statistics import Figures, ScoreFigures, Statistics, ToolFigures
from taskspan._reading.times import zone_name
from taskspan._views import measures, tables, units, wording
from taskspan._views.comparison import Comparison, compare_groups
from taskspan._views.measures import SpreadCells
from taskspan._views.tables import Cell, Column, Table, table_of
from taskspan._views.terminal.console import Piece, Terminal, chart_bar

_TOP_TOOLS = 5
_MAX_GROUPS = 60
_BAR_WIDTH = 10
_COLUMN_GAP = 2
# A longer text is shortened before its table is split.
_LONG_TEXT = 32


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
        _print_comparison(out, compare_groups(statistics, statistics.by, _MAX_GROUPS))


def print_cautions(out: Terminal, statistics: Statistics) -> None:
    """Print how many tasks failed, and what the figures leave out."""
    failed = statistics.overall.failed_tasks
    if failed:
        out.say((f"{units.counted(failed, 'task')} failed.", "yellow"))
    for caution in wording.statistics_cautions(statistics):
        out.say((caution, "yellow"))


def _print_table(out: Terminal, table: Table, styles: dict[int, str], *, bar_style: str = "") -> None:
    """Print a table, with `styles` by column index.

    A column's bars get a column of their own after it, and a row's intervals get a line of their own under it.
    """
    headings = []
    rows: list[list[Piece]] = [[] for _ in table.rows]
    intervals: list[list[Piece]] = [[] for _ in table.rows]
    for index, heading in enumerate(table.headings):
        cells = [row[index] for row in table.rows]
        has_bars = any(cell.share is not None for cell in cells)
        headings.append(f" {heading}" if table.is_text[index] else f">{heading}")
        if has_bars:
            headings.append("=")
        for row, under_row, cell in zip(rows, intervals, cells, strict=True):
            row.append((cell.text_with_remark, styles.get(index, "")))
            under_row.append((cell.interval, "dim"))
            if has_bars:
                row.append((chart_bar(cell.share or 0, _BAR_WIDTH), bar_style))
                under_row.append("")
    lines = []
    for cells, row, under_row in zip(table.rows, rows, intervals, strict=True):
        lines.append(row)
        if any(cell.interval for cell in cells):
            lines.append(under_row)
    out.row()
    out.table(headings, lines)


def _print_overall(out: Terminal, figures: Figures) -> None:
    totals = figures.totals
    out.say((units.counted(figures.tasks, "task"), "bold"), f", {wording.period(figures)} {zone_name()}")
    out.row()
    cost = tables.total_cost(figures)
    in_all = str(cost) if cost.has_no_model_call else f"{cost} in all"

    def spread(name: str, cells: SpreadCells, remark: str = "") -> list[Piece]:
        return [(name, "bold"), cells.mean.text, cells.p50.text, cells.p95.text, (remark, "dim")]

    def rate(name: str, share: float | None, remark: str) -> list[Piece]:
        return [(name, "bold"), units.percent(share), "", "", (remark, "dim")]

    out.table(
        ("=", ">mean", ">p50", ">p95", ""),
        [
            spread("cost per task", measures.cost_per_task(figures), in_all),
            spread("turns per task", measures.turns_per_task(figures)),
            rate("tool error rate", figures.tool_error_rate, wording.tool_errors(figures)),
            spread("duration", measures.duration(figures)),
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
    for heading, ranked_tools in (("tools that fail", failing), ("slowest tools", slow)):
        if ranked_tools:
            table = table_of(ranked_tools[:_TOP_TOOLS], [tables.tool_name(heading), *tables.TOOL_FIGURES])
            _print_table(out, table, styles={0: "green"})


def _print_comparison(out: Terminal, comparison: Comparison) -> None:
    for table in comparison.tables:
        for part in _split_to_fit(table, out.width):
            _print_table(out, part, {0: "bold"}, bar_style="cyan")
    out.row()
    for note in comparison.notes:
        out.say((note, "dim"))


def _split_to_fit(table: Table, width: int) -> Iterator[Table]:
    """Spread the columns over as many tables as it takes to fit `width`. Each table repeats the rows' names."""
    room = width - _column_width(table, 0)
    indexes: list[int] = []
    used = 0
    for index in range(1, len(table.headings)):
        needed = _COLUMN_GAP + _column_width(table, index)
        if indexes and used + needed > room:
            yield table.with_columns(indexes)
            indexes = []
            used = 0
        indexes.append(index)
        used += needed
    yield table.with_columns(indexes)


def _column_width(table: Table, index: int) -> int:
    """Count the terminal cells that a column needs, with its bars. A long text counts only up to `_LONG_TEXT`."""
    cells = [row[index] for row in table.rows]
    texts = [table.headings[index]]
    for cell in cells:
        texts += [cell.text_with_remark, cell.interval]
    width = max(cell_len(units.escaped(text)) for text in texts)
    if table.is_text[index]:
        return min(width, _LONG_TEXT)
    if any(cell.share is not None for cell in cells):
        return width + _COLUMN_GAP + _BAR_WIDTH
    return width
