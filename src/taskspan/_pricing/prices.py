"""What a response cost: the user's rates first, then the list prices.

The user's own rates, checked: a mapping, or a TOML file with a table for each model.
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
    by_model: dict[str, float]
    unpriced: tuple[str, ...]
    usd: float | None


class Prices:
    """Prices calls. `own` has rates by model, under the names in `RATE_NAMES`."""

    def __init__(self, own: Mapping[str, Mapping[str, float]] | None = None) -> None:
        self.own = {model.lower(): tuple(map(rates.get, RATE_NAMES)) for model, rates in (own or {}).items()}
        self._tariff = lru_cache(maxsize=512)(self._resolve)
        self._snapshot: object = None

    def cost(
        self, usage: Usage, *, model: str, requested: str, provider: str, at: float, region: str | None = None
    ) -> CallPrice:
        """Price each iteration at its own model. `model` is the response's, and `at` is in Unix seconds."""
        if (snapshot := catalogue.snapshot()) is not self._snapshot:
            self._tariff.cache_clear()
            self._snapshot = snapshot
        by_model: dict[str, float] = {}
        unpriced = []
        searches = usage.web_searches
        # Rates change by the day or by the hour of the day, never faster.
        hour = int(at // 3600)
        for own_model, tokens in usage.iterations:
            name = own_model or model
            is_main = name == model
            fast = usage.fast and is_main
            tariff = self._tariff(name, requested, is_main, provider, region, fast, usage.batch, usage.us_only, hour)
            usd = _charge(tariff, tokens) if tariff else None
            if tariff is None or usd is None:
                unpriced.append(name)
                continue
            by_model[name] = by_model.get(name, 0.0) + usd + searches * tariff.per_search
            searches = 0
        # To twelve places, by arithmetic: `round(x, 12)` goes through decimal text.
        return CallPrice(by_model, tuple(unpriced), None if unpriced else round(sum(by_model.values()) * 1e12) / 1e12)

    def lacking(self, models: Iterable[str]) -> list[str]:
        """Those of `models` whose calls to Anthropic's API would have no cost."""
        tokens = Tokens(input=1, output=1)
        usage, now = Usage(((None, tokens),), tokens, tokens), time.time()
        return [
            name for name in models if self.cost(usage, model=name, requested=name, provider="anthropic", at=now)[1]
        ]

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
        ids = catalogue.ids_of(model.lower(), requested.lower(), is_main, provider)
        at = datetime.fromtimestamp(hour * 3600, UTC)
        tariff = listed = catalogue.listed(ids, provider, at, fast)
        own = next((self.own[name] for name in (*ids, *map(catalogue.undated, ids)) if name in self.own), None)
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
    """Bedrock's regions are not here: they have model ids, and so list prices, of their own."""
    version = catalogue.version_of(model)
    if provider == "gcp.vertex_ai" and region not in (None, "global"):
        return version is None or version >= _VERTEX_REGIONS_COST_MORE_SINCE
    return us_only and (version is None or version >= _US_ONLY_COSTS_MORE_SINCE)


def _negotiated(own: Rates, listed: Tariff | None, standard: Tariff | None, fast: bool) -> Tariff | None:
    """The user's rates, flat at any prompt length. One left out keeps its listed ratio to the input rate.

    `listed` is the list price at the call's speed, and `standard` that at standard speed.
    """
    if standard is None:
        return Tariff(((0, own),))
    if listed is None:
        return None
    base, own_input = standard.tiers[-1][1], own[0] or 0.0
    ratio = own_input / base[0] if base[0] else 1.0
    rates = tuple(other if mine is None else mine for mine, other in zip(own, _scaled(base, ratio), strict=True))
    premium = (listed.tiers[-1][1][0] or 0.0) / base[0] if fast and base[0] else 1.0
    return Tariff(((0, _scaled(rates, premium)),), listed.per_search)


def _scaled(rates: Rates, factor: float) -> Rates:
    return tuple(None if rate is None else rate * factor for rate in rates)


def _charge(tariff: Tariff, tokens: Tokens) -> float | None:
    """`None` when tokens of some kind were used that have no rate."""
    for start, rates in tariff.tiers:  # noqa: B007
        if tokens.input > start:
            break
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
    """Raises `ValueError`, saying what to mend."""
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
        if isinstance(rate, bool) or not isinstance(rate, int | float) or not (math.isfinite(rate) and rate >= 0):
            raise ValueError(f"the {name} rate of {model!r} must be a number of 0 or more, not {rate!r}")
    if missing := [name for name in ("input", "output") if name not in rates]:
        raise ValueError(f"{model!r} lacks its {' and '.join(missing)} rate; the rates are {allowed}")
    return dict(rates)
