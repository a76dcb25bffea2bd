import itertools
import random

import pytest

from taskspan._evals.rates import fisher_p, interval, sign_flip_p
from taskspan._pytest.case_result import CaseResult
from taskspan._pytest.summary import comparison

pytestmark = pytest.mark.any_version


@pytest.mark.slow
def test_the_statistics_agree_with_scipy():
    from scipy import stats

    for runs, other_runs in [(1, 1), (5, 5), (10, 7)]:
        for passed, other in itertools.product(range(runs + 1), range(other_runs + 1)):
            expected = stats.fisher_exact([[passed, runs - passed], [other, other_runs - other]]).pvalue
            assert fisher_p(passed, runs, other, other_runs) == pytest.approx(expected)
        for passed in range(runs + 1):
            expected = stats.binomtest(passed, runs).proportion_ci(method="wilson")
            assert interval(passed, runs) == pytest.approx(tuple(expected), abs=1e-4)
    chance = random.Random(1)
    for cases in range(2, 11):
        changes = [chance.randint(-4, 10) * 10 for _ in range(cases)]
        expected = stats.permutation_test([changes], sum, permutation_type="samples").pvalue
        assert sign_flip_p(changes) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("pairs", "runs", "first", "overall"),
    [
        ([(0, 1000)], 1000, "better", "not enough runs to tell"),
        ([(7, 9)] * 6, 10, "not enough runs to tell", "better"),
        ([(10, 2)] * 6, 10, "worse", "worse"),
        ([(10, 0), *[(8, 9)] * 6], 10, "worse", "not enough runs to tell"),
    ],
)
def test_the_cases_and_not_their_trials_are_the_evidence_overall(pairs, runs, first, overall):
    cases = {str(at): CaseResult(runs, now, 0, 0.0, False) for at, (_, now) in enumerate(pairs)}
    lines = comparison(cases, {str(at): (before, runs) for at, (before, _) in enumerate(pairs)})

    assert lines[1].endswith(first)
    assert lines[len(pairs) + 1].startswith(f"Overall: {overall} (")
