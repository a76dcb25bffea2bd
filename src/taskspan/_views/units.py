"""Formats figures so that they fit a column, and makes untrusted text harmless for a terminal."""

import re
from dataclasses import dataclass

from taskspan._reading.tree.totals import known_cost
from taskspan._records.totals import Totals, lacks_model_calls


def dollars(usd: float | None) -> str:
    """Format an amount as `$0.0123` or `$1,234.50`. An amount above zero is never shown as zero."""
    if usd is None:
        return "-"
    # Two sums of the same costs can differ in their last digits, and must not then round apart.
    usd = round(usd, 12)
    if 0 < usd < 0.00005:
        return "<$.0001"
    if usd < 10:
        return f"${usd:.4f}"
    return f"${usd:,.2f}"


def at_least(figure: str, is_lower_bound: bool) -> str:
    """The figure, with a plus if the true one may be higher."""
    return f"{figure}+" if is_lower_bound else figure


@dataclass(frozen=True)
class Cost:
    """An amount of money, whose text says when it is a lower bound or is not known at all."""

    usd: float | None
    is_lower_bound: bool = False
    has_unpriced_call: bool = False
    """Whether a `usd` of `None` is shown as "unpriced" and not as "unknown"."""
    has_no_model_call: bool = False

    @classmethod
    def of(cls, totals: Totals, *, is_incomplete: bool = False) -> "Cost":
        """Return the cost of `totals`. `is_incomplete` says that more was spent, as when spans are missing."""
        if lacks_model_calls(totals):
            return cls(None, is_incomplete, has_no_model_call=not is_incomplete)
        return cls(known_cost(totals), totals.is_lower_bound or is_incomplete, bool(totals.unpriced_calls))

    def __str__(self) -> str:
        if self.has_no_model_call:
            return "no model call"
        if self.usd is None:
            return "unpriced" if self.has_unpriced_call else "unknown"
        return at_least(dollars(self.usd), self.is_lower_bound)


def tokens(count: int) -> str:
    """Format a count as `9999`, `12k` or `1.2M`."""
    if count < 10_000:
        return str(count)
    if count < 999_500:
        return f"{count / 1e3:.0f}k"
    return f"{count / 1e6:.1f}M"


def duration(seconds: float | None) -> str:
    """Format a time as `250ms`, `1.5s`, `2m05s` or `1h30m`. The unit changes where rounding would reach it."""
    if seconds is None:
        return "-"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{seconds:02}s"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, as in `1 turn` and `1,200 turns`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def minute(iso_time: str) -> str:
    """Shorten an ISO 8601 time to the form `2026-03-01 14:05`."""
    return iso_time[:16].replace("T", " ")


_UNSAFE = re.compile(
    r"""
      [\x00-\x1f\x7f-\x9f]          # control characters, such as escape
    | [\u2028\u2029]                # line and paragraph separators
    | [\u202a-\u202e\u2066-\u2069]  # marks that reorder text
    | [\ud800-\udfff]               # lone surrogates
    """,
    re.VERBOSE,
)


def escaped(text: str) -> str:
    """`text` on one line, with each character that a terminal would act on spelled out, as `\\x1b`."""
    if text.isprintable():
        return text
    return _UNSAFE.sub(lambda match: ascii(match[0]).strip("'"), text)


def joined(*texts: str | None, separator: str = ", ") -> str:
    """Join the texts that are neither `None` nor empty."""
    return separator.join(text for text in texts if text)
