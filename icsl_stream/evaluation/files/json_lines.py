"""Reads JSON Lines."""

import re
from collections.abc import Iterator

from icsl_stream.errors import BadRecordError
from icsl_stream.evaluation.files.lines import RowError
from icsl_stream.evaluation.files.records import Record, read_records
from icsl_stream.evaluation.files.roles import FileLayout
from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.parsing import parse_object


def read_json_lines(lines: Iterator[str], layout: FileLayout) -> Iterator[Sample]:
    return read_records(_records(lines), layout, "line")


def _records(lines: Iterator[str]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        if line := line.strip().removeprefix("\ufeff"):  # files joined end to end have several
            try:
                yield number, parse_object(line.encode())
            except BadRecordError as error:
                cause = re.sub(r": line 1 (column \d+) .*", r" at \1", str(error))
                raise RowError(number, f"expected one JSON object a line, but {cause}") from None
