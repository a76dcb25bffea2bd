"""The arguments of a replay, which `replay()`, `taskspan replay` and the `trials` marker share."""

from collections.abc import Iterable
from dataclasses import dataclass

from taskspan._replay.ignoring import Ignore, Patterns, checked_patterns
from taskspan._replay.stubs import Stubs, checked_stubs


@dataclass(frozen=True)
class ReplayOptions:
    """Says which calls a replay answers from the tape, which from stubs, and which run for real."""

    offline: bool
    """Whether the model's responses come from the tape too."""

    live_tools: tuple[str, ...]
    stubs: Stubs
    ignore: Patterns
    """Matches the text that may differ from the tape."""

    @classmethod
    def checked(cls, *, model: str, live_tools: Iterable[str], stubs: Stubs | None, ignore: Ignore) -> "ReplayOptions":
        """Check what a user gave. A wrong argument raises `TypeError` or `ValueError`."""
        if model not in ("live", "recorded"):
            raise ValueError(f"model must be 'live' or 'recorded', not {model!r}")
        names = (live_tools,) if isinstance(live_tools, str) else tuple(live_tools)
        if not all(isinstance(name, str) for name in names):
            raise TypeError("live_tools must be the names of tools")
        return cls(
            offline=model == "recorded",
            live_tools=names,
            stubs=checked_stubs(stubs, names),
            ignore=checked_patterns(ignore),
        )
