"""`SampleFile`, which reads a file in any of the supported formats."""

import csv
import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from pathlib import Path

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.files.arff import read_arff
from icsl_stream.evaluation.files.csv_file import read_csv
from icsl_stream.evaluation.files.lines import RowError, count_lines, is_json_array, open_lines
from icsl_stream.evaluation.files.records import read_json_lines
from icsl_stream.evaluation.files.roles import FileLayout
from icsl_stream.evaluation.files.times import TimeFormat, TimeReader, date_order
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.reader import feature_reader
from icsl_stream.settings.topics import TopicSettings
from icsl_stream.settings.values import DecimalMark

TEXT_READERS = {".arff": read_arff} | dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json_lines)
PARQUET = (".parquet", ".parq", ".pq")


@dataclass(frozen=True)
class SampleFile:
    """A file as an iterable of samples. Each iteration reads it anew, one row at a time.

    The suffix gives the format: ARFF, JSON Lines or Parquet, and otherwise CSV. The fields match
    the options of `icsl evaluate`.
    """

    path: Path
    label_column: str | None = None
    id_column: str | None = None
    decimal: DecimalMark | None = None
    limit: int | None = None
    time_column: str | None = None
    label_time_column: str | None = None
    time_format: TimeFormat | None = None
    settings: TopicSettings | None = None  # for `[events]`: ignore, categories and decimal
    _warnings: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def __iter__(self) -> Iterator[Sample]:
        times = TimeReader(self.time_format, cache(self._find_date_order), self._warn)
        return islice(self._read(times.read), self.limit)

    def count_rows(self) -> int:
        """A quick estimate for a progress bar. It also checks the header and the first row."""
        if next(iter(self), None) is None:
            raise IcslError(f"{self.path} has no rows")
        with self._naming_errors():
            if self._suffix in PARQUET:
                from icsl_stream.evaluation.files.parquet import count_rows

                rows = count_rows(self.path)
            else:
                has_header = TEXT_READERS.get(self._suffix) is not read_json_lines
                rows = max(1, count_lines(self.path, self.limit) - has_header)
        return min(rows, self.limit or rows)

    @property
    def _suffix(self) -> str:
        return Path(self.path.name.lower().removesuffix(".gz").removesuffix(".gzip")).suffix

    def _read(self, read_time: Callable[[str], float]) -> Iterator[Sample]:
        columns = self.label_column, self.id_column, self.time_column, self.label_time_column
        reader = feature_reader(self.settings or TopicSettings())
        layout = FileLayout(*columns, self.decimal, read_time, reader, self._warn)
        with self._naming_errors():
            if self.path.exists() and not self.path.is_file():
                raise ValueError("not a regular file")  # a pipe cannot be read twice
            if self._suffix in PARQUET:
                from icsl_stream.evaluation.files.parquet import read_parquet  # slow to import

                yield from read_parquet(self.path, layout)
            elif is_json_array(self.path):
                raise ValueError(
                    "the file is a JSON array, and not one JSON object a line: "
                    "convert it with jq -c '.[]' to a file whose name ends in .jsonl"
                )
            else:
                with open_lines(self.path) as lines:
                    yield from TEXT_READERS.get(self._suffix, read_csv)(lines, layout)

    def _warn(self, message: str) -> None:
        """Log a warning once, however often the file is read."""
        if message not in self._warnings:
            self._warnings.add(message)
            logging.getLogger("icsl").warning("%s: %s", self.path, message)

    def _find_date_order(self) -> TimeFormat | None:
        """Reads ahead to the first date that can be read only one way."""
        found: list[TimeFormat] = []

        def look(cell: str) -> float:
            found.extend(filter(None, [date_order(cell)]))
            return 0

        return next((found[0] for _ in self._read(look) if found), None)

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        """Turns any failure to read the file into an `IcslError` that names the file."""
        try:
            yield
        except RowError as error:
            raise IcslError(f"{self.path}, {error}") from None
        except ValueError as error:
            raise IcslError(f"{self.path}: {error}") from None
        except (OSError, EOFError, zlib.error, csv.Error) as error:
            cause = getattr(error, "strerror", None) or error
            raise IcslError(f"cannot read {self.path}: {cause}") from None
