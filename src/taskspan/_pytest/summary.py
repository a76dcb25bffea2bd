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
    rows = [("case", "passes", "95% interval", "mean cost", "mean turns")]
    for name, case in sorted(cases.items()):
        cost = known_cost_text(case.cost_usd / case.runs, case.cost_is_lower_bound)
        turns = f"{case.turns / case.runs:.1f}"
        if case.passed is None:
            rows.append((name, "no rate", "-", cost, turns))
        else:
            rows.append((name, f"{case.passed} of {case.runs}", interval_text(case.passed, case.runs), cost, turns))
    every = cases.values()
    spent = known_cost_text(sum(case.cost_usd for case in every), any(case.cost_is_lower_bound for case in every))
    return [*_aligned(rows), f"Spent: {spent} on {counted(sum(case.runs for case in every), 'trial')}"]


def comparison(cases: dict[str, CaseResult], baseline: Baseline) -> list[str]:
    now = {name: (case.passed, case.runs) for name, case in sorted(cases.items()) if case.passed is not None}
    rows, changes = [("case", "baseline", "now", "p", "verdict")], []
    for name, (passed, runs) in now.items():
        if name not in baseline:
            rows.append((name, "-", f"{passed} of {runs}", "-", "not in the baseline"))
            continue
        old_passed, old_runs = baseline[name]
        changes.append(change := passed / runs - old_passed / old_runs)
        p = fisher_p(passed, runs, old_passed, old_runs)
        rows.append((name, f"{old_passed} of {old_runs}", f"{passed} of {runs}", _p_text(p), _verdict(change, p)))
    lines = _aligned(rows, last_is_text=True) if now else []
    if left_out := len(baseline.keys() - now.keys()):
        lines.append(f"Left out: {counted(left_out, 'case')} of the baseline with no rate in this run.")
    if not changes:
        return [*lines, "No case has a rate both here and in the baseline, so nothing was compared."]
    # Each case counts once, since its trials all show the same problem. Whole points keep the exact test quick.
    points = [round(100 * change) for change in changes]
    p, mean = sign_flip_p(points), 100 * sum(changes) / len(changes)
    lines.append(
        f"Overall: {_verdict(sum(points), p)} (mean change {mean:+.0f} points over {counted(len(changes), 'case')}, "
        f"p {_p_text(p)})"
    )
    if sum(map(bool, points)) < _FEWEST_CASES:
        lines.append(f"A verdict on the whole needs at least {_FEWEST_CASES} cases whose rate has changed.")
    return [*lines, "Tests, two-sided at 5%: Fisher's exact for a case; a paired permutation of the cases overall."]


def _verdict(change: float, p: float) -> str:
    return "not enough runs to tell" if p >= _SIGNIFICANT else "better" if change > 0 else "worse"


def _p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def _aligned(rows: Sequence[Sequence[str]], last_is_text: bool = False) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    left = (0, len(widths) - 1) if last_is_text else (0,)
    return [
        "  ".join(
            cell.ljust(widths[at]) if at in left else cell.rjust(widths[at]) for at, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]
