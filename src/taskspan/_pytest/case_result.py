"""What is known of a case once its trials are over."""

from typing import NamedTuple


class CaseResult(NamedTuple):
    """Sums over a case's trials. `--trials-save` stores the fields under these names, so they cannot change."""

    runs: int
    passed: int | None
    """`None` if the case did not run to its end, and so has no rate."""

    turns: int
    cost_usd: float
    cost_is_lower_bound: bool


Baseline = dict[str, tuple[int, int]]
"""The passes and the runs of each case."""
