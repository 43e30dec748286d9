"""Writes and reads the export of a memory: JSON Lines, with one labelled row on each line.

`icsl evaluate` and `icsl replay` can read such a file as samples too.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import msgspec

from icsl_stream.constants import LabelValue
from icsl_stream.errors import BadRecordError, IcslError, StoredFormatError
from icsl_stream.evaluation.files.lines import open_lines
from icsl_stream.features.event_time import A_TIME, as_time_ms, iso_text
from icsl_stream.features.reader import FeatureReader, verbatim_names
from icsl_stream.messages.commands import PastRow
from icsl_stream.messages.parsing import parse_object

FORMAT_VERSION = 1


class _Versioned(msgspec.Struct):
    """The field that marks a line as part of an export, and holds the format's version."""

    icsl_export: int


class _Line(_Versioned, omit_defaults=True):
    """One line of an export."""

    id: str | int | None
    features: dict[str, Any]
    label: LabelValue
    verbatim: list[str] = []  # the features whose text is to stay as it is
    event_time: str | None = None
    delay: int = 0  # as in `PastRow`
    selected: bool = False


def write_export(rows: Iterable[PastRow], file: BinaryIO) -> int:
    """Write the rows, and return how many there were."""
    count = 0
    for row in rows:
        features = row.features or {}
        line = _Line(FORMAT_VERSION, row.id, features, row.label, verbatim_names(features))
        line.event_time = iso_text(row.time_ms) if row.time_ms else None
        line.delay = row.delay
        line.selected = row.is_selected
        file.write(msgspec.json.encode(line) + b"\n")
        count += 1
    return count


def is_export(path: Path) -> bool:
    if not {".jsonl", ".ndjson", ".json"}.intersection(map(str.lower, path.suffixes)):
        return False
    with open_lines(path) as lines:
        return f'"{_Versioned.__struct_fields__[0]}"' in next(filter(str.strip, lines), "")


def read_export(path: Path, reader: FeatureReader) -> Iterator[PastRow]:
    """The rows of an export. Unlike samples, they keep the JSON types of their ids and labels."""
    with open_lines(path) as lines:
        for number, text in enumerate(lines, 1):
            if not text.strip():
                continue
            try:
                body = parse_object(text.encode())
                version = msgspec.convert(body, _Versioned, strict=False).icsl_export
                if version != FORMAT_VERSION:
                    raise StoredFormatError(str(path), version, FORMAT_VERSION)
                line = msgspec.convert(body | {"icsl_export": version}, _Line)
                features = reader.read(line.features, set(line.verbatim))
                if (time_ms := as_time_ms(line.event_time) if line.event_time else 0) is None:
                    raise BadRecordError(f"the field 'event_time' must be {A_TIME}")
            except (BadRecordError, msgspec.ValidationError) as error:
                raise IcslError(f"{path}, line {number}: {error}") from None
            yield PastRow(line.id, line.label, features, time_ms, line.selected, line.delay)
