"""What a model call was billed: the sum of its attempts, each at its own model and speed."""

from typing import NamedTuple

from taskspan import semconv
from taskspan._core import refusals
from taskspan._core.prices import Prices
from taskspan._core.records import ModelRecord
from taskspan._core.usage import Tokens, Usage, add


class Bill(NamedTuple):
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


def bill(record: ModelRecord, prices: Prices) -> Bill:
    passes: list[tuple[str, Tokens]] = []
    by_model: dict[str, float] = {}
    without_price: list[str] = []
    began = has_usage = lacks_usage = False
    is_partial = record.reply is not None and not record.reply.complete
    for attempt in record.attempts:
        reply = attempt.reply
        if attempt.is_lost:
            began = is_partial = True
        if reply is None or (reply.error is not None and not reply.message):
            continue
        began = True
        # Middleware may close a stream once it has seen the stop reason, which comes with the final usage.
        is_final = reply.complete or reply.message.get("stop_reason") is not None
        is_partial = is_partial or not is_final
        if (usage := reply.usage()) is None:
            lacks_usage = lacks_usage or is_final
            continue
        if attempt.fast and not reply.message["usage"].get("speed"):
            usage = usage._replace(fast=True)
        model = str(reply.message.get("model") or attempt.model)
        charged: list[tuple[str, Usage]] | None = [(model, usage)]
        if len(usage.iterations) > 1 or reply.message.get("stop_reason") == "refusal":
            charged = refusals.charged(reply, model, usage, record.request.body)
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
            passes += [(own_model or model, tokens) for own_model, tokens in usage.iterations]
            without_price += cost.unpriced
            for name, usd in cost.by_model.items():
                by_model[name] = by_model.get(name, 0.0) + usd

    if not record.attempts and record.reply is not None:
        # Middleware answered by itself, as from a cache.
        return Bill([], Tokens(), {}, 0.0, semconv.TASKSPAN_COST_STATUS_COMPLETE, [])
    tokens = add([tokens for _, tokens in passes]) if has_usage else None
    if without_price or lacks_usage:
        return Bill(passes, tokens, {}, None, semconv.TASKSPAN_COST_STATUS_UNPRICED, without_price)
    status = semconv.TASKSPAN_COST_STATUS_PARTIAL if is_partial else semconv.TASKSPAN_COST_STATUS_COMPLETE
    # To twelve places, by arithmetic: `round(x, 12)` goes through decimal text.
    total = round(sum(by_model.values()) * 1e12) / 1e12 if has_usage else None
    return Bill(passes, tokens, by_model, total, status if began else None, [])
