"""Reads a CSV file, plain or gzipped, as people save them."""

import csv
import gzip
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.cells import ColumnReader, Decimal, Spellings, decimal_mark
from icsl_stream.evaluation.csv_header import (
    Roles,
    find_header,
    find_separator,
    has_content,
    is_totals_row,
    is_units_row,
    split,
)
from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.inputs import MAX_TEXT_CHARS

PREVIEW_LINES = 200
# Fewer spellings than for a feature's gap: "none" and "-" are common names for a class.
NO_LABEL = ("", "n/a", "#n/a", "nan", "null", "?")


@dataclass(frozen=True)
class CsvFile:
    """Each iteration reads the file anew, a row at a time."""

    path: Path
    label_column: str | None = None
    id_column: str | None = None
    decimal: Decimal | None = None
    limit: int | None = None

    def __iter__(self) -> Iterator[Sample]:
        with self._open() as file:
            yield from islice(self._samples(file), self.limit)

    def count_lines(self) -> int:
        """Near enough to the number of rows for a progress bar, and quick. Checks the header."""
        if next(iter(self), None) is None:
            raise IcslError(f"{self.path} has no rows under its header")
        with self._open() as file:
            return sum(1 for _ in islice(file, 1, self.limit and self.limit + 1))

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        if self.path.exists() and not self.path.is_file():
            raise IcslError(f"{self.path} is not a regular file")  # a pipe cannot be read twice
        opener = gzip.open if self.path.suffix.lower() == ".gz" else open
        try:
            with opener(self.path, "rt", encoding="utf-8-sig", newline="") as file:
                yield file
        except UnicodeDecodeError:
            raise IcslError(f"{self.path} is not UTF-8 text: save it as CSV in UTF-8") from None
        except (OSError, EOFError, zlib.error, csv.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise IcslError(f"cannot read {self.path}: {cause}") from None

    def _samples(self, file: TextIO) -> Iterator[Sample]:
        preview = list(islice(file, PREVIEW_LINES))
        separator = find_separator(preview)
        first_rows = split(preview, separator)
        try:
            header = find_header(first_rows)
            roles = Roles.of(header, self.label_column, self.id_column)
        except ValueError as error:
            raise IcslError(f"{self.path}: {error}") from None
        above = first_rows.index(header) + 1
        above += is_units_row(first_rows[above : above + 2], roles)
        decimal = self.decimal or decimal_mark(chain.from_iterable(first_rows[above:]))
        read_row = _RowReader(roles, len(header), decimal or ("." if separator == "," else None))

        reader = csv.reader(
            chain(preview, file), delimiter=separator, skipinitialspace=True, strict=True
        )
        try:
            for row in islice(filter(has_content, reader), above, None):
                # The header repeats in files that were joined end to end.
                if row != header and not is_totals_row(row, roles):
                    yield read_row(row)
        except UnicodeDecodeError:
            raise
        except (ValueError, csv.Error) as error:
            raise IcslError(f"{self.path}, line {reader.line_num}: {error}") from None


class _RowReader:
    def __init__(self, roles: Roles, header_width: int, decimal: Decimal | None) -> None:
        self._roles, self._header_width = roles, header_width
        self._columns = [(at, name, ColumnReader(decimal)) for at, name in roles.features]
        self._labels = Spellings()

    def __call__(self, row: list[str]) -> Sample:
        roles = self._roles
        if len(row) < roles.width or has_content(row[self._header_width :]):
            raise ValueError(f"{len(row)} cells where the header has {self._header_width}")
        features = {
            name: value
            for at, name, column in self._columns
            if (value := column[row[at]]) is not None
        }
        event_id = None if roles.id is None else row[roles.id].strip()
        if event_id == "":
            raise ValueError("the id is empty")
        label = row[roles.label].strip()
        if max(len(label), len(event_id or "")) > MAX_TEXT_CHARS:
            raise ValueError(f"a label or an id can have at most {MAX_TEXT_CHARS} characters")
        is_gap = label.lower() in NO_LABEL
        return Sample(features, None if is_gap else self._labels[label], event_id)
