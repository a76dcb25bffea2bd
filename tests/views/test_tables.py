"""The values that the terminal, the page and the pytest plugin share."""

import pytest

from taskspan._evals.trials import TrialOutcome
from taskspan._reading.analysis.statistics import ScoreFigures
from taskspan._records.totals import Totals
from taskspan._views import tables
from taskspan._views.trials import TrialSummary
from taskspan._views.units import Cost

pytestmark = pytest.mark.any_version


@pytest.mark.parametrize(
    ("totals", "is_incomplete", "text", "value", "is_lower_bound"),
    [
        (Totals(cost_usd=0.123456), False, "$0.1235", 0.123456, False),
        (Totals(cost_usd=0.5), True, "$0.5000+", 0.5, True),
        (Totals(cost_usd=0.5, unpriced_calls=1), True, "$0.5000+", 0.5, True),
        (Totals(unpriced_calls=1), False, "unpriced", None, True),
        (Totals(partial_calls=1), True, "unknown", None, True),
    ],
)
def test_a_cost_says_how_far_it_is_known(totals, is_incomplete, text, value, is_lower_bound):
    cell = tables.cost_cell(Cost.of(totals, is_incomplete=is_incomplete))

    assert (cell.text, cell.value, cell.is_lower_bound) == (text, value, is_lower_bound)


def test_a_cell_keeps_the_value_that_its_text_rounds():
    scores = {
        "solved": ScoreFigures(count=1200, mean=2 / 3, mean_count=1200, values={"false": 400, "true": 800}),
        "tone": ScoreFigures(count=4, mean=None, mean_count=0, values={"curt": 1, "warm": 3}),
    }

    table = tables.table_of(scores, tables.score_columns(scores, "result"))

    assert [[cell.text for cell in row] for row in table.rows] == [
        ["solved", "1,200", "67% pass"],
        ["tone", "4", "75% warm"],
    ]
    assert [[cell.value for cell in row] for row in table.rows] == [["solved", 1200, 2 / 3], ["tone", 4, "warm"]]


def test_one_unpriced_trial_leaves_only_a_lower_bound():
    summary = TrialSummary(
        [
            TrialOutcome(passed=True, cost_usd=0.1, known_cost_usd=0.1),
            TrialOutcome(passed=True, cost_usd=0.1, known_cost_usd=0.1, tool_path=["find", "refund"]),
            TrialOutcome(cost_usd=None, known_cost_usd=0.1, cost_is_lower_bound=True, tool_path=["find", "refund"]),
        ]
    )

    assert (summary.cost_usd, summary.known_cost_usd, summary.cost_is_lower_bound) == (None, 0.3, True)
    assert [path.text() for path in summary.tool_paths] == [
        "2 runs, 1 passed: find → refund",
        "1 run, 1 passed: no tools",
    ]
