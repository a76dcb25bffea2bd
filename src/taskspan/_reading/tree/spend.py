"""What a model call used and cost: as its span says, or priced now if another library wrote it."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from sys import intern
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._messages.usage import Tokens, Usage
from taskspan._reading.diagnostics import ReadError
from taskspan._records.totals import UNATTRIBUTED_NAMES, Totals

if TYPE_CHECKING:
    from taskspan._pricing.prices import CallPrice, Prices

# The names of each count, best first. `dialects` adds the standard names to other libraries' spans.
_INPUT = (sc.TASKSPAN_BILLED_INPUT_TOKENS, sc.GEN_AI_USAGE_INPUT_TOKENS)
_OUTPUT = (sc.TASKSPAN_BILLED_OUTPUT_TOKENS, sc.GEN_AI_USAGE_OUTPUT_TOKENS)
_CACHE_READ = (sc.TASKSPAN_BILLED_CACHE_READ_TOKENS, sc.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS)
_CACHE_WRITE = (sc.TASKSPAN_BILLED_CACHE_WRITE_TOKENS, sc.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS)
_USAGE = frozenset(_INPUT + _OUTPUT)
_UNATTRIBUTED = frozenset(UNATTRIBUTED_NAMES.values())


class _PricingInputs(Struct, gc=False):
    """What pricing needs, besides the tokens."""

    model: str
    requested: str
    provider: str
    cache_write_1h: int
    batch: bool


class Spend(Struct, gc=False):
    """The tokens and the cost of one call. `input` includes cache reads and writes.

    A failed call has no `usd` and yet is not `unpriced`, since there is nothing to price.
    """

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    usd: float | None = None
    unpriced: bool = False
    partial: bool = False
    is_input_only: bool = False
    """Its output tokens and their cost are in the unattributed usage of an agent above it."""
    has_input: bool = True
    has_output: bool = True
    """False where the span gives no such count. It is then 0 here, so that it can be summed."""
    bill: _PricingInputs | None = None
    """Set until the call is priced. That waits until it is needed, since the catalogue is slow to load."""


class Charge(NamedTuple):
    """What the application charged to one step under one name."""

    name: str
    usd: float


def has_usage(attributes: Mapping[str, Any]) -> bool:
    return not _USAGE.isdisjoint(attributes)


def read_spend(attributes: Mapping[str, Any], *, expects_usage: bool) -> Spend:
    """Read a call's tokens and cost. A call with tokens but no cost is left for `price` to work out later.

    With `expects_usage`, a span with no tokens counts as unpriced and not as free.
    """
    get = attributes.get
    spend = Spend(
        input=read_count(attributes, _INPUT),
        output=read_count(attributes, _OUTPUT),
        cache_read=read_count(attributes, _CACHE_READ),
        cache_write=read_count(attributes, _CACHE_WRITE),
        usd=amount(get(sc.TASKSPAN_COST_USD)),
    )
    if spend.input < spend.cache_read + spend.cache_write:
        # Some libraries copy the API's own figure, which leaves the cached tokens out.
        spend.input += spend.cache_read + spend.cache_write
    status = get(sc.TASKSPAN_COST_STATUS)
    spend.partial = status == sc.TASKSPAN_COST_STATUS_PARTIAL
    spend.is_input_only = status == sc.TASKSPAN_COST_STATUS_INPUT_ONLY
    spend.has_input = not attributes.keys().isdisjoint(_INPUT)
    spend.has_output = not (spend.is_input_only or attributes.keys().isdisjoint(_OUTPUT))
    if spend.usd is not None:
        return spend
    if status == sc.TASKSPAN_COST_STATUS_UNPRICED:
        spend.unpriced = True
    elif not (spend.input or spend.output):
        spend.unpriced = expects_usage
    elif spend.partial:
        spend.unpriced = True
    else:
        # The SDK reports compaction apart from the usage, though it is billed.
        spend.input += read_count(attributes, ("anthropic.usage.compaction.input_tokens",))
        spend.output += read_count(attributes, ("anthropic.usage.compaction.output_tokens",))
        spend.bill = _pricing_inputs(attributes, spend.cache_write)
    return spend


def _pricing_inputs(attributes: Mapping[str, Any], cache_write: int) -> _PricingInputs:
    get = attributes.get
    requested = get(sc.GEN_AI_REQUEST_MODEL) or ""
    cache_write_1h = read_count(attributes, (sc.ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_1H_INPUT_TOKENS,))
    return _PricingInputs(
        model=intern(str(get(sc.GEN_AI_RESPONSE_MODEL) or requested)),
        requested=intern(str(requested)),
        provider=intern(str(get(sc.GEN_AI_PROVIDER_NAME) or "anthropic").lower()),
        cache_write_1h=min(cache_write, cache_write_1h),
        batch=get(sc.ANTHROPIC_RESPONSE_SERVICE_TIER) == "batch",
    )


def read_unattributed(attributes: Mapping[str, Any]) -> Totals | None:
    """What an agent used beyond what the spans below it say."""
    if _UNATTRIBUTED.isdisjoint(attributes):
        return None
    counts: dict[str, Any] = {field: read_count(attributes, (name,)) for field, name in UNATTRIBUTED_NAMES.items()}
    counts["cost_usd"] = amount(attributes.get(sc.TASKSPAN_UNATTRIBUTED_COST_USD)) or 0.0
    return Totals(**counts)


def read_charges(total: object, names: Sequence[str], amounts: Sequence[str]) -> tuple[Charge, ...]:
    """Read a step's charges. If a back end has dropped or cut the arrays, their total stands as one charge."""
    usd = amount(total) or 0.0
    charges = tuple(Charge(intern(name), amount(text) or 0.0) for name, text in zip(names, amounts, strict=False))
    if math.isclose(sum(charge.usd for charge in charges), usd, abs_tol=1e-9):
        return charges
    return (Charge("_OTHER", usd),)


