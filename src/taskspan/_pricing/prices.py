"""What a response cost, at the user's own rates where there are any, and otherwise at list prices.

The user gives rates as a mapping, or as a TOML file with a table for each model. `read_prices` checks them.
"""

import math
import os
import time
import tomllib
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from taskspan._base.environment import variable
from taskspan._messages.usage import Tokens, Usage
from taskspan._pricing import catalogue
from taskspan._pricing.catalogue import Rates, Tariff

RATE_NAMES = ("input", "output", "cache_read", "cache_write_5m", "cache_write_1h")

_BATCH_FACTOR = 0.5
_REGIONAL_FACTOR = 1.1
_US_ONLY_COSTS_MORE_SINCE = (4, 6)
_VERTEX_REGIONS_COST_MORE_SINCE = (4, 5)


class CallPrice(NamedTuple):
    """The dollars spent on each model. `usd` is their sum, or `None` if `unpriced` names any model."""

    by_model: dict[str, float]
    unpriced: tuple[str, ...]
    usd: float | None
    rates: tuple[float, ...] = ()
    """The rates of the pass that answered, in the order of `RATE_NAMES`, up to the first that is not known."""

    fees_usd: float = 0.0
    """The part of `usd` that paid for web searches."""


class Prices:
    """Prices calls. `own` has rates by model, under the names in `RATE_NAMES`."""

    def __init__(self, own: Mapping[str, Mapping[str, float]] | None = None) -> None:
        self.own: dict[str, Rates] = {}
        for model, rates in (own or {}).items():
            self.own[model.lower()] = tuple(rates.get(name) for name in RATE_NAMES)
        self._tariff = lru_cache(maxsize=512)(self._resolve)
        self._snapshot: object = None

    def cost(
        self, usage: Usage, *, model: str, requested: str, provider: str, at: float, region: str | None = None
    ) -> CallPrice:
        """Price each iteration at its own model. `model` is the response's, and `at` is in Unix seconds."""
        snapshot = catalogue.snapshot()
        if snapshot is not self._snapshot:
            self._tariff.cache_clear()
            self._snapshot = snapshot
        by_model: dict[str, float] = {}
        unpriced = []
        searches = usage.web_searches
        main_rates: tuple[float, ...] = ()
        fees_usd = 0.0
        # Rates change by the day or by the hour of the day, never faster.
        hour = int(at // 3600)
        for pass_model, tokens in usage.iterations:
            name = pass_model or model
            is_main = name == model
            fast = usage.fast and is_main
            tariff = self._tariff(name, requested, is_main, provider, region, fast, usage.batch, usage.us_only, hour)
            usd = _charge(tariff, tokens) if tariff else None
            if tariff is None or usd is None:
                unpriced.append(name)
                continue
            by_model[name] = by_model.get(name, 0.0) + usd + searches * tariff.per_search + tariff.per_request
            if is_main and not main_rates:
                main_rates = _known(_rates_for(tariff, tokens))
            fees_usd += searches * tariff.per_search
            searches = 0  # The call's searches are charged once.
        if unpriced:
            return CallPrice(by_model, tuple(unpriced), None)
        # To twelve places, by arithmetic: `round(x, 12)` goes through decimal text.
        total = round(sum(by_model.values()) * 1e12) / 1e12
        return CallPrice(by_model, (), total, main_rates, fees_usd)

    def lacking(self, models: Iterable[str]) -> list[str]:
        """Return the models whose calls to Anthropic's API would have no price."""
        tokens = Tokens(input=1, output=1)
        usage = Usage(iterations=((None, tokens),), reported=tokens, billed=tokens)
        now = time.time()
        unpriced = []
        for name in models:
            price = self.cost(usage, model=name, requested=name, provider="anthropic", at=now)
            if price.unpriced:
                unpriced.append(name)
        return unpriced

    def _own_rates(self, ids: tuple[str, ...]) -> Rates | None:
        """Find the user's rates for a model. An exact id wins over an id without its date."""
        undated_ids = tuple(map(catalogue.undated, ids))
        for name in ids + undated_ids:
            if name in self.own:
                return self.own[name]
        return None

    def _resolve(
        self,
        model: str,
        requested: str,
        is_main: bool,
        provider: str,
        region: str | None,
        fast: bool,
        batch: bool,
        us_only: bool,
        hour: int,
    ) -> Tariff | None:
        """Work out the tariff for one kind of call, with its discount and premium. `_tariff` caches this."""
        ids = catalogue.ids_of(model.lower(), requested.lower(), is_main, provider)
        at = datetime.fromtimestamp(hour * 3600, UTC)
        listed = catalogue.listed(ids, provider, at, fast)
        tariff = listed
        own = self._own_rates(ids)
        if own is None and is_main and listed is None:
            # A gateway's or a deployment's name for a model that nobody else knows.
            own = self.own.get(requested.lower())
        if own is not None:
            tariff = _negotiated(own, listed, catalogue.listed(ids, provider, at, fast=False), fast)
        if tariff is None:
            return None
        factor = _BATCH_FACTOR if batch else 1.0
        if _costs_more_for_its_region(model.lower(), provider, region, us_only):
            factor *= _REGIONAL_FACTOR
        return tariff._replace(tiers=tuple((start, _scaled(rates, factor)) for start, rates in tariff.tiers))


def _costs_more_for_its_region(model: str, provider: str, region: str | None, us_only: bool) -> bool:
    """Whether the regional premium applies. Bedrock's regions have their own ids and list prices instead."""
    version = catalogue.version_of(model)
    if provider == "gcp.vertex_ai" and region not in (None, "global"):
        return version is None or version >= _VERTEX_REGIONS_COST_MORE_SINCE
    return us_only and (version is None or version >= _US_ONLY_COSTS_MORE_SINCE)


def _negotiated(own: Rates, listed: Tariff | None, standard: Tariff | None, fast: bool) -> Tariff | None:
    """Make a tariff of the user's rates, flat at any prompt length. A missing rate keeps its listed ratio to input.

    `listed` is the list price at the call's speed, and `standard` that at standard speed.
    """
    if standard is None:
        return Tariff(((0, own),))
    if listed is None:
        return None
    # The last tier is the one for short prompts, and the first of its rates is for input.
    _, standard_rates = standard.tiers[-1]
    _, listed_rates = listed.tiers[-1]
    standard_input = standard_rates[0]
    ratio = 1.0
    premium = 1.0
    if standard_input:
        ratio = (own[0] or 0.0) / standard_input
        if fast:
            premium = (listed_rates[0] or 0.0) / standard_input
    defaults = _scaled(standard_rates, ratio)
    rates = tuple(default if rate is None else rate for rate, default in zip(own, defaults, strict=True))
    return Tariff(((0, _scaled(rates, premium)),), listed.per_search, listed.per_request)


def _scaled(rates: Rates, factor: float) -> Rates:
    return tuple(None if rate is None else rate * factor for rate in rates)


def _rates_for(tariff: Tariff, tokens: Tokens) -> Rates:
    """Return the rates of the highest tier that the prompt reaches, or else those of the last tier."""
    for start, rates in tariff.tiers:
        if tokens.input > start:
            return rates
    return rates


@lru_cache(maxsize=64)
def _known(rates: Rates) -> tuple[float, ...]:
    """Return the rates before the first that is unknown, without the noise that a discount leaves in their digits."""
    known = []
    for rate in rates:
        if rate is None:
            break
        known.append(round(float(rate), 12))
    return tuple(known)


def _charge(tariff: Tariff, tokens: Tokens) -> float | None:
    """Return the cost of `tokens` in dollars, or `None` if some kind of token was used that has no rate."""
    rates = _rates_for(tariff, tokens)
    uncached = tokens.input - tokens.cache_read - tokens.cache_write
    counts = (
        uncached,
        tokens.output,
        tokens.cache_read,
        tokens.cache_write - tokens.cache_write_1h,
        tokens.cache_write_1h,
    )
    total = 0.0
    for count, rate in zip(counts, rates, strict=True):
        if count:
            if rate is None:
                return None
            total += count * rate
    return total / 1e6


PriceSource = Mapping[str, Mapping[str, float]] | str | os.PathLike[str]


def price_file() -> str | None:
    """The path that `TASKSPAN_PRICES` names, if it is set."""
    return variable("TASKSPAN_PRICES") or None


def read_prices(source: PriceSource | None) -> Prices:
    """Read and check the user's rates. A `ValueError` says what is wrong with them."""
    if source is None:
        return Prices()
    if isinstance(source, Mapping):
        return Prices({model: _checked(model, rates) for model, rates in source.items()})
    if not isinstance(source, str | os.PathLike):
        raise ValueError(f"prices must be a mapping by model or the path of a TOML file, not {type(source).__name__}")
    try:
        return read_prices(tomllib.loads(Path(source).expanduser().read_text(encoding="utf-8-sig")))
    except UnicodeDecodeError:
        raise ValueError(f"prices file {source}: save it as UTF-8") from None
    except (OSError, ValueError) as error:
        raise ValueError(f"prices file {source}: {error}") from None


def _checked(model: object, rates: Any) -> Mapping[str, float]:
    allowed = f"{', '.join(RATE_NAMES)}, in USD a million tokens"
    if not isinstance(model, str) or not isinstance(rates, Mapping):
        raise ValueError(f"the prices of {model!r} must be a table of {allowed}")
    for name, rate in rates.items():
        if isinstance(rate, Mapping):
            raise ValueError(f'{model}.{name} is a nested table: quote a model id that has dots, as in ["a.b"]')
        if name not in RATE_NAMES:
            raise ValueError(f"{model!r} has the unknown rate {name!r}; the rates are {allowed}")
        is_number = isinstance(rate, int | float) and not isinstance(rate, bool)
        if not is_number or not math.isfinite(rate) or rate < 0:
            raise ValueError(f"the {name} rate of {model!r} must be a number of 0 or more, not {rate!r}")
    missing = [name for name in ("input", "output") if name not in rates]
    if missing:
        raise ValueError(f"{model!r} lacks its {' and '.join(missing)} rate; the rates are {allowed}")
    return dict(rates)
