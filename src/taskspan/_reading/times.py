"""Times as people type and read them. They are in UTC unless they carry an offset."""

import re
import time
from datetime import UTC, date, datetime, timedelta

from taskspan._reading.diagnostics import ReadError

_AGE = re.compile(r"(\d{1,6}(?:\.\d+)?) ?(s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)(?: ago)?")
_CLOCK = re.compile(r"(\d\d?):\d\d(:\d\d)?(Z|[-+]\d\d(:?\d\d)?)?")
_DAY = 86400 * 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_SECOND = int(datetime(1, 1, 1, tzinfo=UTC).timestamp())
_LAST_SECOND = int(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp())
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def iso(nanoseconds: int) -> str:
    """A time before the year 1 or after the year 9999 is shown as the nearest that has a date."""
    microseconds = min(max(nanoseconds // 1000, _FIRST_SECOND * 10**6), _LAST_SECOND * 10**6)
    return (_EPOCH + timedelta(microseconds=microseconds)).isoformat(timespec="milliseconds")[:-6] + "Z"


def moment(given: str | date | timedelta | None, option: str) -> int | None:
    """Unix nanoseconds for an age such as `2h`, an ISO date or time, or the last time that the clock said `14:05`."""
    if given is None:
        return None
    if isinstance(given, timedelta):
        return time.time_ns() - int(given.total_seconds() * 1e9)
    text = given.isoformat() if isinstance(given, date) else str(given).strip()
    if age := _AGE.fullmatch(text.lower()):
        return time.time_ns() - int(float(age[1]) * _SECONDS[age[2][0]] * 1e9)
    clock = _CLOCK.fullmatch(text)
    try:
        when = datetime.fromisoformat(f"2000-01-01T{'0' * (2 - len(clock[1]))}{text}" if clock else text)
    except ValueError:
        raise ReadError(
            f"{option} takes an age such as 30m, 12h or 7d, a time such as 14:05, or a date such as 2026-12-24, "
            f"not {given!r}"
        ) from None
    nanoseconds = round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1e6) * 1000
    return nanoseconds + (time.time_ns() - nanoseconds) // _DAY * _DAY if clock else nanoseconds


def time_range(
    since: str | date | timedelta | None,
    until: str | date | timedelta | None,
    options: tuple[str, str] = ("--since", "--until"),
) -> tuple[int | None, int | None]:
    """With two times of day, the end is the first such time after the start, even if that is still to come."""
    start, end = moment(since, options[0]), moment(until, options[1])
    if start and end and end < start and all(_CLOCK.fullmatch(str(each).strip()) for each in (since, until)):
        end += _DAY
    return start, end
