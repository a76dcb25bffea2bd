"""List prices, from the `genai-prices` library, and the ids under which it knows a model."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

USD_PER_SEARCH = 0.01

_COLUMNS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_SELLERS = {"aws.bedrock": "aws", "gcp.vertex_ai": "google", "gcp.gemini": "google", "azure.ai.openai": "azure"}
_DATE_SUFFIX = re.compile(r"[-@]\d{8}$")
_VERSION = r"(?P<major>\d{1,2})(?:[-.](?P<minor>\d{1,2}))?(?!\d)"
_SPELLINGS = (rf"claude-(?P<family>[a-z]+)-{_VERSION}", rf"claude-{_VERSION}-(?P<family>[a-z]+)")

Rates = tuple[float | None, ...]
"""US dollars a million tokens: input, output, cache read, 5-minute and 1-hour cache write. `None` if not known."""


class Tariff(NamedTuple):
    tiers: tuple[tuple[int, Rates], ...]
    """The rates for a prompt of more than so many tokens, highest first."""

    per_search: float = USD_PER_SEARCH


def snapshot() -> Any:
    """The library's data in force: what it was installed with, or what its updater has fetched for the host."""
    return _library().get_snapshot()


@cache
def _library() -> Any:
    # Imported on use, since the command line seldom needs it.
    from genai_prices import data_snapshot

    return data_snapshot


def load() -> None:
    """Pay for the import and the first look-up now, so that no model call does."""
    listed(ids_of("claude-haiku-4-5", "", True, "anthropic"), "anthropic", datetime.now(UTC), fast=False)


def ids_of(model: str, requested: str, is_main: bool, provider: str) -> tuple[str, ...]:
    """The ids to look a model up by, best first. `is_main` says that it is the one that answered the request."""
    plain = _without_gateway(model)
    if provider != "aws.bedrock" and "anthropic." not in requested:
        return (model,) if plain == model else (model, plain)
    # On Bedrock only the request's id says whether the regional rate applies.
    prefix, found, name = requested.rpartition("/")[2].partition("anthropic.")
    if not found:
        return (requested, model) if is_main else (model,)
    if is_main and (undated(plain) in name or model == requested):
        return (requested, prefix + found + name, model)
    return (f"{prefix}{found}{plain}", f"{prefix}{found}{plain}-v1:0", model)


def undated(model: str) -> str:
    return _DATE_SUFFIX.sub("", model)


def version_of(model: str) -> tuple[int, int] | None:
    """(4, 5) for `claude-sonnet-4-5`, however the id is spelled."""
    found = re.search(_SPELLINGS[0], model) or re.search(_SPELLINGS[1], model)
    return (int(found["major"]), int(found["minor"] or 0)) if found else None


def _without_gateway(model: str) -> str:
    """Anthropic's id for a gateway's name, such as `openrouter/anthropic/claude-4.5-sonnet`.

    A name with any other suffix is left as it is, since that may stand for another price, as `:free` does.
    """
    name = model.rpartition("/")[2].removesuffix("[1m]")
    base = undated(name)
    if not (found := re.fullmatch(_SPELLINGS[0], base) or re.fullmatch(_SPELLINGS[1], base)):
        return model
    version = "-".join(filter(None, found.group("major", "minor")))
    # Up to Claude 3.7 the version came before the family.
    words = (version, found["family"]) if int(found["major"]) < 4 else (found["family"], version)
    return "-".join(("claude", *words)) + name[len(base) :].replace("@", "-")


def listed(ids: tuple[str, ...], provider: str, at: datetime, fast: bool) -> Tariff | None:
    for name in ids:
        # The cloud platforms sell at Anthropic's list price, and their own entries lack tiers and one-hour writes.
        sellers = ("aws",) if "anthropic." in name else ("anthropic", _SELLERS.get(provider, provider))
        for seller in sellers:
            try:
                _, info = snapshot().find_provider_model(name, None, seller or None, None)
            except LookupError:
                continue
            # The library matches by prefix, and so takes a new `opus-5-9` for `opus-5`.
            asked, entry = version_of(name), version_of(info.id)
            if asked and entry and asked != entry:
                continue
            price = info.get_prices(at, {"speed": "fast"} if fast else None)
            # Fast mode costs several times as much, so the standard rate would be a wrong number.
            return None if fast and price == info.get_prices(at) else _tariff(price)
    return None


def _tariff(price: Any) -> Tariff:
    columns = [getattr(price, name) for name in _COLUMNS]
    starts = {0} | {tier.start for column in columns for tier in getattr(column, "tiers", ())}
    tiers = tuple((start, tuple(_rate(column, start) for column in columns)) for start in sorted(starts, reverse=True))
    per_thousand = price.web_searches_kcount
    return Tariff(tiers, float(per_thousand) / 1000 if per_thousand else USD_PER_SEARCH)


def _rate(column: Any, start: int) -> float | None:
    if not hasattr(column, "tiers"):
        return None if column is None else float(column)
    return float(next((tier.price for tier in reversed(column.tiers) if tier.start <= start), column.base))
