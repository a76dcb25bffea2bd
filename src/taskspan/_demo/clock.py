"""Made-up times for real spans, so that a day of tasks takes seconds to run."""

import time
from bisect import bisect_right

from opentelemetry.sdk.resources import SERVICE_VERSION, Resource
from opentelemetry.sdk.trace import Event, ReadableSpan, SynchronousMultiSpanProcessor

# Real time still counts a little, which keeps spans in their order without showing how busy this machine is.
_REAL_TIME_DIVISOR = 100


class Clock(SynchronousMultiSpanProcessor):
    """Rewrites the times of each finished span before the provider's own processors get it.

    The process's clock is untouched. There is a single timeline, so tasks must run one at a time.
    The spans of a timeline also get its release, as if a process of that release had made them.
    """

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._jumps = [(0, 0)]
        """Pairs of a real time and the made-up time that it stands for, in Unix nanoseconds."""

        self._release = Resource.get_empty()

    def set(self, unix_seconds: float, release: str) -> None:
        """Start a new timeline at this made-up time. Call this only while no span is open."""
        self._jumps = [(time.time_ns(), int(unix_seconds * 1e9))]
        self._release = Resource({SERVICE_VERSION: release})

    def now(self) -> float:
        """The made-up time, in Unix seconds."""
        return self._made_up(time.time_ns()) / 1e9

    def wait(self, seconds: float) -> None:
        """Return at once, but let the spans show that `seconds` have passed."""
        now = time.time_ns()
        self._jumps.append((now, self._made_up(now) + int(seconds * 1e9)))

    def _made_up(self, real: int) -> int:
        """Convert a real time, by counting on from the last jump before it."""
        jumps_before = bisect_right(self._jumps, (real,))
        real_start, made_up_start = self._jumps[max(0, jumps_before - 1)]
        return made_up_start + (real - real_start) // _REAL_TIME_DIVISOR

    def on_end(self, span: ReadableSpan) -> None:
        moved = ReadableSpan(
            name=span.name,
            context=span.context,
            parent=span.parent,
            resource=span.resource.merge(self._release),
            attributes=span.attributes,
            events=[Event(event.name, event.attributes, self._made_up(event.timestamp)) for event in span.events],
            links=span.links,
            kind=span.kind,
            status=span.status,
            start_time=self._made_up(span.start_time or 0),
            end_time=self._made_up(span.end_time or 0),
            instrumentation_scope=span.instrumentation_scope,
        )
        super().on_end(moved)
