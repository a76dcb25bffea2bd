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
    """What an agent and its subagents have used. Tokens are the billed ones. Totals can be added with `+`.

    Attributes:
        turns: The number of model calls.
        cost_usd: The known cost in US dollars. It leaves out the `unpriced_calls`, and has only what was seen of
            the `partial_calls`.
        unpriced_calls: The number of model calls whose price or usage is unknown.
        tool_calls: The number of tool calls.
        tool_errors: The number of tool calls that failed.
        input_tokens: The input tokens, including cache reads and writes.
        output_tokens: The output tokens.
        cache_read_tokens: The input tokens that were read from the prompt cache.
        cache_write_tokens: The input tokens that were written to the prompt cache.
        partial_calls: The number of model calls whose usage was seen only in part, as when a stream was closed early.

    Example:
        ```python
        spent = sum((task.totals for task in tasks), taskspan.Totals())
        print(spent.cost_usd, spent.is_lower_bound)
        ```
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
        """Convert the bill of one model call.

        Args:
            bill: The call's tokens, cost and cost status.

        Returns:
            The call's tokens and cost. `turns` is 0, since a turn is counted when its call starts.
        """
        return cls(**amounts_of(bill))

    @property
    def is_lower_bound(self) -> bool:
        """Whether the true cost may be higher than `cost_usd`, because a call was unpriced or seen only in part."""
        return bool(self.unpriced_calls or self.partial_calls)

    def __add__(self, other: "Totals") -> "Totals":
        if not isinstance(other, Totals):
            return NotImplemented
        return Totals(*map(add, _values(self), _values(other)))


_FIELDS = [field.name for field in fields(Totals)]
_values = attrgetter(*_FIELDS)

UNATTRIBUTED_NAMES = {name: f"taskspan.unattributed.{name.replace('_usd', '.usd')}" for name in _FIELDS}
"""For each field of `Totals`, the attribute in which an agent's span holds usage that no span below it has."""


def lacks_model_calls(totals: Totals) -> bool:
    """Whether no model call and no other cost was seen. The model may have been reached in a way that is not traced."""
    return not (totals.turns or totals.cost_usd or totals.input_tokens or totals.output_tokens or totals.is_lower_bound)


def amounts_of(bill: Billed) -> dict[str, Any]:
    """What one model call adds to its agent's totals, by the names of their fields."""
    tokens = bill.tokens or Tokens()
    return {
        "cost_usd": bill.usd or 0.0,
        "unpriced_calls": int(bill.status == semconv.TASKSPAN_COST_STATUS_UNPRICED),
        "partial_calls": int(bill.status == semconv.TASKSPAN_COST_STATUS_PARTIAL),
        "input_tokens": tokens.input,
        "output_tokens": tokens.output,
        "cache_read_tokens": tokens.cache_read,
        "cache_write_tokens": tokens.cache_write,
    }


def by_field(totals: Totals) -> dict[str, Any]:
    """What `dataclasses.asdict` gives, but much quicker."""
    return dict(zip(_FIELDS, _values(totals), strict=True))


def rounded(totals: Totals) -> Totals:
    """Drop the last digits of the cost, which depend on the order in which a long sum of floats was added."""
    return replace(totals, cost_usd=round(float(f"{totals.cost_usd:.11g}"), 12))
