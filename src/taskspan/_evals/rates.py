"""Statistics for the pass rates of trials. The tests check each function against SciPy."""

import math
from collections import defaultdict
from collections.abc import Sequence

_Z_95 = 1.959964


def interval(passed: int, runs: int) -> tuple[float, float]:
    """Return Wilson's 95% interval for a pass rate, which stays valid with few runs and at 0 or 100%."""
    share = passed / runs
    spread = _Z_95**2 / runs
    middle = share + spread / 2
    half_width = math.sqrt(spread * (share * (1 - share) + spread / 4))
    low = max(0.0, (middle - half_width) / (1 + spread))
    high = min(1.0, (middle + half_width) / (1 + spread))
    return round(low, 4), round(high, 4)


def fisher_p(passed: int, runs: int, other_passed: int, other_runs: int) -> float:
    """Return the p-value of Fisher's exact test, two-sided, that two sets of trials have the same pass rate."""
    total = passed + other_passed
    # `ways[n]` counts the ways in which n of all the passes can fall in the first set.
    ways = [math.comb(runs, n) * math.comb(other_runs, total - n) for n in range(min(runs, total) + 1)]
    as_extreme = sum(count for count in ways if count <= ways[passed])
    return as_extreme / sum(ways)


def sign_flip_p(changes: Sequence[int]) -> float:
    """Return the p-value of the exact paired permutation test, two-sided.

    That is the chance of a sum at least this far from 0, if the sign of each change were random.
    """
    # The chance of each possible sum of the changes so far.
    chances = {0: 1.0}
    for change in filter(None, changes):
        following: defaultdict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + change] += chance / 2
            following[total - change] += chance / 2
        chances = following
    observed = abs(sum(changes))
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= observed))
