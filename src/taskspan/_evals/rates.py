"""What a number of passes in a number of trials shows. The tests check each function against SciPy."""

import math
from collections import defaultdict
from collections.abc import Sequence

_Z_95 = 1.959964


def interval(passed: int, runs: int) -> tuple[float, float]:
    """Wilson's 95% interval, which stays honest with few runs and at 0 or 100%."""
    share, spread = passed / runs, _Z_95**2 / runs
    middle, half = share + spread / 2, math.sqrt(spread * (share * (1 - share) + spread / 4))
    return round(max(0.0, (middle - half) / (1 + spread)), 4), round(min(1.0, (middle + half) / (1 + spread)), 4)


def fisher_p(passed: int, runs: int, other_passed: int, other_runs: int) -> float:
    """Fisher's exact test, two-sided, of whether two sets of trials have the same pass rate."""
    total = passed + other_passed
    ways = [math.comb(runs, own) * math.comb(other_runs, total - own) for own in range(min(runs, total) + 1)]
    return sum(each for each in ways if each <= ways[passed]) / sum(ways)


def sign_flip_p(changes: Sequence[int]) -> float:
    """The exact paired permutation test, two-sided: the chance of a sum this far from 0 if each sign were chance."""
    chances = {0: 1.0}
    for change in filter(None, changes):
        following: defaultdict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            following[total + change] += chance / 2
            following[total - change] += chance / 2
        chances = following
    seen = abs(sum(changes))
    return min(1.0, sum(chance for total, chance in chances.items() if abs(total) >= seen))
