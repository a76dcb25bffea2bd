"""The table at the end of a pytest run, and the comparison with a baseline."""

from collections.abc import Sequence

from taskspan._evals.rates import fisher_p, sign_flip_p
from taskspan._pytest.case_result import Baseline, CaseResult
from taskspan._views.trials import interval_text, known_cost_text
from taskspan._views.units import counted

_SIGNIFICANT = 0.05
_FEWEST_CASES = 6
"""With fewer cases that changed, the permutation test cannot give a p under 0.05."""


def table(cases: dict[str, CaseResult]) -> list[str]:
    """Return a line for each case, and one for what all the trials cost."""
    rows = [("case", "passes", "95% interval", "mean cost", "mean turns")]
    for name, case in sorted(cases.items()):
        cost = known_cost_text(case.cost_usd / case.runs, case.cost_is_lower_bound)
        turns = f"{case.turns / case.runs:.1f}"
        if case.passed is None:
            rows.append((name, "no rate", "-", cost, turns))
        else:
            rows.append((name, f"{case.passed} of {case.runs}", interval_text(case.passed, case.runs), cost, turns))
    total_cost = sum(case.cost_usd for case in cases.values())
    is_lower_bound = any(case.cost_is_lower_bound for case in cases.values())
    total_runs = sum(case.runs for case in cases.values())
    spent = known_cost_text(total_cost, is_lower_bound)
    return [*_aligned(rows), f"Spent: {spent} on {counted(total_runs, 'trial')}"]


def comparison(cases: dict[str, CaseResult], baseline: Baseline) -> list[str]:
    """Return the lines that compare each case's pass rate with the baseline's, and then all the cases together."""
    current = {name: (case.passed, case.runs) for name, case in sorted(cases.items()) if case.passed is not None}
    rows = [("case", "baseline", "now", "p", "verdict")]
    changes = []
    for name, (passed, runs) in current.items():
        if name not in baseline:
            rows.append((name, "-", f"{passed} of {runs}", "-", "not in the baseline"))
            continue
        old_passed, old_runs = baseline[name]
        change = passed / runs - old_passed / old_runs
        changes.append(change)
        p = fisher_p(passed, runs, old_passed, old_runs)
        rows.append((name, f"{old_passed} of {old_runs}", f"{passed} of {runs}", _p_text(p), _verdict(change, p)))
    lines = _aligned(rows, last_is_text=True) if current else []
    left_out = baseline.keys() - current.keys()
    if left_out:
        lines.append(f"Left out: {counted(len(left_out), 'case')} of the baseline with no rate in this run.")
    return lines + _overall(changes)


def _overall(changes: list[float]) -> list[str]:
    """Judge the changes in pass rate as a whole. Each case counts once, since its trials all show the same problem."""
    if not changes:
        return ["No case has a rate both here and in the baseline, so nothing was compared."]
    # Whole percentage points keep the exact test quick.
    points = [round(100 * change) for change in changes]
    p = sign_flip_p(points)
    mean = 100 * sum(changes) / len(changes)
    verdict = _verdict(sum(points), p)
    lines = [
        f"Overall: {verdict} (mean change {mean:+.0f} points over {counted(len(changes), 'case')}, p {_p_text(p)})"
    ]
    changed_cases = len(points) - points.count(0)
    if changed_cases < _FEWEST_CASES:
        lines.append(f"A verdict on the whole needs at least {_FEWEST_CASES} cases whose rate has changed.")
    lines.append("Tests, two-sided at 5%: Fisher's exact for a case; a paired permutation of the cases overall.")
    return lines


def _verdict(change: float, p: float) -> str:
    if p >= _SIGNIFICANT:
        return "not enough runs to tell"
    return "better" if change > 0 else "worse"


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _aligned(rows: Sequence[Sequence[str]], last_is_text: bool = False) -> list[str]:
    """Pad the cells into columns: text to the left, and figures to the right. The first column is always text."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    text_columns = {0}
    if last_is_text:
        text_columns.add(len(widths) - 1)
    lines = []
    for row in rows:
        cells = []
        for column, cell in enumerate(row):
            if column in text_columns:
                cells.append(cell.ljust(widths[column]))
            else:
                cells.append(cell.rjust(widths[column]))
        lines.append("  ".join(cells).rstrip())
    return lines
