"""Cells as spreadsheets and people write them: 1,234.5 or 1.234,5 €, Fraud or fraud."""

import re
from collections.abc import Iterable
from typing import Literal
from unicodedata import normalize

from icsl_stream.messages.features import read_text

Decimal = Literal[".", ","]

_SPACES = " '\u2019"
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0!|VALUE!|REF!|NUM!|NULL!|NAME\?)")
_MAX_SPELLINGS = 100_000
_REMEMBERED_CELLS = 1000
_CLEAR_LEAD = 100
_CURRENCY = "[$€£¥₹]"


def has_content(cells: list[str]) -> bool:
    return any(map(str.strip, cells))


def _number_pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?:[{grouping}{_SPACES}]\d{{3}})+|\d+"
    return re.compile(
        rf"(?P<sign>[-+\u2212(]?){_CURRENCY}?\s?(?P<inner>-?)"
        rf"(?P<whole>{whole})(?:[{decimal}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d+)?"
        rf"\s?(?:{_CURRENCY}|(?P<percent>%))?(?P<close>[-)]?)"
    )


_PATTERNS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def _read_number(text: str, decimal: str) -> float | None:
    match = _PATTERNS[decimal].fullmatch(normalize("NFKC", text).strip())
    if not match or (match["sign"] == "(") != (match["close"] == ")"):
        return None
    sign = "-" if match["inner"] or match["close"] or match["sign"] not in ("", "+") else ""
    digits = re.sub(r"\D", "", match["whole"]) + "." + (match["fraction"] or "0")
    return float(sign + digits + (match["exponent"] or ("e-2" if match["percent"] else "")))


def decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The mark that more of the cells can only be read with; None if they do not tell.

    >>> [decimal_mark(cells) for cells in (["1,5"], ["1,234.5"], ["1,234", "7"])]
    [',', '.', None]
    """
    lead = 0
    for cell in cells:
        if "," in cell or "." in cell:
            lead += (_read_number(cell, ".") is not None) - (_read_number(cell, ",") is not None)
            if abs(lead) == _CLEAR_LEAD:
                break
    return None if lead == 0 else "." if lead > 0 else ","


def read_cell(text: str, decimal: Decimal | None) -> float | str | None:
    """Raises ValueError for a number that is ambiguous while the decimal mark is unknown.

    >>> [read_cell(text, ",") for text in ("1.234,5", "12,5 %", "-3 €", "a,b")]
    [1234.5, 0.125, -3.0, 'a,b']
    """
    is_plain = decimal == "." or "." not in text
    if is_plain and not isinstance(value := read_text(text), str):
        return value
    if _SPREADSHEET_ERROR.fullmatch(text.strip()):
        return None
    numbers = {_read_number(text, mark) for mark in decimal or ".,"} - {None}
    if len(numbers) > 1:
        raise ValueError(f"{text!r} is ambiguous: give the decimal mark with --decimal . or ,")
    return read_text(repr(numbers.pop()) if numbers else text)


class Spellings(dict[str, str]):
    """One column's words, each spelt as it first was. Single letters keep their case.

    >>> spellings = Spellings()
    >>> [spellings[word] for word in ("Fraud", "FRAUD", "fraud.", "a", "A")]
    ['Fraud', 'Fraud', 'Fraud', 'a', 'A']
    """

    def __init__(self) -> None:
        self._first: dict[str, str] = {}

    def __missing__(self, word: str) -> str:
        key = normalize("NFKC", word).rstrip("\0")  # the padding of fixed-width exports
        key = key.casefold().removesuffix(".") if len(key) > 1 else key
        if len(self) >= _MAX_SPELLINGS:
            return self._first.get(key, word)
        return self.setdefault(word, self._first.setdefault(key, word))


class ColumnReader(dict[str, float | str | None]):
    """Maps one column's cells to values. Most columns repeat a few, so those are remembered."""

    def __init__(self, decimal: Decimal | None) -> None:
        self._decimal, self._spellings = decimal, Spellings()

    def __missing__(self, cell: str) -> float | str | None:
        value = read_cell(cell, self._decimal)
        if isinstance(value, str):
            value = self._spellings[value]
        if len(self) < _REMEMBERED_CELLS:
            self[cell] = value
        return value
