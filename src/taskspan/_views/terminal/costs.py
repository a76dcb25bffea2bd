"""Cost by cause in the terminal."""

from collections.abc import Iterable

from taskspan._reading.analysis.cost.summary import Breakdown, CostSummary
from taskspan._views import costs, measures, tables, units
from taskspan._views.terminal.console import Piece, Terminal, chart_bar

_MAX_CAUSES = 20
_MAX_CAUSES_OF_GROUP = 8
_MAX_GROUPS = 12
_BAR_WIDTH = 10
_NARROWEST_WITH_BARS = 70


def print_costs(out: Terminal, summary: CostSummary, title: str, cautions: Iterable[str]) -> None:
    """Print all of `taskspan cost`: what changed, the causes, and what would save money."""
    by = summary.statistics.by
    if by and summary.change:
        out.say((costs.change_sentence(summary.change, by), "bold"))
        out.row()
    out.say((title, "bold"), f": {_amounts(summary.overall)}")
    for caution in cautions:
        out.say((caution, "yellow"))
    if by:
        _print_groups(out, summary, by)
    elif summary.overall.causes:
        out.row()
        _print_causes(out, summary.overall, _MAX_CAUSES)
    if summary.overall.causes:
        out.row()
        out.say((costs.estimate_note(summary.overall), "dim"))
    if summary.savings:
        out.row()
        out.say(("What would have cost less", "bold"))
        for saving in summary.savings:
            out.say(costs.saving_sentence(saving), indent="  ")


def _amounts(breakdown: Breakdown) -> str:
    """Word the total cost and, if there are several tasks and their mean is known, the cost of each."""
    figures = breakdown.figures
    total = str(tables.total_cost(figures))
    if figures.tasks == 1 or figures.cost_usd.mean is None:
        return total
    return f"{total}, {measures.cost_per_task(figures).mean.text} a task"


def _print_groups(out: Terminal, summary: CostSummary, by: str) -> None:
    shown = {id(group) for group in tables.shown_groups(summary.statistics, _MAX_GROUPS)}
    for group, breakdown in summary.groups:
        if id(group) in shown:
            out.row()
            tasks = units.counted(group.figures.tasks, "task")
            out.say((costs.group_name(group, by), "bold"), f", {tasks}: {_amounts(breakdown)}")
            _print_causes(out, breakdown, _MAX_CAUSES_OF_GROUP)
    left_out = len(summary.groups) - len(shown)
    if left_out:
        out.say((f"{left_out:,} more groups are left out here; --json and --csv have them all.", "dim"))


def _print_causes(out: Terminal, breakdown: Breakdown, most: int) -> None:
    rows = costs.cause_rows(breakdown, most)
    if not rows:
        return
    columns: dict[str, list[Piece]] = {
        "cause": [row.name for row in rows],
        ">cost": [row.cost for row in rows],
        ">share": [row.share for row in rows],
    }
    if out.width >= _NARROWEST_WITH_BARS:
        columns["="] = [(chart_bar(row.bar, _BAR_WIDTH), "cyan") for row in rows]
    if breakdown.figures.tasks > 1:
        columns[">a task"] = [row.per_task for row in rows]
    if any(row.usual_result for row in rows):
        columns[">usual result"] = [(row.usual_result, "dim") for row in rows]
    out.table(list(columns), zip(*columns.values(), strict=True))
    for note in costs.long_result_notes(breakdown):
        out.say(note)
