"""The CLI's running total for each model, and the part of its growth that no model call has shown."""

from typing import Any, NamedTuple

from taskspan._messages.usage import Usage, read_usage
from taskspan._pricing.prices import Prices
from taskspan._sources.counts import Counts


class Remainder(NamedTuple):
    """Usage of one model that is on no span, as `Unattributed.add_sum` takes it."""

    model: str
    usage: Usage
    longest_prompt: int


class _Seen:
    """What the calls of one model have shown, and the running total has not been checked against."""

    def __init__(self) -> None:
        self.counts = Counts()
        self.longest_prompt = 0
        self.modes: set[tuple[bool, bool]] = set()
        """Whether a call was fast, and whether it was kept in the US. Both raise its price."""


class RunningTotal:
    """Compares each total that the CLI reports with the total before and with the calls seen in between.

    `is_known` says whether the total starts from zero. If not, the first total that is reported is only a starting
    point.
    """

    def __init__(self, is_known: bool) -> None:
        self._last: dict[str, Counts] | None = {} if is_known else None
        self._seen: dict[str, _Seen] = {}

    def start_from_zero(self) -> None:
        self._last = {}
        self._seen = {}

    def saw(self, model: str, more: Counts, usage: Usage | None = None) -> None:
        """Note tokens that have been counted. `usage` is that of the one call that they belong to."""
        seen = self._seen.setdefault(model, _Seen())
        seen.counts = seen.counts.plus(more)
        if usage:
            seen.longest_prompt = max(seen.longest_prompt, usage.billed.input)
            seen.modes.add((usage.fast, usage.us_only))

    def has_grown_to(self, reported: dict[str, Counts]) -> bool:
        """Whether the growth is known. It is not after a resume, or if the total is missing or fell."""
        if self._last is None or not reported:
            return False
        for name, last in self._last.items():
            decrease = last.beyond(reported.get(name, Counts()))
            if any(decrease):
                return False
        return True

    def skip_to(self, reported: dict[str, Counts]) -> None:
        """Take a total as the new starting point, without counting its growth.

        The zeros of a crash are no new starting point: the next total still includes all that came before.
        """
        if reported:
            self._last = reported
            self._seen = {}

    def advance_to(self, reported: dict[str, Counts], is_busy: bool) -> tuple[list[Remainder], bool]:
        """Return the growth that no call has shown, and whether that can be priced exactly.

        `is_busy` says that a subagent is still running. It may have shown a call that only the next total will
        include.
        """
        last = self._last or {}
        self._last = reported
        growth = {name: counts.beyond(last.get(name, Counts())) for name, counts in reported.items()}
        seen_as: dict[str, _Seen] = {}
        is_exact = True
        for model, seen in list(self._seen.items()):
            name = _name_in(growth, model, seen.counts)
            if name:
                # The growth and the calls cancel out. Each keeps what it has beyond the other.
                grown = growth[name]
                growth[name] = grown.beyond(seen.counts)
                seen.counts = seen.counts.beyond(grown)
                seen_as[name] = seen
            if not is_busy:
                # A call that the total lacks was cut off, and what it had produced is not known.
                if any(seen.counts):
                    is_exact = False
                del self._seen[model]
        remainders = []
        for name, counts in growth.items():
            seen = seen_as.get(name, _Seen())
            # The total does not say how long a cache write lasts, so it is priced as the cheaper kind.
            if counts.cache_write:
                is_exact = False
            # Nor does it say which of the calls' modes the remainder was used in.
            if len(seen.modes) > 1 and any(counts):
                is_exact = False
            remainders.append(_remainder(name, counts, seen))
        return remainders, is_exact

    def count_now(self, model: str, counts: Counts) -> Remainder:
        """Take `counts` out of the next growth, to count them now."""
        self.saw(model, counts)
        return _remainder(model, counts, self._seen[model])


def read_total(model_usage: Any) -> dict[str, Counts]:
    """Read a result's `modelUsage`, without the models that used nothing. An unreadable total is empty."""
    if not isinstance(model_usage, dict):
        return {}
    total: dict[str, Counts] = {}
    for name, entry in model_usage.items():
        usage = {
            "input_tokens": entry.get("inputTokens"),
            "output_tokens": entry.get("outputTokens"),
            "cache_read_input_tokens": entry.get("cacheReadInputTokens"),
            "cache_creation_input_tokens": entry.get("cacheCreationInputTokens"),
            "server_tool_use": {"web_search_requests": entry.get("webSearchRequests")},
        }
        parsed = read_usage(usage)
        if parsed is None:
            return {}
        counts = Counts.of(parsed)
        if any(counts):
            model = model_name(name)
            total[model] = counts.plus(total.get(model, Counts()))
    return total


def canonical_names(model_usage: Any, prices: Prices) -> dict[str, str]:
    """Map each name in `modelUsage` that has no price, such as an inference profile's, to the model behind it."""
    if not isinstance(model_usage, dict):
        return {}
    names = {}
    for name, entry in model_usage.items():
        canonical = entry.get("canonicalModel")
        if canonical and prices.lacking([model_name(name)]):
            names[model_name(name)] = model_name(canonical)
    return names


def model_name(name: object) -> str:
    """Return a model's name without the CLI's suffix for a context size, as in `claude-sonnet-4-6[1m]`."""
    return str(name).partition("[")[0]


def _name_in(growth: dict[str, Counts], model: str, counts: Counts) -> str | None:
    """Return the total's name for a call's model: the same name, a similar one, or one that has grown enough.

    The total names a model as it was asked for, which may be an alias or a cloud's id. A call has the API's name.
    """
    if model in growth:
        return model
    alike = (name for name in growth if model in name.replace("@", "-") or name in model)
    large_enough = (name for name, grown in growth.items() if not any(counts.beyond(grown)))
    return next(alike, None) or next(large_enough, None)


def _remainder(model: str, counts: Counts, seen: _Seen) -> Remainder:
    """Return the counts as usage. If the model's calls ran in several modes, standard speed is preferred."""
    fast, us_only = min(seen.modes, default=(False, False))
    usage = counts.as_usage()._replace(fast=fast, us_only=us_only)
    return Remainder(model, usage, seen.longest_prompt)
