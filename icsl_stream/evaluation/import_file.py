"""Reads the rows for `icsl memory import`, from an export or from any file of samples."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from datetime import timedelta
from hashlib import file_digest
from itertools import islice

from msgspec.json import encode
from msgspec.structs import replace

from icsl_stream.constants import LabelValue
from icsl_stream.errors import BadRecordError, IcslError
from icsl_stream.evaluation.export_file import is_export, read_export
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.features.classes import Classes
from icsl_stream.features.reader import feature_reader
from icsl_stream.messages.commands import PastRow, checked_row
from icsl_stream.messages.parsing import MAX_RECORD_BYTES
from icsl_stream.settings.topics import TopicSettings

CHUNK_ROWS = 1000
CHUNK_BYTES = MAX_RECORD_BYTES - 2048  # leaves room for the rest of a command


class ImportFile:
    """The labelled rows of a file that is to be imported. Each iteration reads the file anew.

    A row without an id gets one from the file's digest and its row number, so that importing the
    same file again adds nothing.
    """

    def __init__(self, table: SampleFile, default_label: LabelValue | None) -> None:
        self._file = table
        self._default = default_label
        self.about_rows = table.count_rows()
        self.unlabelled = 0  # rows that the last iteration left out
        with table.path.open("rb") as file:
            self._digest = file_digest(file, "sha256").hexdigest()[:8]

    def __iter__(self) -> Iterator[PastRow]:
        self.unlabelled = 0
        for number, row in enumerate(self._rows()):
            row.id = f"{self._digest}-{number}" if row.id is None else row.id
            row.label = self._default if row.label is None else row.label
            if row.label is None:
                self.unlabelled += 1
            else:
                yield row

    def parts(self, delay: int | timedelta) -> Iterator[PastRow]:
        """The rows as they are to be sent. Without a `delay`, an export's rows have their own."""
        if delay:
            return delayed(self, delay)
        return as_exported(list(self)) if is_export(self._file.path) else iter(self)

    def check(self, rows: Iterable[PastRow], classes: Classes) -> int:
        """Refuse the rows if a stream with these classes would. Returns how many there are."""
        count = 0
        try:
            for chunk in in_chunks(rows):
                count += len(chunk)
                for row in map(checked_row, chunk):
                    classes.admit([row.label])
                    classes.number(row.label)
        except BadRecordError as error:
            raise IcslError(f"{self._file.path}: {error}") from None
        if not count:
            raise IcslError(f"{self._file.path} has no row with a label")
        return count

    def _rows(self) -> Iterator[PastRow]:
        table = self._file
        if is_export(table.path):
            reader = feature_reader(table.settings or TopicSettings())
            return islice(read_export(table.path, reader), table.limit)
        return (
            PastRow(each.id, each.label, each.features, round(1000 * (each.time_s or 0)))
            for each in table
        )


def delayed(rows: Iterable[PastRow], delay: int | timedelta) -> Iterator[PastRow]:
    """Sends each row's label apart from its features, after the `delay` that it has live.

    Otherwise the history would know more in the import than it will later.
    """
    due: deque[tuple[int, PastRow]] = deque()
    for number, row in enumerate(rows):
        if isinstance(delay, timedelta):
            now, wait = row.time_ms, delay // timedelta(milliseconds=1)
        else:
            now, wait = number, delay + 1
        while due and due[0][0] <= now:
            yield due.popleft()[1]
        due.append((now + wait, PastRow(row.id, row.label, None)))
        yield replace(row, label=None)
    yield from (label for _, label in due)


def as_exported(rows: list[PastRow]) -> Iterator[PastRow]:
    """Sends an export's labels in their order, and each row's features its own `delay` earlier.

    That is cut to a quarter of the rows, so that most of them are predicted from some labels.
    """
    if not any(row.delay for row in rows):
        yield from rows
        return
    earlier: dict[int, list[PastRow]] = defaultdict(list)
    for number, row in enumerate(rows):
        earlier[number - max(0, min(row.delay, number, len(rows) // 4))].append(row)
    for number, row in enumerate(rows):
        yield from (replace(each, label=None) for each in earlier[number])
        yield PastRow(row.id, row.label, None)


def in_chunks(rows: Iterable[PastRow]) -> Iterator[list[PastRow]]:
    """Groups the rows so that each group fits in one command's Kafka record."""
    chunk: list[PastRow] = []
    room = CHUNK_BYTES
    for row in rows:
        if (size := len(encode(row)) + 1) > CHUNK_BYTES:
            raise BadRecordError(f"the row {row.id!r} is over the limit of {CHUNK_BYTES} bytes")
        if size > room or len(chunk) == CHUNK_ROWS:
            yield chunk
            chunk = []
            room = CHUNK_BYTES
        chunk.append(row)
        room -= size
    if chunk:
        yield chunk
