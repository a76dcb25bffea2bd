"""Collects what a running tool returns or yields, for its span, for `capture()` and for a tape."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from opentelemetry.context import Context

from taskspan._base.guard import guarded
from taskspan._content.snapshot import cut_items
from taskspan._records.steps import NOTHING
from taskspan._tracing.wrapping import CallWrapper


class ResultCollector(CallWrapper):
    """Copies each item as it is yielded, since the application may change it. A subclass implements `finish`.

    With `items_at_each_end`, only so many of the first and of the last items are kept.
    """

    def __init__(
        self, inner_context: Context, copy: Callable[[Any], Any], items_at_each_end: int | None = None
    ) -> None:
        super().__init__(inner_context)
        self._copy = copy
        self._first_items: list[Any] = []
        self._last_items: deque[Any] = deque(maxlen=items_at_each_end)
        self._item_count = 0

    @guarded
    def yielded(self, item: object) -> None:
        self._item_count += 1
        limit = self._last_items.maxlen
        if limit is None or self._item_count <= limit:
            self._first_items.append(self._copy(item))
        else:
            self._last_items.append(self._copy(item))

    def items(self) -> list[Any]:
        """The items so far, with a mark in place of those that were left out."""
        left_out = self._item_count - len(self._first_items) - len(self._last_items)
        if left_out and self._last_items:
            return [*self._first_items, cut_items(left_out), *self._last_items]
        return [*self._first_items, *self._last_items]

    def result_of(self, returned: object) -> Any:
        """The items, or else a copy of `returned`. An iterator gives `NOTHING`, since reading would use it up."""
        if self._first_items:
            return self.items()
        if returned is NOTHING or issubclass(type(returned), Iterator):
            return NOTHING
        return self._copy(returned)
