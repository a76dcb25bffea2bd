"""What an agent has used: turns, tool calls, tokens and money."""

from dataclasses import dataclass, fields, replace
from operator import add, attrgetter
from typing import Any, Protocol

from taskspan import semconv
from taskspan._messages.usage import Tokens


class Billed(Protocol):
    """The part of a `Bill` that totals need. Pricing imports this package, so `Bill` itself cannot be named here."""

    @property
    def tokens(self) -> Tokens | None: ...

    @property
    def usd(self) -> float | None: ...

    @property
    def status(self) -> str | None: ...


@dataclass(frozen=True, slots=True)
class Totals:
    """What an agent and its subagents have used. Tokens are the billed ones. Two totals can be added with `+`.

    `cost_usd` leaves out the `unpriced_calls`, and has only what was seen of the `partial_calls`.
    """

    turns: int = 0
    cost_usd: float = 0.0
    unpriced_calls: int = 0
    tool_calls: int = 0
    tool_errors: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    partial_calls: int = 0

    @classmethod
    def of(cls, bill: Billed) -> "Totals":
        """The tokens and the cost of one bill. It has no turn, since a turn is counted when its call starts."""
        tokens = bill.tokens or Tokens()
        return cls(
            cost_usd=bill.usd or 0.0,
            unpriced_calls=int(bill.status == semconv.TASKSPAN_COST_STATUS_UNPRICED),
            partial_calls=int(bill.status == semconv.TASKSPAN_COST_STATUS_PARTIAL),
            input_tokens=tokens.input,
            output_tokens=tokens.output,
            cache_read_tokens=tokens.cache_read,
            cache_write_tokens=tokens.cache_write,
        )

    @property
    def is_lower_bound(self) -> bool:
        """Whether the true cost may be higher than `cost_usd`, because a call was unpriced or seen only in part."""
        return bool(self.unpriced_calls or self.partial_calls)

    def __add__(self, other: "Totals") -> "Totals":
        if not isinstance(other, Totals):
            return NotImplemented
        return Totals(*map(add, _values(self), _values(other)))


_FIELDS = [each.name for each in fields(Totals)]
_values = attrgetter(*_FIELDS)

UNATTRIBUTED_NAMES = {name: f"taskspan.unattributed.{name.replace('_usd', '.usd')}" for name in _FIELDS}
"""For each field of `Totals`, the attribute in which an agent's span holds usage that no span below it has."""


def by_field(totals: Totals) -> dict[str, Any]:
    """What `dataclasses.asdict` gives, but quick enough to run on every model call."""
    return dict(zip(_FIELDS, _values(totals), strict=True))


def rounded(totals: Totals) -> Totals:
    """Drop the last digits of the cost, which depend on the order in which a long sum of floats was added."""
    return replace(totals, cost_usd=round(float(f"{totals.cost_usd:.11g}"), 12))
