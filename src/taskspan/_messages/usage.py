"""Token counts, read from the `usage` object of a response."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

REPORTED_ITERATIONS = ("message", "fallback_message")
_MOST_TOKENS = 10**12


class Tokens(NamedTuple):
    """Token counts. `input` includes cache reads and writes, and `cache_write` includes the one-hour writes."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0


class Usage(NamedTuple):
    """What a call was billed for."""

    iterations: tuple[tuple[str | None, Tokens], ...]
    """Each sampling pass, with its model where that is not the response's."""

    reported: Tokens
    """What `gen_ai.usage.*` means: without compaction and advisor iterations."""

    billed: Tokens
    web_searches: int = 0
    fast: bool = False
    batch: bool = False
    us_only: bool = False


def read_usage(usage: object) -> Usage | None:
    """Read a response's `usage` object.

    Return `None` if it is missing or unusable, as a gateway's may be. What is unknown must not count as 0.
    """
    try:
        return _read_usage(usage) if isinstance(usage, dict) else None
    except ValueError:
        return None


def _read_usage(usage: Mapping[str, Any]) -> Usage:
    main: list[tuple[str | None, Tokens]] = []
    hidden: list[tuple[str | None, Tokens]] = []
    for entry in iterations(usage):
        iteration = (entry.get("model"), _tokens(entry))
        if entry.get("type") in REPORTED_ITERATIONS:
            main.append(iteration)
        else:
            hidden.append(iteration)
    if not main:
        # With no `message` iteration, the top level is the only account of the main pass.
        main = [(None, _tokens(usage))]
    if len(main) == 1:
        _, reported = main[0]
    else:
        reported = add(tokens for _, tokens in main)
    billed = reported
    if hidden:
        billed = add([reported, *(tokens for _, tokens in hidden)])
    return Usage(
        (*main, *hidden),
        reported,
        billed=billed,
        web_searches=_count(usage.get("server_tool_use"), "web_search_requests"),
        fast=usage.get("speed") == "fast",
        batch=usage.get("service_tier") == "batch",
        us_only=usage.get("inference_geo") == "us",
    )


def iterations(usage: Mapping[str, Any]) -> list[dict[str, Any]]:
    entries = usage.get("iterations")
    if not isinstance(entries, list):
        return []
    return [entry for entry in entries if isinstance(entry, dict)]


def add(counts: Iterable[Tokens]) -> Tokens:
    """Add token counts field by field."""
    terms = list(counts)
    if len(terms) == 1:
        return terms[0]
    columns = zip(*terms, strict=True)
    return Tokens(*map(sum, columns))


def _tokens(usage: Mapping[str, Any]) -> Tokens:
    if usage.get("input_tokens") is None or usage.get("output_tokens") is None:
        raise ValueError("the usage has no token counts")
    read = _count(usage, "cache_read_input_tokens")
    write = _count(usage, "cache_creation_input_tokens")
    # The split by lifetime can disagree with the total, which is the figure billed.
    write_1h = min(write, _count(usage.get("cache_creation"), "ephemeral_1h_input_tokens"))
    all_input = _count(usage, "input_tokens") + read + write
    return Tokens(all_input, _count(usage, "output_tokens"), read, write, write_1h)


def _count(fields: object, name: str) -> int:
    """Read one count. A missing count is 0, and a value that cannot be a count raises `ValueError`."""
    value = fields.get(name) if isinstance(fields, dict) else None
    if type(value) is int and 0 <= value < _MOST_TOKENS:
        return value
    if value is None:
        return 0
    # Gateways send whole numbers as floats or as strings.
    number = float(value) if type(value) in (float, str) else -1.0
    if not (0 <= number < _MOST_TOKENS and number.is_integer()):
        raise ValueError(f"{name} is no count")
    return int(number)
