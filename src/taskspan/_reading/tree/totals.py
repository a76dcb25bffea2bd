"""Totals of spans that were read."""

from collections.abc import Iterable
from typing import Any

from taskspan._reading.tree.span import Span
from taskspan._reading.tree.spend import price
from taskspan._records.totals import Totals, by_field, lacks_model_calls


def totals_of(spans: Iterable[Span], *, with_charges: bool = True) -> Totals:
    """Sum the spans, and price each call that has no cost yet. Plain counters keep this inner loop of `stats` fast."""
    turns = unpriced = partial = tool_calls = tool_errors = tokens_in = tokens_out = cache_read = cache_write = 0
    usd = 0.0
    unattributed = []
    for span in spans:
        if span.charges and with_charges:
            usd += sum(charge.usd for charge in span.charges)
        if span.is_tool_call:
            tool_calls += 1
            tool_errors += span.failed
        elif span.unattributed is not None:
            unattributed.append(span.unattributed)
        elif (spend := span.spend) is not None:
            if spend.bill is not None:
                price(spend, span.start)
            turns += span.kind == "model"
            usd += spend.usd or 0.0
            unpriced += spend.unpriced
            partial += spend.partial
            tokens_in += spend.input
            tokens_out += spend.output
            cache_read += spend.cache_read
            cache_write += spend.cache_write
    totals = Totals(
        turns=turns,
        cost_usd=usd,
        unpriced_calls=unpriced,
        partial_calls=partial,
        tool_calls=tool_calls,
        tool_errors=tool_errors,
        input_tokens=tokens_in,
        output_tokens=tokens_out,
        cache_read_tokens=cache_read,
        cache_write_tokens=cache_write,
    )
    return sum(unattributed, totals)


def known_cost(totals: Totals) -> float | None:
    """The cost, or `None` rather than 0 when nothing could be priced."""
    return None if totals.is_lower_bound and not totals.cost_usd else round(totals.cost_usd, 12)


def totals_as_json(totals: Totals) -> dict[str, Any]:
    return by_field(totals) | {"cost_usd": known_cost(totals)}


def task_totals_as_json(totals: Totals) -> dict[str, Any]:
    """Describe the totals of whole tasks. Unlike a step's, their cost is not known if no model call was seen."""
    described = totals_as_json(totals)
    if lacks_model_calls(totals):
        described["cost_usd"] = None
    return described
