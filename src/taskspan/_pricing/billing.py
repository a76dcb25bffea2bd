"""What a model call was billed: the sum of its attempts, each at its own model and speed.

The API reports the usage of a refusal whether or not it is billed, so this module also decides which refusals count.
With server-side fallback, one response has the usage of several models, each of which but the last refused.
"""

from itertools import groupby
from typing import Any, NamedTuple

from taskspan import semconv
from taskspan._messages.reply import Reply
from taskspan._messages.request import field
from taskspan._messages.usage import REPORTED_ITERATIONS, Tokens, Usage, add, iterations
from taskspan._pricing.prices import Prices
from taskspan._records.steps import ModelRecord

IS_BILLED_BEFORE_OUTPUT: dict[str | None, bool] = {
    "bio": True,
    "frontier_llm": True,
    "reasoning_extraction": True,
    "cyber": False,
    "cryptanalysis": False,
    "general_harms": False,
    None: False,
}
"""Whether a refusal that came before any output is billed, by its category. A later refusal is always billed."""

_Passes = list[tuple[str | None, Tokens]]


def billed_parts(reply: Reply, model: str, usage: Usage, request: dict[str, Any]) -> list[tuple[str, Usage]] | None:
    """Return the billed usage of each model that ran, at its own speed, or `None` if what was billed is unknown."""
    # `usage.iterations` has the passes that answer the request first, then those of advisors and compaction.
    entries = iterations(reply.message["usage"])
    answering_count = sum(entry.get("type") in REPORTED_ITERATIONS for entry in entries) or 1
    answering = usage.iterations[:answering_count]
    auxiliary = usage.iterations[answering_count:]

    # Consecutive passes of one model form a run. Every run but the last ended in a refusal.
    runs = groupby(answering, key=lambda iteration: iteration[0] or model)
    refused_runs = [(name, list(passes)) for name, passes in runs]
    _, last_passes = refused_runs.pop()
    triggers = [block.get("trigger") for block in reply.outline if block.get("type") == "fallback"]
    if len(triggers) != len(refused_runs):
        # There is no telling which trigger belongs to which run.
        triggers = [None] * len(refused_runs)

    parts = []
    for (name, passes), trigger in zip(refused_runs, triggers, strict=True):
        is_billed = _is_billed(passes, trigger)
        if is_billed is None:
            return None
        if is_billed:
            fast = _speed(request, name) == "fast"
            parts.append((name, _with_passes(usage, passes)._replace(fast=fast, web_searches=0)))
    if reply.message.get("stop_reason") == "refusal":
        is_billed = _is_billed(last_passes, reply.message.get("stop_details") or {})
        if is_billed is None:
            return None
        if not is_billed:
            last_passes = []
    parts.append((model, _with_passes(usage, [*last_passes, *auxiliary])))
    return parts


def _is_billed(passes: _Passes, refusal: object) -> bool | None:
    """Whether passes that ended in `refusal` are billed, or `None` if that is unknown."""
    if any(tokens.output for _, tokens in passes):
        return True
    if not isinstance(refusal, dict):
        return None
    category = refusal.get("category")
    return IS_BILLED_BEFORE_OUTPUT.get(None if category is None else str(category))


def _speed(request: dict[str, Any], model: str) -> object:
    """Return the speed of a model that refused. The response gives only the last model's speed."""
    fallbacks = request.get("fallbacks")
    if isinstance(fallbacks, list):
        for fallback in fallbacks:
            if field(fallback, "model") == model and "speed" in fallback:
                return fallback["speed"]
    return request.get("speed")


def _with_passes(usage: Usage, passes: _Passes) -> Usage:
    return usage._replace(iterations=tuple(passes), billed=add(tokens for _, tokens in passes))


class Bill(NamedTuple):
    """The tokens and the cost of one model call, over all of its attempts."""

    passes: list[tuple[str, Tokens]]
    """The model and the tokens of each billed sampling pass of each attempt."""

    tokens: Tokens | None
    """Their sum, or `None` if no usage is known."""

    by_model: dict[str, float]
    usd: float | None
    """`None` if no usage is known, or if any of it has no price."""

    status: str | None
    """A value of `taskspan.cost.status`, or `None` if nothing can have been billed."""

    models_without_price: list[str]
    rates: tuple[float, ...] = ()
    """The rates of the model that answered last, as `CallPrice` has them."""

    fees_usd: float = 0.0


def bill(record: ModelRecord, prices: Prices) -> Bill:
    """Price every attempt of a call. The whole call is unpriced if any billed part lacks its usage or its price."""
    passes: list[tuple[str, Tokens]] = []
    by_model: dict[str, float] = {}
    without_price: list[str] = []
    rates: tuple[float, ...] = ()
    fees_usd = 0.0
    may_be_billed = False
    has_usage = False
    lacks_usage = False
    is_partial = record.reply is not None and not record.reply.complete
    for attempt in record.attempts:
        reply = attempt.reply
        if attempt.is_lost:
            may_be_billed = True
            is_partial = True
        if reply is None or (reply.error is not None and not reply.message):
            continue
        may_be_billed = True
        # Middleware may close a stream once it has seen the stop reason, which comes with the final usage.
        is_final = reply.complete or reply.message.get("stop_reason") is not None
        if not is_final:
            is_partial = True
        usage = reply.usage()
        if usage is None:
            if is_final:
                lacks_usage = True
            continue
        if attempt.fast and not reply.message["usage"].get("speed"):
            usage = usage._replace(fast=True)
        model = str(reply.message.get("model") or attempt.model)
        charged: list[tuple[str, Usage]] | None = [(model, usage)]
        if len(usage.iterations) > 1 or reply.message.get("stop_reason") == "refusal":
            charged = billed_parts(reply, model, usage, record.request.body)
        if charged is None:
            lacks_usage = True
            continue
        has_usage = True
        for model, usage in charged:
            cost = prices.cost(
                usage,
                model=model,
                requested=attempt.model,
                provider=record.provider,
                at=record.started_at / 1e9,
                region=record.region,
            )
            passes += [(pass_model or model, tokens) for pass_model, tokens in usage.iterations]
            without_price += cost.unpriced
            rates = cost.rates
            fees_usd += cost.fees_usd
            for name, usd in cost.by_model.items():
                by_model[name] = by_model.get(name, 0.0) + usd

    if not record.attempts and record.reply is not None:
        # Middleware answered by itself, as from a cache.
        return Bill([], Tokens(), {}, 0.0, semconv.TASKSPAN_COST_STATUS_COMPLETE, [])
    tokens = add([tokens for _, tokens in passes]) if has_usage else None
    if record.given_cost_usd is not None:
        by_model = {record.request.model: record.given_cost_usd}
        rates = ()
        fees_usd = 0.0
    elif without_price or lacks_usage:
        return Bill(passes, tokens, {}, None, semconv.TASKSPAN_COST_STATUS_UNPRICED, without_price)
    if not may_be_billed:
        status = None
    elif is_partial:
        status = semconv.TASKSPAN_COST_STATUS_PARTIAL
    else:
        status = semconv.TASKSPAN_COST_STATUS_COMPLETE
    # To twelve places, by arithmetic: `round(x, 12)` goes through decimal text.
    total = round(sum(by_model.values()) * 1e12) / 1e12 if has_usage else None
    return Bill(passes, tokens, by_model, total, status, [], rates, fees_usd)
