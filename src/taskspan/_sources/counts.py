"""Usage in a form that can be compared with the running total that the Agent SDK or a managed session reports."""

from operator import add
from typing import NamedTuple

from taskspan._messages.usage import Tokens, Usage


class Counts(NamedTuple):
    """Token and usage counts that can be added and subtracted.

    Unlike the input of `Tokens`, `uncached` leaves out cached tokens, so each count can be compared by itself.
    """

    uncached: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    web_searches: int = 0
    cache_write_1h: int = 0
    """The part of `cache_write` that lasts an hour. Only a managed session's total has it."""

    seconds: float = 0.0
    """How long a managed session has run."""

    @classmethod
    def of(cls, usage: Usage | None) -> "Counts":
        """The counts of one call, as far as the Agent SDK's total has them."""
        if usage is None:
            return cls()
        tokens = usage.billed
        uncached = tokens.input - tokens.cache_read - tokens.cache_write
        return cls(uncached, tokens.output, tokens.cache_read, tokens.cache_write, usage.web_searches)

    @property
    def prompt(self) -> tuple[int, int, int]:
        """The three counts that make up the input."""
        return self.uncached, self.cache_read, self.cache_write

    @property
    def has_tokens(self) -> bool:
        return bool(self.output or any(self.prompt))

    def plus(self, other: "Counts") -> "Counts":
        return Counts._make(map(add, self, other))

    def beyond(self, other: "Counts") -> "Counts":
        """By how much each count exceeds the other's, or 0 where it does not."""
        return Counts._make(max(0, mine - theirs) for mine, theirs in zip(self, other, strict=True))

    def as_usage(self) -> Usage:
        tokens = Tokens(sum(self.prompt), self.output, self.cache_read, self.cache_write, self.cache_write_1h)
        return Usage(((None, tokens),), tokens, tokens, self.web_searches)
