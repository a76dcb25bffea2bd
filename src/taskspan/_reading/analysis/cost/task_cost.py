"""Splits the cost of one task by cause. What it gives is small, so that it can be kept for many tasks."""

import math
from collections import Counter
from dataclasses import dataclass, field
from sys import intern

from taskspan import semconv as sc
from taskspan._reading.analysis.cost import causes
from taskspan._reading.analysis.cost.calls import Call, Rates, calls_of
from taskspan._reading.analysis.cost.causes import Cause, Split
from taskspan._reading.analysis.cost.context import Context, Divided, Stretch, divide
from taskspan._reading.analysis.cost.savings import CacheFacts
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.spend import amount
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.totals import Totals

_ROUNDING_USD = 1e-11


@dataclass(slots=True)
class Portion:
    """The part of a task's cost that no grouping divides: that of one model and prompt, say, or of the charges."""

    span: Span
    """The first of its spans, which tells the group that it belongs to."""

    is_charge: bool = False
    split: Split = field(default_factory=Split)
    result_tokens: list[tuple[str, int]] = field(default_factory=list)
    """The tool and the tokens of each result that its calls added."""


@dataclass(slots=True)
class TaskCost:
    """All that is kept of one task to explain its cost and to find savings, once its attributes are dropped."""

    portions: list[Portion]
    cache: CacheFacts


def split_task(task: TaskTree) -> TaskCost:
    """Split the cost of `task`, whose spans must still have their attributes."""
    portions: dict[object, Portion] = {}
    cache = CacheFacts()

    def portion(key: object, span: Span, *, is_charge: bool = False) -> Portion:
        if key not in portions:
            portions[key] = Portion(span, is_charge)
        return portions[key]

    calls = list(calls_of(task))
    continuations = Counter(call.earlier for call in calls)
    contexts: dict[Call | None, Context] = {}
    for call in calls:
        divided = divide(call, contexts.get(call.earlier))
        continuations[call.earlier] -= 1
        if not continuations[call.earlier]:
            contexts.pop(call.earlier, None)
        if continuations[call]:
            contexts[call] = divided.context

        span = call.span
        # A batch's result may yet turn out to have been counted in another task, so it is kept apart.
        key = span if span.is_batch_result else (span.kind, span.subject, span.prompt_hash, span.prompt_version)
        own = portion(key, span)
        split = _split_call(call, divided)
        own.split.add_split(split)
        own.result_tokens += _result_tokens(call, divided.added)
        cache.add(call, split)

    for span in task.spans:
        if span.unattributed:
            _add_unattributed(portion("unattributed", span).split, span.unattributed)
        if not span.is_played_tool:
            for charge in span.charges:
                portion("charges", span, is_charge=True).split.add(Cause(causes.CHARGE, charge.name), charge.usd)
    return TaskCost(list(portions.values()), cache)


def _result_tokens(call: Call, added: list[Stretch]) -> list[tuple[str, int]]:
    """The sizes of the new results. Errors are left out, since an outage would make a tool's results look short."""
    results = [(each.cause.name, each.tokens) for each in added if each.cause.name]
    return [(intern(tool), round(tokens)) for tool, tokens in results if tool not in call.failed_tools]


def _add_unattributed(split: Split, totals: Totals) -> None:
    """Usage that an agent's source reported only as a sum. Without input tokens, it is the output that calls lack."""
    if totals.output_tokens and not totals.input_tokens:
        split.add(causes.OUTPUT, totals.cost_usd, is_estimated=True)
    else:
        split.add(causes.UNEXPLAINED, totals.cost_usd)


def _split_call(call: Call, divided: Divided) -> Split:
    """Split what one call cost. The parts sum to the cost on its span, whatever the rates say."""
    split = Split()
    usd = call.spend.usd or 0.0
    fees = min(usd, amount(call.span.attributes.get(sc.TASKSPAN_COST_FEES_USD)) or 0.0)
    split.add(causes.SERVER_TOOLS, fees)
    usd -= fees

    tokens = _price_tokens(call, divided, call.rates) if call.rates else Split()
    rest = usd - tokens.usd
    has_own_rates = sc.TASKSPAN_COST_RATES in call.span.attributes
    if math.isclose(usd, tokens.usd, abs_tol=_ROUNDING_USD):
        split.add_split(tokens)
    elif rest > 0 and call.has_other_passes:
        split.add_split(tokens)
        split.add(causes.OTHER_PASSES, rest, is_estimated=not has_own_rates)
    elif rest > 0 and call.has_server_tools and not has_own_rates:
        split.add_split(tokens)
        split.add(causes.SERVER_TOOLS, rest, is_estimated=True)
    elif rest > 0 and (has_own_rates or not tokens.usd):
        split.add_split(tokens)
        split.add(causes.UNEXPLAINED, rest)
    else:
        # The call was priced at other rates than these, whose proportions are the best that is known.
        for cause, part in tokens.by_cause.items():
            split.add(cause, part * usd / tokens.usd, is_estimated=True)
    return split


def _price_tokens(call: Call, divided: Divided, rates: Rates) -> Split:
    """Price each stretch by its position: the cache is read first, then written, and the end is not cached."""
    tokens = call.tokens
    context = divided.context
    split = Split()
    split.add(causes.OUTPUT, tokens.output * rates.output)
    if call.has_server_tools:
        is_known = sc.TASKSPAN_INPUT_FIRST_PASS_TOKENS in call.span.attributes
        context = context.followed_by([Stretch(causes.SERVER_TOOLS, tokens.input - context.tokens, not is_known)])

    once_cached_end = tokens.cache_read + _lost_tokens(call, divided)
    start = 0.0
    for count, rate in (
        (tokens.cache_read, rates.cache_read),
        (tokens.cache_write_1h, rates.cache_write_1h),
        (tokens.cache_write - tokens.cache_write_1h, rates.cache_write),
        (tokens.input - call.cached_tokens, rates.input),
    ):
        end = start + count
        # Tokens that had been cached count for their cause at the read rate, and for the break above that.
        middle = min(max(start, once_cached_end), end)
        read_rate = min(rate, rates.cache_read)
        split.add(causes.CACHE_BREAK, (middle - start) * (rate - read_rate), is_estimated=call.is_guess)
        for first, last, paid in ((start, middle, read_rate), (middle, end, rate)):
            if first < last:
                for origin, length in context.between(first, last).items():
                    split.add(origin.cause, length * paid, is_estimated=origin.is_estimated)
        start = end
    return split


def _lost_tokens(call: Call, divided: Divided) -> float:
    """How many of the call's tokens had been cached, and were not read from the cache."""
    earlier = call.earlier
    if earlier and earlier.has_server_tools:
        # Its cached tokens are a sum over passes, and so say nothing of how much of this request was cached.
        return 0
    if sc.TASKSPAN_CACHE_LOST_TOKENS in call.span.attributes:
        lost = call.span.number(sc.TASKSPAN_CACHE_LOST_TOKENS)
    elif earlier and not (call.has_server_tools or call.is_compacted or earlier.is_compacted):
        lost = earlier.cached_tokens - call.tokens.cache_read
    else:
        return 0
    sent_before = divided.context.tokens - sum(stretch.tokens for stretch in divided.added)
    return max(0, min(lost, sent_before - call.tokens.cache_read))
