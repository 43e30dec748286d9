"""Finds a CSV file's separator and header, and the rows that hold no data."""

import csv
from collections import Counter

from icsl_stream.evaluation.files.cells import has_content
from icsl_stream.evaluation.files.roles import FileLayout, Roles, listed
from icsl_stream.features.values import read_text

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
    return next(row for row, cells in zip(rows, filled, strict=True) if cells >= enough)


def check_header(header: list[str], below: list[list[str]], layout: FileLayout) -> None:
    """Refuse a header that is a row of data. Where nothing tells, show the names that it gave."""
    names = {at: name.strip() for at, name in enumerate(header) if name.strip()}
    rows = [row for row in below if row != header]  # joined files repeat their header
    columns = {at: [row[at].strip() for row in rows if at < len(row)] for at in names}
    numbers = [name for name in names.values() if _is_number(name)]
    recurs = [name in columns[at] for at, name in names.items()]
    has_label = (layout.label or "label").strip().casefold() in map(str.casefold, names.values())
    if has_label and len(numbers) < len(names):
        return
    # Whole numbers can be names, such as years, but then the label column's is not a label.
    has_data_numbers = any(not name.isdecimal() for name in numbers) or (numbers and recurs[-1])
    if len(numbers) == len(names) or has_data_numbers or all(recurs):
        raise ValueError(
            f"the file has no header, since its first row looks like data "
            f"({listed(names.values())}): add a header that names the columns"
        )
    if not any(_names_numbers(name, columns[at]) for at, name in names.items()):
        layout.warn(f"its first row was taken for the header: {listed(names.values())}")


def _names_numbers(name: str, cells: list[str]) -> bool:
    """Whether it is a word above numbers, which a row of data would not have."""
    is_word = isinstance(read_text(name), str) and not _is_number(name)
    return is_word and 2 * sum(map(_is_number, cells[:20])) > len(cells[:20])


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
    return any(isinstance(read_text(cell, mark), float) for mark in (".", ","))
