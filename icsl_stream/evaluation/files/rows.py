"""Reads samples from rows of text cells, as CSV and ARFF files have them."""

from functools import partial
from itertools import groupby
from typing import Annotated, Any

from msgspec import DecodeError, Meta, json

from icsl_stream.evaluation.files.cells import ColumnReader, has_content, read_with_either_mark
from icsl_stream.evaluation.files.roles import ColumnRoles, FileLayout
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.values import LARGEST_NUMBER, read_code, read_text
from icsl_stream.settings.values import DecimalMark

_Number = Annotated[float, Meta(gt=-LARGEST_NUMBER, lt=LARGEST_NUMBER)]
_decode_numbers = json.Decoder(list[_Number]).decode


class RowReader:
    """Turns rows of text cells into samples.

    The longest run of adjacent numeric columns is parsed in one call, as a JSON array, which is
    several times faster than a cell at a time. The other columns are read cell by cell, and so is
    any row whose run holds something other than plain numbers.
    """

    def __init__(
        self,
        roles: ColumnRoles,
        layout: FileLayout,
        width: int,
        decimal: DecimalMark | None,
        examples: list[list[str]],
    ) -> None:
        self._roles = roles
        self._width = width
        reader = layout.reader
        names = {at: name for at, name in roles.features if not reader.is_ignored(name)}
        self._columns = [
            (at, name, _column_reader(name, layout, decimal)) for at, name in names.items()
        ]
        undeclared = [at for at, name in names.items() if not reader.is_declared(name)]
        examples = [row for row in examples if len(row) >= roles.width]
        run = _numeric_run(undeclared, width, examples) if decimal == "." else []
        self._run_start, self._run_stop = (run[0], run[-1] + 1) if run else (0, 0)
        self._run_names = [names[at] for at in run]
        self._run_blanks = [""] * len(run)
        self._outside_run = [
            each for each in self._columns if not self._run_start <= each[0] < self._run_stop
        ]
        self._template: dict[str, Any] = dict.fromkeys(names.values())  # a copy needs no resizing

    def read_cells(self, row: list[str]) -> Sample:
        if len(row) < self._roles.width or has_content(row[self._width :]):
            raise ValueError(f"{len(row)} cells where the header has {self._width}")
        return self._sample(row, self._numbers(",".join(row[self._run_start : self._run_stop])))

    def read_plain_line(self, line: str, separator: str) -> Sample | None:
        """A fast path for a labelled line without quotes, which never splits the run into cells.

        Returns None if the line needs `read_cells`.
        """
        row = line.split(separator, self._run_start)
        run, *after = row.pop().rsplit(separator, self._width - self._run_stop)
        if separator != ",":
            run = "" if "," in run else run.replace(separator, ",")
        row += self._run_blanks
        row += after
        if len(row) != self._width or not (numbers := self._numbers(run)):
            return None
        # A row of totals has no label, and a repeated header has the column's name.
        is_labelled = row[self._roles.label].strip() not in ("", self._roles.label_name)
        return self._sample(row, numbers) if is_labelled else None

    def _numbers(self, run: str) -> list[float] | None:
        """The numbers in the run's comma-separated text, or None if it holds anything else."""
        try:
            numbers = _decode_numbers(f"[{run}]")
        except DecodeError:
            return None
        return numbers if len(numbers) == len(self._run_names) else None

    def _sample(self, row: list[str], numbers: list[float] | None) -> Sample:
        features = self._template.copy()
        if numbers:
            features.update(zip(self._run_names, numbers))  # noqa: B905 (a keyword is slow)
        for at, name, column in self._outside_run if numbers else self._columns:
            if (value := column[row[at]]) is None:
                del features[name]
            else:
                features[name] = value
        return self._roles.sample(features, row)


def _column_reader(name: str, layout: FileLayout, decimal: DecimalMark | None) -> ColumnReader:
    if layout.reader.is_declared(name):
        return ColumnReader(partial(read_code, decimal=decimal or "."))
    if decimal is None:
        return ColumnReader(partial(read_with_either_mark, on_comma=layout.warn_of_comma))
    return ColumnReader(read_text if decimal == "." else partial(read_text, decimal=decimal))


def _numeric_run(columns: list[int], width: int, examples: list[list[str]]) -> list[int]:
    """The longest run of adjacent positions in `columns` whose first cells are plain numbers."""
    numeric = {at for at in columns if _is_plain(",".join(row[at] for row in examples[:10]))}
    runs = (list(run) for inside, run in groupby(range(width), numeric.__contains__) if inside)
    return max(runs, key=len, default=[])


def _is_plain(cells: str) -> bool:
    try:
        return bool(_decode_numbers(f"[{cells}]"))
    except DecodeError:
        return False
