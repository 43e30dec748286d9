"""Reads a file's dates and times, as people write them, into seconds since 1970."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

from dateutil import parser  # type: ignore[import-untyped]

from icsl_stream.features.event_time import (
    TICKS_PER_SECOND,
    iso_time,
    number_as_seconds,
    parse_number,
)

TimeFormat = Literal["day-first", "month-first", "s", "ms", "d"]

_UNIT_SECONDS = {unit: 1 / ticks for unit, ticks in TICKS_PER_SECOND.items()} | {"d": 86_400}
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
# A first time below this is taken for a counter and not a date. Days since 1970 passed it in 1997,
# and a spreadsheet's days in 1927.
_LARGEST_START = 10_000
_MAX_CHARS = 100


def date_order(cell: str) -> TimeFormat | None:
    """Whether the day or the month comes first, if this date can be read only one way.

    >>> [date_order(cell) for cell in ("13/01/2024", "1/13/24 9:00", "01/02/2024", "2024-01-13")]
    ['day-first', 'month-first', None, None]
    """
    match = _YEAR_LAST.search(cell)
    if not match or max(int(match[1]), int(match[3])) <= 12:
        return None
    return "day-first" if int(match[1]) > 12 else "month-first"


class TimeReader:
    """Reads the cells of a time column.

    It accepts all that an event's time on Kafka can be, and more, such as a counter: a backtest
    needs only the time between rows. Without a format, the first cell that needs one decides it,
    and `find_order` is called to settle whether the day or the month comes first.

    >>> read = TimeReader(None, find_order=lambda: "day-first", warn=print).read
    >>> [read(cell) for cell in ("1970-01-02T01:00+01:00", "02/01/1970", "2 Jan 1970", "19700102")]
    [86400.0, 86400.0, 86400.0, 86400.0]
    """

    def __init__(
        self,
        form: TimeFormat | None,
        find_order: Callable[[], TimeFormat | None],
        warn: Callable[[str], None],
    ) -> None:
        self._unit_s: float | None = _UNIT_SECONDS.get(form or "")
        self._order = None if self._unit_s else form
        self._find_order = find_order
        self._warn = warn
        self._is_first = True
        self.read = lru_cache(256)(self._read)

    def _read(self, cell: str) -> float:
        text = normalize("NFKC", cell).strip()
        if not text:
            raise ValueError("the time is empty")
        if len(text) > _MAX_CHARS:
            raise ValueError(f"a time can have at most {_MAX_CHARS} characters")
        is_first = self._is_first
        self._is_first = False
        if _NUMBER.fullmatch(text):
            return self._read_number(parse_number(text.replace(",", ".")), is_first)
        moment = _parse(_YEAR_LAST.sub(self._year_first, text, count=1))
        if moment is None:
            hint = f" ({self._order})" if self._order and _YEAR_LAST.search(text) else ""
            raise ValueError(f"cannot read {text!r} as a date{hint}: write it as 2024-01-31 09:30")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def _read_number(self, number: int | float, is_first: bool) -> float:
        if is_first and not self._unit_s and abs(number) < _LARGEST_START:
            self._unit_s = 1
            self._warn(
                f"its times count from {number}, in seconds unless --time-format says ms or d"
            )
        if self._unit_s:
            return number * self._unit_s
        if (seconds := number_as_seconds(number)) is None:
            raise ValueError(
                f"the time {number} is no clear date, and could be seconds or a spreadsheet's "
                "days: add --time-format s, ms or d, or write it as 2024-01-31 09:30"
            )
        return seconds

    def _year_first(self, date: re.Match[str]) -> str:
        self._order = self._order or self._find_order()
        first = int(date[1])
        second = int(date[3])
        year = int(date[4])
        if self._order is None and first != second:
            raise ValueError(
                f"{date[0]!r} is ambiguous: add --time-format day-first or month-first"
            )
        day, month = (first, second) if self._order == "day-first" else (second, first)
        century = 0 if len(date[4]) == 4 else 2000 if year < 69 else 1900
        return f"{century + year:04}-{month:02}-{day:02}"


def _parse(text: str) -> datetime | None:
    if moment := iso_time(text):
        return moment
    if re.search(r"\d{4}-(1[3-9]|[2-9]\d)-", text):
        return None  # dateutil would take that month for the day
    with suppress(ValueError, OverflowError):
        moment = parser.parse(text, default=datetime.min, tzinfos=_offset_s)
        return moment if moment.year > 1 else None
    return None


def _offset_s(zone: str | None, offset_s: int | None) -> int:
    if zone and offset_s is None:
        raise ValueError("the name of a zone, such as CST, can mean several offsets")
    return offset_s or 0
