"""An event's own time, as producers write it."""

from datetime import UTC, datetime, timedelta
from typing import Any

A_TIME = "ISO 8601, or seconds, milliseconds, microseconds or nanoseconds since 1970"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def as_time_ms(value: Any) -> int | None:
    """A number is in the finest unit that puts it after 1973. Without an offset, a time is UTC.

    >>> times = 1.8e9, "1800000000000", 1.8e15, "2027-01-15T09:00+01:00", "2027-01-15 08:00"
    >>> {as_time_ms(time) for time in times}
    {1800000000000}
    """
    if type(value) is int and 10**11 <= value < 10**14:  # the commonest
        return value
    if isinstance(value, str):
        if len(value) == 8 or not value.replace(".", "", 1).isdecimal():  # 20270115 is a date
            return _iso_time_ms(value)
        value = float(value)
    if type(value) not in (int, float) or not 0 <= value < 1e20:
        return None
    if value < 1e11:
        return round(1000 * value)
    return int(value if value < 1e14 else value // 1000 if value < 1e17 else value // 1_000_000)


def _iso_time_ms(text: str) -> int | None:
    try:
        moment = datetime.fromisoformat(text.partition("[")[0])  # Java adds [Europe/Lisbon]
    except ValueError:
        return None
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // _MILLISECOND
