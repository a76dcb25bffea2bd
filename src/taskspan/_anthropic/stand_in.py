"""What the SDK is handed in place of its span for a tool or a tool runner."""

from collections.abc import Callable, Mapping
from typing import Any

from opentelemetry.trace import NonRecordingSpan, Span, Status, StatusCode

from taskspan._core.records import Attributes


class StandIn(NonRecordingSpan):
    """It has the context of our span, and says that it does not record, so the SDK writes no unmasked content.

    What is set on it all the same goes to `attributes`.
    """

    def __init__(self, span: Span, attributes: Attributes, on_end: Callable[[], object] | None = None) -> None:
        super().__init__(span.get_span_context())
        self._span, self._noted, self._on_end = span, attributes, on_end
        self.has_failed = False

    def set_attribute(self, key: str, value: Any) -> None:
        self._noted[key] = value

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        self._noted.update(attributes)

    def set_status(self, status: Status | StatusCode, description: str | None = None) -> None:
        self.has_failed = (status.status_code if isinstance(status, Status) else status) is StatusCode.ERROR

    def end(self, end_time: int | None = None) -> None:
        on_end, self._on_end = self._on_end, None
        if on_end:
            on_end()

    def add_event(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_event(*args, **kwargs)

    def add_link(self, *args: Any, **kwargs: Any) -> None:
        self._span.add_link(*args, **kwargs)

    def update_name(self, name: str) -> None:
        self._span.update_name(name)

    def __getattr__(self, name: str) -> Any:
        # Processors and log handlers read the SDK span's own fields off whatever span is current.
        return getattr(object.__getattribute__(self, "_span"), name)
