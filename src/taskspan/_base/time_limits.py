"""The waits that writing and sending spans depend on. They are fields of one object, so that a test can change them."""

from dataclasses import dataclass


@dataclass(slots=True)
class TimeLimits:
    """Each value is in seconds."""

    lock: float = 0.02
    """The longest that a thread of the application waits for a lock."""

    exit: float = 1.5
    """The wait of all exporters together at exit. The rest of the promised 2 s is left for the interpreter."""

    first_copy: float = 1.5
    """The age at which an open span is first copied. That leaves half a second of the promised 2 s to write it."""

    shortest_tick: float = 0.2
    longest_tick: float = 1.0
    """The processor's background thread sleeps for a time between these two."""

    longest_retry_pause: float = 5.0
    """The pause after a failed request doubles until it is this long."""


time_limits = TimeLimits()
