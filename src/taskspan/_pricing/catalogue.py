"""List prices, from the `genai-prices` library, and the ids under which it knows a model."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any, NamedTuple

USD_PER_SEARCH = 0.01

_COLUMNS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok", "cache_write_1h_mtok")
_SELLERS = {
    "aws.bedrock": "aws",
    "azure.ai.inference": "azure",
    "azure.ai.openai": "azure",
    "gcp.gemini": "google",
    "gcp.gen_ai": "google",
    "gcp.vertex_ai": "google",
    "x_ai": "x-ai",
}
# Matches the end of "claude-haiku-4-5-20251001", and of Vertex AI's "claude-haiku-4-5@20251001".
_DATE_SUFFIX = re.compile(r"[-@]\d{8}$")
_VERSION = r"""
    (?P<major> \d{1,2} )
    (?: [-.] (?P<minor> \d{1,2} ) )?
    (?! \d )  # The first digits of a date are not a version.
"""
# Matches "claude-sonnet-4-5".
_FAMILY_FIRST = re.compile(rf"claude- (?P<family> [a-z]+ ) - {_VERSION}", re.VERBOSE)
# Matches "claude-3-7-sonnet" and "claude-4.5-sonnet".
_VERSION_FIRST = re.compile(rf"claude- {_VERSION} - (?P<family> [a-z]+ )", re.VERBOSE)

Rates = tuple[float | None, ...]
"""US dollars a million tokens: input, output, cache read, 5-minute and 1-hour cache write. `None` if not known."""


class Tariff(NamedTuple):
    """All the rates of one model."""

    tiers: tuple[tuple[int, Rates], ...]
    """The rates for a prompt of more than so many tokens, highest first."""

    per_search: float = USD_PER_SEARCH
    per_request: float = 0.0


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
    """Return the ids to look a model up by, best first.

    `requested` is the model in the request. `is_main` says that `model` answered it, and was not an advisor, say.
    """
    plain = _without_gateway(model)
    if provider != "aws.bedrock" and "anthropic." not in requested:
        return (model,) if plain == model else (model, plain)
    # On Bedrock only the request's id says whether the regional rate applies.
    prefix, vendor, name = requested.rpartition("/")[2].partition("anthropic.")
    if not vendor:
        return (requested, model) if is_main else (model,)
    if is_main and (undated(plain) in name or model == requested):
        return (requested, prefix + vendor + name, model)
    bedrock_id = prefix + vendor + plain
    return (bedrock_id, f"{bedrock_id}-v1:0", model)


def provider_and_id(model: str) -> tuple[str | None, str]:
    """Tell the provider from a model's id, such as `gpt-4o` or `openai/gpt-4o`, and give the id without that prefix."""
    prefix, _, rest = model.partition("/")
    if rest:
        try:
            snapshot().find_provider_model(rest, None, prefix, None)
        except LookupError:
            pass
        else:
            return prefix, rest
    try:
        return snapshot().find_provider(model.lower(), None, None).id, model
    except LookupError:
        return None, model


def undated(model: str) -> str:
    return _DATE_SUFFIX.sub("", model)


def version_of(model: str) -> tuple[int, int] | None:
    """(4, 5) for `claude-sonnet-4-5`, however the id is spelled."""
    match = _FAMILY_FIRST.search(model) or _VERSION_FIRST.search(model)
    if not match:
        return None
    return int(match["major"]), int(match["minor"] or 0)


def _without_gateway(model: str) -> str:
    """Anthropic's id for a gateway's name, such as `openrouter/anthropic/claude-4.5-sonnet`.

    A name with any other suffix is left as it is, since that may stand for another price, as `:free` does.
    """
    name = model.rpartition("/")[2].removesuffix("[1m]")
    base = undated(name)
    match = _FAMILY_FIRST.fullmatch(base) or _VERSION_FIRST.fullmatch(base)
    if not match:
        return model
    family = match["family"]
    version = match["major"]
    if match["minor"]:
        version += f"-{match['minor']}"
    date = name.removeprefix(base).replace("@", "-")
    # Up to Claude 3.7 the version came before the family.
    if int(match["major"]) < 4:
        return f"claude-{version}-{family}{date}"
    return f"claude-{family}-{version}{date}"


def listed(ids: tuple[str, ...], provider: str, at: datetime, fast: bool) -> Tariff | None:
    """Return the list price of the first of `ids` that the library knows, as of the time `at`."""
    for name in ids:
        # The cloud platforms sell at Anthropic's list price, and their own entries lack tiers and one-hour writes.
        sellers = ("aws",) if "anthropic." in name else ("anthropic", _SELLERS.get(provider, provider))
        for seller in sellers:
            try:
                _, info = snapshot().find_provider_model(name, None, seller or None, None)
            except LookupError:
                continue
            # The library matches by prefix, and so takes a new `opus-5-9` for `opus-5`.
            wanted_version = version_of(name)
            listed_version = version_of(info.id)
            if wanted_version and listed_version and wanted_version != listed_version:
                continue
            price = info.get_prices(at, {"speed": "fast"} if fast else None)
            # Fast mode costs several times as much, so the standard rate would be a wrong number.
            if fast and price == info.get_prices(at):
                return None
            return _tariff(price)
    return None


def _tariff(price: Any) -> Tariff:
    """Convert the library's price, where each kind of token has its own tiers, to one list of tiers."""
    columns = [getattr(price, name) for name in _COLUMNS]
    starts = {0}
    for column in columns:
        starts.update(tier.start for tier in getattr(column, "tiers", ()))
    tiers = []
    for start in sorted(starts, reverse=True):
        rates = tuple(_rate(column, start) for column in columns)
        tiers.append((start, rates))
    per_thousand = price.web_searches_kcount
    per_search = float(per_thousand) / 1000 if per_thousand else USD_PER_SEARCH
    per_request = float(price.requests_kcount or 0) / 1000
    return Tariff(tuple(tiers), per_search, per_request)


def _rate(column: Any, start: int) -> float | None:
    """Return the rate of one kind of token, for a prompt of more than `start` tokens."""
    if column is None:
        return None
    if not hasattr(column, "tiers"):
        return float(column)
    for tier in reversed(column.tiers):
        if tier.start <= start:
            return float(tier.price)
    return float(column.base)
