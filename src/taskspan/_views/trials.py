"""What several trials of one agent add up to. `taskspan replay` and the pytest plugin both report from this."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, NamedTuple

from taskspan._evals.rates import interval
from taskspan._views.units import Cost, counted, escaped

if TYPE_CHECKING:
    from taskspan._evals.trials import TrialOutcome


class ToolPath(NamedTuple):
    """The trials that called the same tools in the same order."""

    tools: tuple[str, ...]
    runs: int
    passed: int

    def text(self, *, is_judged: bool = True) -> str:
        """Format the path, as in `3 runs, 2 passed: find_order → refund`."""
        passed = f", {self.passed} passed" if is_judged else ""
        tools = escaped(" → ".join(self.tools)) or "no tools"
        return f"{counted(self.runs, 'run')}{passed}: {tools}"


class TrialSummary:
    """The pass rate, turns, cost and tool paths of one or more trials."""

    def __init__(self, outcomes: Sequence["TrialOutcome"]) -> None:
        self.outcomes = outcomes
        self.runs = len(outcomes)
        self.passed = sum(outcome.passed for outcome in outcomes)
        self.turns = sum(outcome.turns for outcome in outcomes)
        self.known_cost_usd = round(sum(outcome.known_cost_usd for outcome in outcomes), 12)
        self.cost_is_lower_bound = any(outcome.cost_is_lower_bound for outcome in outcomes)

    @property
    def pass_rate(self) -> float:
        return self.passed / self.runs

    @property
    def mean_turns(self) -> float:
        return self.turns / self.runs

    @property
    def cost_usd(self) -> float | None:
        """What was spent, or `None` if a call had no price."""
        if any(outcome.cost_usd is None for outcome in self.outcomes):
            return None
        return self.known_cost_usd

    @property
    def tool_paths(self) -> list[ToolPath]:
        """The distinct sequences of tool calls, commonest first."""
        runs = Counter(tuple(outcome.tool_path) for outcome in self.outcomes)
        passes = Counter(tuple(outcome.tool_path) for outcome in self.outcomes if outcome.passed)
        return [ToolPath(tools, count, passes[tools]) for tools, count in runs.most_common()]

    def as_json(self) -> dict[str, Any]:
        return {
            "times": self.runs,
            "passed": self.passed,
            "pass_rate": self.pass_rate,
            "interval": interval(self.passed, self.runs),
            "mean_turns": self.mean_turns,
            "cost_usd": self.cost_usd,
            "cost_is_lower_bound": self.cost_is_lower_bound,
            "tool_paths": [path._asdict() for path in self.tool_paths],
            "runs": [asdict(outcome) for outcome in self.outcomes],
        }


def interval_text(passed: int, runs: int) -> str:
    """Format the 95% confidence interval of a pass rate."""
    low, high = interval(passed, runs)
    return f"{low:.0%} to {high:.0%}"


def known_cost_text(usd: float, is_lower_bound: bool) -> str:
    """The part of a cost that is known. A lower bound of 0 says nothing, so it reads as unknown."""
    if is_lower_bound and not usd:
        return str(Cost(None))
    return str(Cost(usd, is_lower_bound))
