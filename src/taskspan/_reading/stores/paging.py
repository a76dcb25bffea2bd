"""Makes a search whole although a back end caps each answer, by going through its time range in smaller windows.

A window counts as read only when its answer is not full, so nothing depends on which traces a back end leaves out.
"""

import statistics
from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

from taskspan._reading.diagnostics import Diagnostics
from taskspan._reading.stores.http import ResponseTooLargeError

Item = TypeVar("Item")

SEARCH_LIMIT = 1000
"""The most traces that one request asks for, as a rule."""

_BURST_LIMIT = 10_000
"""The most traces that a request asks for when its window cannot be made shorter."""

_MAX_OVERFLOWS = 3
"""A search gives up after so many of the shortest windows in a row were full, since the times may be ignored."""

_TARGET_SHARE = 0.7
"""How full each answer is meant to be. A full answer has to be asked for again in parts, so this leaves room."""

Window = tuple[int, int]
"""The start and the end of a search, in Unix nanoseconds."""


class Page(NamedTuple, Generic[Item]):
    """The answer to one request."""

    traces: dict[str, Item]
    """What the back end gave of each trace, by trace id."""
    starts: list[int]
    """When the traces started, where the back end says so."""
    stopped_early: bool = False
    """Whether the back end itself says that it did not search everything."""


class Pager:
    """Goes through the windows of one back end's searches, from the newest to the oldest.

    A window's length is a multiple of `shortest`, and at most `longest`. `source` is the back end's name for messages.
    """

    def __init__(self, source: str, diagnostics: Diagnostics, *, shortest: int, longest: int = 2**63) -> None:
        self._source = source
        self._diagnostics = diagnostics
        self._shortest = shortest
        self._longest = longest

    def pages(self, window: Window, request: Callable[[Window, int], Page[Item]]) -> Iterator[Page[Item]]:
        """Yield the answers of `request`, which takes a window and a limit. A trace may be in several of them."""
        oldest, end = window
        length = self._longest
        limit = SEARCH_LIMIT
        highest_limit = _BURST_LIMIT
        overflows = 0
        while end > oldest:
            start = max(oldest, end - length)
            try:
                page = request((start, end), limit)
            except ResponseTooLargeError:
                if limit == 1:
                    raise
                limit = highest_limit = max(1, limit // 4)
                continue
            yield page

            count = len(page.traces)
            # A back end may keep to the usual limit when it is asked for more.
            is_full = page.stopped_early or count >= limit or count == SEARCH_LIMIT
            if not is_full:
                overflows = 0
                length = self._rounded((end - start) * _TARGET_SHARE * limit / max(1, count))
                end = start
            elif end - start > self._shortest:
                length = self._rounded(_shorter_length((start, end), page.starts))
            elif limit < highest_limit:
                limit = highest_limit
            else:
                self._warn_of_overflow(count)
                overflows += 1
                if overflows == _MAX_OVERFLOWS:
                    return
                end = start

    def _rounded(self, length: float) -> int:
        """Round a window's length down to a multiple of the shortest, but never to zero or past the longest."""
        steps = int(min(length, self._longest)) // self._shortest
        return max(1, steps) * self._shortest

    def _warn_of_overflow(self, count: int) -> None:
        self._diagnostics.warn(
            f"{self._source} stopped at {count:,} traces even in the shortest time range, so this is only part of the "
            "data: narrow the search with --service, --user or --where"
        )


def _shorter_length(window: Window, starts: list[int]) -> int:
    """Return the length to try after a full answer: half the window, or less if the traces crowd near its end."""
    start, end = window
    half = (end - start) // 2
    inside = [time for time in starts if start <= time < end]
    if not inside:
        return half
    return min(half, end - statistics.median_low(inside))
