"""Reads an event's timestamp from ISO 8601 text, the digits of a date, or a count since 1970."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

# What a time must be, for error messages.
A_TIME = (
    "ISO 8601, a date such as 20300131, or seconds, milliseconds, microseconds or nanoseconds "
    "since 1970 (a number under 100,000,000 is refused, as it could be days or a counter)"
)
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}

# From 1973 to the year 5138. The end is a thousand times the start, and the units differ by that
# same factor, so a count falls into this span in only one unit.
_EARLIEST_S = 10**8
_LATEST_S = 10**11
_MILLISECOND = timedelta(milliseconds=1)
# A date as 8, 12, 14 or 17 digits, from yyyymmdd to yyyymmddhhmmssSSS. The form yyyymmddhh is not
# read, because today's seconds since 1970 also have 10 digits.
_COMPACT = re.compile(r"((?:19|20)\d\d)([01]\d)([0-3]\d)(?:(\d\d)(\d\d)(?:(\d\d)(\d{3})?)?)?")


def as_time_ms(value: Any) -> int | None:
    """The time in milliseconds since 1970, or None if the value is not clearly a time.

    A time without an offset is taken as UTC.

    >>> times = 1.8e9, "1800000000000", 202701150800, "2027-01-15T09:00+01:00", "2027-01-15 08:00"
    >>> {as_time_ms(time) for time in times}, as_time_ms(20833)
    ({1800000000000}, None)
    """
    # A fast path for milliseconds and seconds from 2001 on. No date has 13 or 10 digits.
    if type(value) is int:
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
    """Keeps a whole number as an int, since a float would round yyyymmddhhmmssSSS."""
    return int(text) if text.isdecimal() and len(text) <= 20 else float(text)


def number_as_seconds(number: int | float) -> float | None:
    """The time that a number stands for, in seconds since 1970.

    The number is either the digits of a date, or a count in the one unit that puts it after 1973.
    Any other number, such as a count of days, gives None.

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


def iso_text(time_ms: int) -> str:
    """The time in ISO 8601, or the nearest one that has a year of four digits.

    >>> iso_text(1500)
    '1970-01-01T00:00:01.500+00:00'
    """
    time_ms = min(max(time_ms, -600 * _LATEST_S), 2500 * _LATEST_S)
    return (EPOCH + time_ms * _MILLISECOND).isoformat(timespec="milliseconds")


def iso_time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text.partition("[")[0])  # Java adds [Europe/Lisbon]
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