def price(spend: Spend, started: int) -> None:
    """Work out the cost of a call whose span carries none, at the rates of the day on which the call started."""
    bill = spend.bill
    if bill is None:
        return
    tokens = Tokens(spend.input, spend.output, spend.cache_read, spend.cache_write, bill.cache_write_1h)
    spend.usd = _price_now(bill, tokens, started).usd
    spend.unpriced = spend.usd is None
    spend.bill = None


def listed_rates(attributes: Mapping[str, Any], tokens: Tokens, started: int) -> tuple[float, ...]:
    """The rates at which `price` would price a call, in US dollars a million tokens. Empty for an unknown model."""
    return _price_now(_pricing_inputs(attributes, tokens.cache_write), tokens, started).rates


def _price_now(bill: _PricingInputs, tokens: Tokens, started: int) -> "CallPrice":
    from taskspan._pricing.prices import price_file

    usage = Usage(((None, tokens),), tokens, tokens, batch=bill.batch)
    prices = _prices(price_file())
    return prices.cost(usage, model=bill.model, requested=bill.requested, provider=bill.provider, at=started / 1e9)


@lru_cache(maxsize=1)
def _prices(path: str | None) -> "Prices":
    """Load the price catalogue, with the user's price file at `path` if there is one."""
    from taskspan._pricing.prices import read_prices

    try:
        return read_prices(path)
    except ValueError as error:
        raise ReadError(f"TASKSPAN_PRICES: {error}") from None


def read_count(attributes: Mapping[str, Any], names: tuple[str, ...]) -> int:
    """Return the count under the first of `names` that is present, or 0 if there is no valid count."""
    for name in names:
        if name in attributes:
            value = attributes[name]
            if type(value) is int and 0 <= value < 2**63:
                return value
            return int(amount(value) or 0)
    return 0


def amount(value: Any) -> float | None:
    """Return a finite number that is not negative, or `None`. Some routes, such as Zipkin's, make numbers strings."""
    if value is None:
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and 0 <= number < 2**63 else None
