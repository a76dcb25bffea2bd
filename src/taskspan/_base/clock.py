"""The real time, also in a test that freezes the clock, and conversions of Unix nanoseconds.

Tools such as freezegun replace `time.time` and `time.monotonic`. With those, a timeout would never pass, and a date
in the future would make every stored file look old enough to delete.
"""

import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

DAY_SECONDS = 24 * 3600
WEEK_SECONDS = 7 * DAY_SECONDS

_EPOCH = datetime.fromtimestamp(0, UTC)

if sys.platform == "win32":
    monotonic, time_ns = time.monotonic, time.time_ns
else:

    def monotonic() -> float:
        return time.clock_gettime(time.CLOCK_MONOTONIC)

    def time_ns() -> int:
        return time.clock_gettime_ns(time.CLOCK_REALTIME)


def now() -> float:
    """Return the Unix time in seconds."""
    return time_ns() / 1e9


def as_datetime(nanoseconds: int) -> datetime:
    """Convert Unix time to a `datetime` in UTC, without a float, which would round."""
    return _EPOCH + timedelta(microseconds=nanoseconds // 1000)


def as_nanoseconds(moment: datetime) -> int:
    """Convert a `datetime` to Unix time, without a float. One with no offset is in UTC."""
    since_epoch = moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH
    return since_epoch // timedelta(microseconds=1) * 1000


def seconds_until(deadline: float) -> float:
    """Return the seconds left until `deadline`, or 0 if it has passed. A deadline is a value of `monotonic()`."""
    return max(deadline - monotonic(), 0)


def wait_until(done: Callable[[], object], deadline: float) -> bool:
    """Poll until `done()` is true or the deadline passes. Polling works under gevent too, where a lock may not."""
    pause = 0.0003
    while not done():
        left = seconds_until(deadline)
        if not left:
            return False
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, 0.005)
    return True
