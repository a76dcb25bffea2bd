"""Times as people type and read them. They are in UTC unless they carry an offset."""

import re
import time
from datetime import UTC, date, datetime, timedelta

from taskspan._reading.diagnostics import ReadError

# Matches "2h", "1.5 days" or "30 minutes ago".
_AGE = re.compile(
    r"""
    (\d{1,6} (?:\.\d+)?)  # the amount
    [ ]?
    (s|secs?|seconds?|m|mins?|minutes?|h|hours?|d|days?|w|weeks?)  # the unit
    (?:[ ]ago)?
    """,
    re.VERBOSE,
)
# Matches "9:05" or "14:05:30+01:00".
_CLOCK = re.compile(
    r"""
    (\d\d?) :\d\d (:\d\d)?      # the hour, the minutes and perhaps the seconds
    (Z | [-+]\d\d (:?\d\d)?)?   # the offset from UTC
    """,
    re.VERBOSE,
)
_DAY = 86400 * 10**9
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FIRST_SECOND = int(datetime(1, 1, 1, tzinfo=UTC).timestamp())
_LAST_SECOND = int(datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp())
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}


def iso(nanoseconds: int) -> str:
    """Format Unix nanoseconds as `2026-12-24T14:05:00.000Z`. A time outside the years 1 to 9999 is clamped to them."""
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
        amount, unit = age.groups()
        return time.time_ns() - int(float(amount) * _SECONDS[unit[0]] * 1e9)
    clock = _CLOCK.fullmatch(text)
    if clock:
        # Any date will do, since the result is moved by whole days below.
        padding = "0" * (2 - len(clock[1]))
        text = f"2000-01-01T{padding}{text}"
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise ReadError(
            f"{option} takes an age such as 30m, 12h or 7d, a time such as 14:05, or a date such as 2026-12-24, "
            f"not {given!r}"
        ) from None
    nanoseconds = round(when.replace(tzinfo=when.tzinfo or UTC).timestamp() * 1e6) * 1000
    if clock:
        days_passed = (time.time_ns() - nanoseconds) // _DAY
        return nanoseconds + days_passed * _DAY
    return nanoseconds


def time_range(
    since: str | date | timedelta | None,
    until: str | date | timedelta | None,
    options: tuple[str, str] = ("--since", "--until"),
) -> tuple[int | None, int | None]:
    """Return the start and the end in Unix nanoseconds. `options` are what an error message calls the two.

    With two times of day, the end is the first such time after the start, even if that is still to come.
    """
    since_option, until_option = options
    start = moment(since, since_option)
    end = moment(until, until_option)
    are_times_of_day = all(_CLOCK.fullmatch(str(given).strip()) for given in (since, until))
    if are_times_of_day and start and end and end < start:
        end += _DAY
    return start, end
