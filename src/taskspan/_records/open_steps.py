"""How an exporter asks a step whose span is still open what it knows so far."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from taskspan._records.steps import Attributes


class Progress(NamedTuple):
    attributes: Attributes
    """Those that are not on the span yet. Content is masked as it will be at the end."""

    ended_at: int | None = None
    """Set for a tool that has returned, and whose span waits for its result to be sent to the model."""


class OpenStep(Protocol):
    def revision(self) -> Hashable:
        """Cheap, and different whenever `progress` has news."""

    def progress(self) -> Progress:
        """Called in a background thread."""


by_span_id: WeakValueDictionary[int, OpenStep] = WeakValueDictionary()
is_watched = False
"""Steps are listed only once something may ask."""
