"""The causes of cost, and sums of dollars by cause."""

from collections import defaultdict
from typing import NamedTuple


class Cause(NamedTuple):
    """What money was spent on. `kind` is the `cause` of `cost --json`, and `name` is a tool's or a charge's."""

    kind: str
    name: str | None = None


TOOL = "tool"
CHARGE = "charge"

FIRST_REQUEST = Cause("first_request")
USER_TEXT = Cause("user_text")
OUTPUT_RESENT = Cause("output_resent")
OUTPUT = Cause("output")
CACHE_BREAK = Cause("cache_break")
SERVER_TOOLS = Cause("server_tools")
OTHER_PASSES = Cause("other_passes")
UNEXPLAINED = Cause("unexplained")

PLACES = 12
"""Dollars are exact to so many decimal places, as they are on spans."""


class Split:
    """Dollars by cause, and how many of them got their cause by an estimate."""

    __slots__ = ("by_cause", "estimated_usd")

    def __init__(self) -> None:
        self.by_cause: defaultdict[Cause, float] = defaultdict(float)
        self.estimated_usd = 0.0

    @property
    def usd(self) -> float:
        return sum(self.by_cause.values())

    def add(self, cause: Cause, usd: float, *, is_estimated: bool = False) -> None:
        """Add to one cause. An amount that is not positive is ignored, and an unexplained one is never an estimate."""
        if usd <= 0:
            return
        self.by_cause[cause] += usd
        if is_estimated and cause != UNEXPLAINED:
            self.estimated_usd += usd

    def add_split(self, other: "Split", factor: float = 1.0) -> None:
        for cause, usd in other.by_cause.items():
            self.by_cause[cause] += usd * factor
        self.estimated_usd += other.estimated_usd * factor

    def largest_first(self) -> list[tuple[Cause, float]]:
        """The causes that cost anything, with their dollars."""
        amounts = [(cause, round(usd, PLACES)) for cause, usd in self.by_cause.items() if round(usd, PLACES)]
        return sorted(amounts, key=lambda amount: (-amount[1], amount[0].kind, amount[0].name or ""))
