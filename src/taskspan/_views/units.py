"""Figures, short enough for a column.

Untrusted text, made harmless for a terminal.
"""

import re
from dataclasses import dataclass

from taskspan._reading.tree.totals import known_cost
from taskspan._records.totals import Totals


def dollars(usd: float | None) -> str:
    if usd is None:
        return "-"
    # Two sums of the same costs can differ in their last digits, and must not then round apart.
    usd = round(usd, 12)
    return "<$.0001" if 0 < usd < 0.00005 else f"${usd:.4f}" if usd < 10 else f"${usd:,.2f}"


def at_least(figure: str, is_lower_bound: bool) -> str:
    """The figure, with a plus if the true one may be higher."""
    return f"{figure}+" if is_lower_bound else figure


@dataclass(frozen=True)
class Cost:
    """An amount of money, whose text says when it is a lower bound or is not known at all."""

    usd: float | None
    is_lower_bound: bool = False
    has_unpriced_call: bool = False
    """Gives the reason why `usd` is `None`."""

    @classmethod
    def of(cls, totals: Totals, *, is_incomplete: bool = False) -> "Cost":
        """`is_incomplete` says that more was spent than `totals` show, as when spans are missing."""
        return cls(known_cost(totals), totals.is_lower_bound or is_incomplete, bool(totals.unpriced_calls))

    def __str__(self) -> str:
        if self.usd is None:
            return "unpriced" if self.has_unpriced_call else "unknown"
        return at_least(dollars(self.usd), self.is_lower_bound)


def cost(totals: Totals) -> str:
    return str(Cost.of(totals))


def tokens(count: int) -> str:
    if count < 10_000:
        return str(count)
    return f"{count / 1e3:.0f}k" if count < 999_500 else f"{count / 1e6:.1f}M"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 59.95:
        return f"{seconds:.1f}s"
    whole = round(seconds)
    return f"{whole // 60}m{whole % 60:02}s" if whole < 3600 else f"{whole // 3600}h{whole // 60 % 60:02}m"


def percent(share: float | None) -> str:
    return "-" if share is None else "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def minute(iso_time: str) -> str:
    return iso_time[:16].replace("T", " ")


# Controls, line and paragraph separators, the marks that reorder text, and lone surrogates.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def escaped(text: str) -> str:
    """`text` on one line, with each character that a terminal would act on spelled out, as `\\x1b`."""
    return text if text.isprintable() else _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)
