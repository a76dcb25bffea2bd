"""The cost by cause as `templates/costs.html` draws it, in the report and in a task's page."""

from typing import NamedTuple

from taskspan._reading.analysis.cost.summary import CostSummary
from taskspan._views import costs

_MAX_CAUSES = 8


class CostView(NamedTuple):
    change: str
    """What one of two groups spends more on. It is empty for any other number of groups."""

    rows: list[costs.CauseRow]
    has_many_tasks: bool
    estimate_note: str
    savings: list[str]


def cost_view(summary: CostSummary) -> CostView:
    by = summary.statistics.by
    return CostView(
        change=costs.change_sentence(summary.change, by) if by and summary.change else "",
        rows=costs.cause_rows(summary.overall, _MAX_CAUSES),
        has_many_tasks=summary.overall.figures.tasks > 1,
        estimate_note=costs.estimate_note(summary.overall),
        savings=[costs.saving_sentence(saving) for saving in summary.savings[:_MAX_CAUSES]],
    )
