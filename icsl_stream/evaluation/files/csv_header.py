"""Finds a CSV file's separator and header, and the rows that hold no data."""

import csv
from collections import Counter

from icsl_stream.evaluation.files.cells import has_content, read_cell
from icsl_stream.evaluation.files.roles import Roles

SEPARATORS = ",;\t|"


def split(lines: list[str], separator: str) -> list[list[str]]:
    return list(filter(has_content, csv.reader(lines, delimiter=separator, skipinitialspace=True)))


def find_separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells, two or more."""

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in split(lines, separator) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    text = "".join(lines)
    return max((each for each in SEPARATORS if each in text), key=regularity, default=",")


def find_header(rows: list[list[str]]) -> list[str]:
    """The first row that is about as full as the others. Titles and notes above it are not."""
    if not rows:
        raise ValueError("the file is empty")
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    if max(filled) < 2:
        raise ValueError("expected a header with a label column and at least one feature")
    enough = max(2, usual - 1 if usual > 3 else usual)  # an index column can lack a name
    header = next(row for row, cells in zip(rows, filled, strict=True) if cells >= enough)
    names = [name.strip() for name in header if name.strip()]
    numbers = [name for name in names if _is_number(name)]
    if len(numbers) == len(names) or any(not name.isdecimal() for name in numbers):
        raise ValueError("the first row holds numbers: add a header that names the columns")
    return header


def is_units_row(rows: list[list[str]], roles: Roles) -> bool:
    """Whether the first of two rows has no label, and only words where the second has numbers."""
    if len(rows) < 2 or has_content(rows[0][roles.label : roles.label + 1]):
        return False
    units, first = rows
    numeric = [a for a, b in zip(units, first, strict=False) if _is_number(b)]
    return has_content(numeric) and not any(map(_is_number, numeric))


def is_totals_row(row: list[str], roles: Roles) -> bool:
    if row[0].strip(" :").lower() not in ("total", "totals", "grand total", "sum"):
        return False
    return not has_content(row[roles.label : roles.label + 1])


def _is_number(cell: str) -> bool:
    return any(isinstance(read_cell(cell, mark), float) for mark in (".", ","))
