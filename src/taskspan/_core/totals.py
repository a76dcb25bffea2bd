"""What an agent has used."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Totals:
    """Tokens are the billed ones.

    `cost_usd` leaves out the `unpriced_calls`, and has only what was seen of the `partial_calls`. With either, it is
    a lower bound.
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
