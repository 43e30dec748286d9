"""Turns times into numbers that a model can use: the hour, the weekday and the season."""

from collections.abc import Callable

from icsl_stream.compiled import inner
from icsl_stream.features.event_time import iso_time
from icsl_stream.features.reader import Features, are_plain_numbers

DAY_S = 86_400
YEAR_DAYS = 365.2425
CALENDAR = ("hour", "weekday", "season")
_BEFORE, _SINCE = "days before the event", "days since 1970"
_SUFFIXES = tuple(f" ({part})" for part in (*CALENDAR, _BEFORE, _SINCE))


@inner
def calendar(time_s: float) -> tuple[float, float, float]:
    """The hour in UTC, the weekday from 0 for Monday, and the season as about the day of the year.

    >>> calendar(1.5 * DAY_S)
    (12.0, 4.0, 1.0)
    """
    day = time_s // DAY_S
    return time_s % DAY_S / 3600, (day + 3) % 7, day % YEAR_DAYS


def with_dates_as_numbers(
    features: Features, time_ms: int, is_category: Callable[[str], object] = lambda _: False
) -> Features:
    """The features, with each ISO 8601 date replaced by the numbers that are derived from it.

    `time_ms` is the event's time, or 0 if it has none. A feature that `is_category` stays.

    >>> with_dates_as_numbers({"opened": "1970-01-02"}, time_ms=3 * 86_400_000)
    {'opened (weekday)': 4.0, 'opened (season)': 1.0, 'opened (days before the event)': 2.0}
    """
    if are_plain_numbers(features.values()):
        return features
    result = features
    for name, value in features.items():
        if not (type(value) is str and value[4:8:3] == "--" and (moment := iso_time(value))):
            continue
        if is_category(name):
            continue
        seconds = moment.timestamp()
        parts = dict(zip(CALENDAR, calendar(seconds), strict=True))
        if len(value) == len("2030-01-31"):
            del parts["hour"]
        if time_ms:
            parts[_BEFORE] = (time_ms / 1000 - seconds) / DAY_S
        else:
            parts[_SINCE] = seconds / DAY_S
        result = result | {f"{name} ({part})": number for part, number in parts.items()}
        del result[name]
    return result


def is_from_date(name: str) -> bool:
    """Whether `with_dates_as_numbers` has made the feature of this name."""
    return name.endswith(_SUFFIXES)
