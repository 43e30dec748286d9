"""Reads CSV files as people and spreadsheets save them.

The separator, the header and the decimal mark are detected from the first rows. Titles above the
header, a row of units below it, repeated headers and rows of totals are skipped.
"""

import csv
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice

from icsl_stream.evaluation.files.cells import has_content
from icsl_stream.evaluation.files.lines import PREVIEW_ROWS, RowError
from icsl_stream.evaluation.files.roles import ColumnRoles, FileLayout, listed
from icsl_stream.evaluation.files.rows import RowReader
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.values import read_text

SEPARATORS = ",;\t|"
MAX_ROW_LINES = 1000  # a row of more lines surely has a quote that was left open


def read_csv(lines: Iterator[str], layout: FileLayout) -> Iterator[Sample]:
    preview = list(islice(lines, PREVIEW_ROWS))
    separator = _find_separator(preview)
    first_rows = _split(preview, separator)
    header = _find_header(first_rows)
    rows_to_skip = first_rows.index(header) + 1
    _check_header(header, first_rows[rows_to_skip:], layout)
    roles = ColumnRoles(header, layout)
    rows_to_skip += _is_units_row(first_rows[rows_to_skip : rows_to_skip + 2], roles)
    examples = first_rows[rows_to_skip:]
    decimal = layout.find_decimal(roles.feature_cells(examples))
    if decimal is None and separator == ",":
        decimal = "."
    reader = RowReader(roles, layout, len(header), decimal, examples)

    lines = chain(preview, lines)
    number = 0
    dialect = csv.reader([], delimiter=separator, skipinitialspace=True, strict=True).dialect
    try:
        for line in lines:
            number += 1
            is_plain = not rows_to_skip and '"' not in line
            if is_plain and (sample := reader.read_plain_line(line.rstrip("\r\n"), separator)):
                yield sample
                continue
            row_parser = csv.reader(chain([line], islice(lines, MAX_ROW_LINES - 1)), dialect)
            try:
                row = next(row_parser)
            except csv.Error as error:
                raise ValueError(f"{error}: is a quote out of place, or left open?") from None
            if not has_content(row):
                pass
            elif rows_to_skip:
                rows_to_skip -= 1
            # The header repeats in files that were joined end to end.
            elif row != header and not _is_totals_row(row, roles):
                yield reader.read_cells(row)
            number += row_parser.line_num - 1
    except ValueError as error:
        raise RowError(number, error) from None


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return list(filter(has_content, csv.reader(lines, delimiter=separator, skipinitialspace=True)))


def _find_separator(lines: list[str]) -> str:
    """The separator that cuts the most lines into the same number of cells, two or more."""

    def regularity(separator: str) -> tuple[int, int]:
        widths = Counter(len(row) for row in _split(lines, separator) if len(row) > 1)
        return max(((rows, width) for width, rows in widths.items()), default=(0, 0))

    text = "".join(lines)
    return max((each for each in SEPARATORS if each in text), key=regularity, default=",")


def _find_header(rows: list[list[str]]) -> list[str]:
    """The first row with about as many filled cells as the others, unlike a title or a note."""
    if not rows:
        raise ValueError("the file is empty")
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    usual = sorted(filled)[len(filled) // 2]
    if max(filled) < 2:
        raise ValueError("expected a header with a label column and at least one feature")
    enough = max(2, usual - 1 if usual > 3 else usual)  # an index column can lack a name
    return next(row for row, cells in zip(rows, filled, strict=True) if cells >= enough)


def _check_header(header: list[str], below: list[list[str]], layout: FileLayout) -> None:
    """Refuse a header that looks like a row of data, and warn if it is not clear."""
    names = {at: name.strip() for at, name in enumerate(header) if name.strip()}
    rows = [row for row in below if row != header]  # joined files repeat their header
    columns = {at: [row[at].strip() for row in rows if at < len(row)] for at in names}
    numbers = [name for name in names.values() if _is_number(name)]
    recurs = [name in columns[at] for at, name in names.items()]
    has_label = (layout.label or "label").strip().casefold() in map(str.casefold, names.values())
    if has_label and len(numbers) < len(names):
        return
    # Whole numbers can be column names, such as years. The row is data if it has other numbers, or
    # if its last cell comes again below, as a label would.
    has_data_numbers = any(not name.isdecimal() for name in numbers) or (numbers and recurs[-1])
    if len(numbers) == len(names) or has_data_numbers or all(recurs):
        raise ValueError(
            f"the file has no header, since its first row looks like data "
            f"({listed(names.values())}): add a header that names the columns"
        )
    if not any(_is_word_above_numbers(name, columns[at]) for at, name in names.items()):
        layout.warn(f"its first row was taken for the header: {listed(names.values())}")


def _is_word_above_numbers(name: str, cells: list[str]) -> bool:
    """Whether the name is a word and its column is numeric, which marks a real header."""
    is_word = isinstance(read_text(name), str) and not _is_number(name)
    return is_word and 2 * sum(map(_is_number, cells[:20])) > len(cells[:20])


def _is_units_row(rows: list[list[str]], roles: ColumnRoles) -> bool:
    """Whether the first of two rows has no label, and only words where the second has numbers."""
    if len(rows) < 2 or has_content(rows[0][roles.label : roles.label + 1]):
        return False
    units, first = rows
    numeric = [a for a, b in zip(units, first, strict=False) if _is_number(b)]
    return has_content(numeric) and not any(map(_is_number, numeric))


def _is_totals_row(row: list[str], roles: ColumnRoles) -> bool:
    if row[0].strip(" :").lower() not in ("total", "totals", "grand total", "sum"):
        return False
    return not has_content(row[roles.label : roles.label + 1])


def _is_number(cell: str) -> bool:
    return any(isinstance(read_text(cell, mark), float) for mark in (".", ","))
