"""How an exporter asks a step whose span is still open what it knows so far."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol
from weakref import WeakValueDictionary

from taskspan._records.steps import Attributes


class Progress(NamedTuple):
    """What an open step knows so far."""

    attributes: Attributes
    """The attributes that are not on the span yet. Content is masked as it will be at the end."""

    ended_at: int | None = None
    """Set for a tool that has returned, and whose span waits for its result to be sent to the model."""


class OpenStep(Protocol):
    """A step whose span has started and not ended."""

    def revision(self) -> Hashable:
        """Return a value that changes whenever `progress` has news. This must be cheap."""

    def progress(self) -> Progress:
        """Return what the step knows so far. The exporter calls this from a background thread."""


by_span_id: WeakValueDictionary[int, OpenStep] = WeakValueDictionary()
is_watched = False
"""Whether an exporter may ask for progress. Until then, steps are not added to `by_span_id`."""
