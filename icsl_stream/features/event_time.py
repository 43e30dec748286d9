"""An event's own time, as producers write it. Files' times build on the same rules."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

A_TIME = (
    "ISO 8601, a date such as 20300131, or seconds, milliseconds, microseconds or nanoseconds "
    "since 1970 (a number under 100,000,000 is refused, as it could be days or a counter)"
)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# From 1973 to the year 5138: a span of a thousandfold, so a number fits it in only one unit.
_EARLIEST_S, _LATEST_S = 10**8, 10**11
_MILLISECOND = timedelta(milliseconds=1)
# Of 8, 12, 14 or 17 digits. Those of yyyymmddhh are 10, as many as today's seconds since 1970.
_COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:(\d\d)(\d\d)(?:(\d\d)(\d{3})?)?)?")


def as_time_ms(value: Any) -> int | None:
    """None if the value is no clear time. Without an offset, a time is UTC.

    >>> times = 1.8e9, "1800000000000", 202701150800, "2027-01-15T09:00+01:00", "2027-01-15 08:00"
    >>> {as_time_ms(time) for time in times}, as_time_ms(20833)
    ({1800000000000}, None)
    """
    if type(value) is int:  # the commonest, from 2001 on: no date has 13 or 10 digits
        if 10**12 <= value < 10**13:
            return value
        if 10**9 <= value < 10**10:
            return 1000 * value
    if isinstance(value, str):
        text = value.strip()
        if not text.replace(".", "", 1).isdecimal():
            moment = iso_time(text)
            return None if moment is None else (moment - EPOCH) // _MILLISECOND
        value = parse_number(text)
    if type(value) not in (int, float) or (seconds := number_as_seconds(value)) is None:
        return None
    return round(1000 * seconds)


def parse_number(text: str) -> int | float:
    """A whole number keeps its digits: a float would lose the last of yyyymmddhhmmssSSS."""
    return int(text) if text.isdecimal() and len(text) <= 20 else float(text)


def number_as_seconds(number: int | float) -> float | None:
    """Seconds since 1970, from a date's digits or from a count in the one unit that puts it
    after 1973. None for any other number, such as a count of days.

    >>> [number_as_seconds(number) for number in (19700102, 1.8e9, 1.8e18, 20833, 20301399)]
    [86400.0, 1800000000.0, 1800000000.0, None, None]
    """
    if not 0 < number < _LATEST_S * TICKS_PER_SECOND["ns"]:
        return None
    if number % 1 == 0 and (digits := _COMPACT.fullmatch(str(int(number)))):
        year, month, day, hour, minute, second, ms = map(int, digits.groups("0"))
        try:
            return datetime(year, month, day, hour, minute, second, 1000 * ms, UTC).timestamp()
        except ValueError:
            return None
    seconds = (number / ticks for ticks in TICKS_PER_SECOND.values())
    return next((each for each in seconds if _EARLIEST_S <= each < _LATEST_S), None)


def iso_time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.partition("[")[0])  # Java adds [Europe/Lisbon]
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
