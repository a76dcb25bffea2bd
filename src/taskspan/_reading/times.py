"""Times as people type and read them. They are in UTC, unless a command has chosen a zone with `use_zone`."""

import re
import time
from contextvars import ContextVar
from datetime import UTC, date, datetime, timedelta, tzinfo

from taskspan._base.clock import DAY_SECONDS, WEEK_SECONDS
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
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# These leave a day's room for a zone's offset.
_FIRST_SECOND = int(datetime(1, 1, 2, tzinfo=UTC).timestamp())
_LAST_SECOND = int(datetime(9999, 12, 30, 23, 59, 59, tzinfo=UTC).timestamp())
_MARGIN = timedelta(days=2)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": DAY_SECONDS, "w": WEEK_SECONDS}

# As in `datetime`, `None` is the system's zone.
_zone: ContextVar[tzinfo | None] = ContextVar("taskspan_zone", default=UTC)


def use_zone(name: str | None) -> None:
    """Read and show times in an IANA zone, or in `local` time, for the rest of this context. `None` changes nothing."""
    if name is None:
        return
    name = name.strip()
    if name.lower() == "local":
        _zone.set(None)
    elif name.upper() == "UTC":
        _zone.set(UTC)
    else:
        _zone.set(_iana_zone(name))


def _iana_zone(name: str) -> tzinfo:
    # This is imported late, so that a plain `show` starts sooner.
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ReadError(f"--tz takes 'local' or a zone such as Europe/Berlin, and there is no zone {name!r}") from None


def zone_name() -> str:
    """Return what to call the zone beside a time."""
    zone = _zone.get()
    return "local time" if zone is None else str(zone)


def in_zone(nanoseconds: int) -> datetime:
    """Convert Unix nanoseconds to a time in the zone. A time outside the years 1 to 9999 is clamped to them."""
    microseconds = min(max(nanoseconds // 1000, _FIRST_SECOND * 10**6), _LAST_SECOND * 10**6)
    return (_EPOCH + timedelta(microseconds=microseconds)).astimezone(_zone.get())


def iso(nanoseconds: int) -> str:
    """Format Unix nanoseconds as `2026-12-24T14:05:00.000Z`, or in another zone as `2026-12-24T15:05:00.000+01:00`."""
    return in_zone(nanoseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def moment(given: str | date | timedelta | None, option: str, *, after: int | None = None) -> int | None:
    """Unix nanoseconds for an age such as `2h`, an ISO date or time, or the last time that the clock said `14:05`.

    With `after`, a time of day is never earlier than that, even if it is then still to come.
    """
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
        # Any date will do, since only the time of day is used below.
        padding = "0" * (2 - len(clock[1]))
        text = f"2000-01-01T{padding}{text}"
    try:
        when = datetime.fromisoformat(text)
    except ValueError:
        raise ReadError(
            f"{option} takes an age such as 30m, 12h or 7d, a time such as 14:05, or a date such as 2026-12-24, "
            f"not {given!r}"
        ) from None
    if not clock:
        return _nanoseconds(when)
    # The days are counted on the calendar, since one of them may have 23 or 25 hours.
    now = time.time_ns()
    today = in_zone(now).date()
    days = [today + timedelta(days=offset) for offset in range(-3, 4)]
    times = [_nanoseconds(datetime.combine(day, when.timetz())) for day in days]
    latest = max(each for each in times if each <= now)
    if after is not None and latest < after:
        return min(each for each in times if each >= after)
    return latest


def _nanoseconds(when: datetime) -> int:
    """Convert to Unix time. A time with no offset is in the zone."""
    if when.tzinfo is None:
        # To find the system's offset, `datetime` looks at the neighbouring days, which must exist.
        when = min(max(when, datetime.min + _MARGIN), datetime.max - _MARGIN)
        when = when.replace(tzinfo=_zone.get())
    return round(when.timestamp() * 1e6) * 1000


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
    are_times_of_day = all(_CLOCK.fullmatch(str(given).strip()) for given in (since, until))
    return start, moment(until, until_option, after=start if are_times_of_day else None)
