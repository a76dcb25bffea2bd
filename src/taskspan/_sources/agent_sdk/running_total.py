"""The CLI's running total for each model, and the part of its growth that no model call has shown."""

from typing import Any, NamedTuple

from taskspan._messages.usage import Usage, read_usage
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
    def __init__(self, is_known: bool) -> None:
        self._last: dict[str, Counts] | None = {} if is_known else None
        self._seen: dict[str, _Seen] = {}

    def start_from_zero(self) -> None:
        self._last, self._seen = {}, {}

    def saw(self, model: str, more: Counts, usage: Usage | None = None) -> None:
        """Note tokens that have been counted. `usage` is that of the one call that they belong to."""
        seen = self._seen.setdefault(model, _Seen())
        seen.counts = seen.counts.plus(more)
        if usage:
            seen.longest_prompt = max(seen.longest_prompt, usage.billed.input)
            seen.modes.add((usage.fast, usage.us_only))

    def has_grown_to(self, reported: dict[str, Counts]) -> bool:
        """False where the change is not known: after a resume, or when the total is missing or has fallen."""
        if self._last is None or not reported:
            return False
        return not any(any(last.beyond(reported.get(name, Counts()))) for name, last in self._last.items())

    def skip_to(self, reported: dict[str, Counts]) -> None:
        """The zeros of a crash are no new starting point: the next total still includes all that came before."""
        if reported:
            self._last, self._seen = reported, {}

    def advance_to(self, reported: dict[str, Counts], is_busy: bool) -> tuple[list[Remainder], bool]:
        """Gives the growth that no call has shown, and whether that can be priced exactly.

        While a background subagent `is_busy`, it may have shown a call that only the next total will include.
        """
        last, self._last = self._last or {}, reported
        growth = {name: counts.beyond(last.get(name, Counts())) for name, counts in reported.items()}
        seen_as: dict[str, _Seen] = {}
        is_exact = True
        for model, seen in list(self._seen.items()):
            if name := _name_in(growth, model, seen.counts):
                growth[name], seen.counts = growth[name].beyond(seen.counts), seen.counts.beyond(growth[name])
                seen_as[name] = seen
            if not is_busy:
                # A call that the total lacks was cut off, and what it had produced is not known.
                is_exact = is_exact and not any(seen.counts)
                del self._seen[model]
        rests = []
        for name, counts in growth.items():
            seen = seen_as.get(name, _Seen())
            # The total does not say how long a cache write lasts, so it is priced as the cheaper kind.
            is_exact = is_exact and not counts.cache_write and (len(seen.modes) < 2 or not any(counts))
            rests.append(_rest(name, counts, seen))
        return rests, is_exact

    def rest_of(self, model: str, counts: Counts) -> Remainder:
        """Take `counts` out of the next growth, to count them now."""
        self.saw(model, counts)
        return _rest(model, counts, self._seen[model])


def read_total(model_usage: Any) -> dict[str, Counts]:
    """A result's `modelUsage`, without the models that have used nothing."""
    total: dict[str, Counts] = {}
    for name, entry in model_usage.items() if isinstance(model_usage, dict) else ():
        usage = {
            "input_tokens": entry.get("inputTokens"),
            "output_tokens": entry.get("outputTokens"),
            "cache_read_input_tokens": entry.get("cacheReadInputTokens"),
            "cache_creation_input_tokens": entry.get("cacheCreationInputTokens"),
            "server_tool_use": {"web_search_requests": entry.get("webSearchRequests")},
        }
        if (read := read_usage(usage)) is None:
            return {}
        if any(counts := Counts.of(read)):
            total[model_name(name)] = counts.plus(total.get(model_name(name), Counts()))
    return total


def model_name(name: object) -> str:
    """Without the CLI's own suffix for a context size, as in `claude-sonnet-4-6[1m]`."""
    return str(name).partition("[")[0]


def _name_in(growth: dict[str, Counts], model: str, counts: Counts) -> str | None:
    """The total names a model as it was asked for, which may be an alias or a cloud's id. A call has the API's name."""
    if model in growth:
        return model
    alike = (name for name in growth if model in name.replace("@", "-") or name in model)
    large_enough = (name for name, grown in growth.items() if not any(counts.beyond(grown)))
    return next(alike, None) or next(large_enough, None)


def _rest(model: str, counts: Counts, seen: _Seen) -> Remainder:
    fast, us_only = min(seen.modes, default=(False, False))
    usage = counts.as_usage()._replace(fast=fast, us_only=us_only)
    return Remainder(model, usage, seen.longest_prompt)
