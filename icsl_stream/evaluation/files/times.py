"""Dates and times as people write them, in seconds since 1970."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Literal
from unicodedata import normalize

from dateutil import parser  # type: ignore[import-untyped]

TimeFormat = Literal["day-first", "month-first", "s", "ms", "d"]

_UNIT_SECONDS = {"s": 1, "ms": 0.001, "d": 86_400}
_NUMBER = re.compile(r"-?\d+(?:[.,]\d+)?(?:[eE]\+?\d\d?)?")
_COMPACT_DATE = re.compile(r"(?:19|20)\d\d[01]\d[0-3]\d(?:\d{4}|\d{6})?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_SPREADSHEET_DAYS = range(25_000, 60_000)  # 1968 to 2064
_MAX_CHARS = 100


def date_order(cell: str) -> TimeFormat | None:
    """The order that a date proves.

    >>> [date_order(cell) for cell in ("13/01/2024", "1/13/24 9:00", "01/02/2024", "2024-01-13")]
    ['day-first', 'month-first', None, None]
    """
    match = _YEAR_LAST.search(cell)
    if not match or max(int(match[1]), int(match[3])) <= 12:
        return None
    return "day-first" if int(match[1]) > 12 else "month-first"


class TimeReader:
    """Without a format, the first cell that needs one decides it.

    >>> read = TimeReader(None, find_order=lambda: "day-first").read
    >>> [read(cell) for cell in ("1970-01-02T01:00+01:00", "02/01/1970", "2 Jan 1970", "86400")]
    [86400.0, 86400.0, 86400.0, 86400.0]
    """

    def __init__(
        self, form: TimeFormat | None, find_order: Callable[[], TimeFormat | None]
    ) -> None:
        self._unit_s: float | None = _UNIT_SECONDS.get(form or "")
        self._order, self._find_order = None if self._unit_s else form, find_order
        self.read = lru_cache(256)(self._read)

    def _read(self, cell: str) -> float:
        text = normalize("NFKC", cell).strip()
        if not text:
            raise ValueError("the time is empty")
        if len(text) > _MAX_CHARS:
            raise ValueError(f"a time can have at most {_MAX_CHARS} characters")
        if _NUMBER.fullmatch(text) and (self._unit_s or not _COMPACT_DATE.fullmatch(text)):
            number = float(text.replace(",", "."))
            self._unit_s = self._unit_s or _guess_unit_s(number)
            return number * self._unit_s
        moment = _parse(_YEAR_LAST.sub(self._year_first, text, count=1))
        if moment is None:
            hint = f" ({self._order})" if self._order and _YEAR_LAST.search(text) else ""
            raise ValueError(f"cannot read {text!r} as a date{hint}: write it as 2024-01-31 09:30")
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()

    def _year_first(self, date: re.Match[str]) -> str:
        self._order = self._order or self._find_order()
        first, second, year = int(date[1]), int(date[3]), int(date[4])
        if self._order is None and first != second:
            raise ValueError(
                f"{date[0]!r} is ambiguous: add --time-format day-first or month-first"
            )
        day, month = (first, second) if self._order == "day-first" else (second, first)
        century = 0 if len(date[4]) == 4 else 2000 if year < 69 else 1900
        return f"{century + year:04}-{month:02}-{day:02}"


def _guess_unit_s(number: float) -> float:
    if int(number) in _SPREADSHEET_DAYS:
        raise ValueError(
            f"the time {number:g} could be seconds or a spreadsheet's days: "
            "add --time-format s or d"
        )
    # The finest unit in which the time is after 1973.
    return next((unit for unit in (1e-9, 1e-6, 1e-3) if abs(number) * unit >= 1e8), 1)


def _parse(text: str) -> datetime | None:
    if not text.isdecimal():
        with suppress(ValueError):
            return datetime.fromisoformat(text)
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
