"""Reads a CSV file as people save them."""

import csv
from collections.abc import Iterator
from itertools import chain, islice

from icsl_stream.evaluation.files.cells import has_content
from icsl_stream.evaluation.files.csv_header import (
    check_header,
    find_header,
    find_separator,
    is_totals_row,
    is_units_row,
    split,
)
from icsl_stream.evaluation.files.lines import PREVIEW_ROWS, RowError
from icsl_stream.evaluation.files.roles import FileLayout, Roles
from icsl_stream.evaluation.files.rows import RowReader
from icsl_stream.evaluation.samples import Sample

MAX_ROW_LINES = 1000  # past which a quote was surely left open


def read_csv(lines: Iterator[str], layout: FileLayout) -> Iterator[Sample]:
    preview = list(islice(lines, PREVIEW_ROWS))
    separator = find_separator(preview)
    first_rows = split(preview, separator)
    header = find_header(first_rows)
    above = first_rows.index(header) + 1
    check_header(header, first_rows[above:], layout)
    roles = Roles(header, layout)
    above += is_units_row(first_rows[above : above + 2], roles)
    examples = first_rows[above:]
    decimal = layout.find_decimal(roles.feature_cells(examples))
    if decimal is None and separator == ",":
        decimal = "."
    reader = RowReader(roles, layout, len(header), decimal, examples)

    lines, number = chain(preview, lines), 0
    dialect = csv.reader([], delimiter=separator, skipinitialspace=True, strict=True).dialect
    try:
        for line in lines:
            number += 1
            is_plain = not above and '"' not in line
            if is_plain and (sample := reader.read_plain_line(line.rstrip("\r\n"), separator)):
                yield sample
                continue
            cutter = csv.reader(chain([line], islice(lines, MAX_ROW_LINES - 1)), dialect)
            try:
                row = next(cutter)
            except csv.Error as error:
                raise ValueError(f"{error}: is a quote out of place, or left open?") from None
            if not has_content(row):
                pass
            elif above:
                above -= 1
            # The header repeats in files that were joined end to end.
            elif row != header and not is_totals_row(row, roles):
                yield reader.read_cells(row)
            number += cutter.line_num - 1
    except ValueError as error:
        raise RowError(number, error) from None
