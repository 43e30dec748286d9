"""Reads samples from records of typed values, as JSON Lines and Parquet files have them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from icsl_stream.errors import BadRecordError
from icsl_stream.evaluation.files.lines import PREVIEW_ROWS, RowError
from icsl_stream.evaluation.files.roles import ColumnRoles, FileLayout
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.classes import class_name
from icsl_stream.features.reader import MAX_DEPTH
from icsl_stream.messages.inputs import verbatim_of
from icsl_stream.messages.parsing import parse_object

Record = dict[str, Any]


def read_records(
    records: Iterator[tuple[int, Record]], layout: FileLayout, unit: str
) -> Iterator[Sample]:
    """Each record comes with its number, and `unit` says for errors if that is a line or a row."""
    preview = list(islice(records, PREVIEW_ROWS))
    if not preview:
        return
    reader = _RecordReader([record for _, record in preview], layout)
    for number, record in chain(preview, records):
        try:
            yield reader.read(record)
        except (ValueError, BadRecordError) as error:
            raise RowError(number, error, unit) from None


class _RecordReader:
    """Turns records into samples. The first records, `examples`, decide the columns.

    A record is either flat, or an event in our Kafka format with its features in `features`.
    """

    def __init__(self, examples: list[Record], layout: FileLayout) -> None:
        self._has_events = isinstance(examples[0].get("features"), dict)
        self._stream = examples[0].get("stream")
        outer = _field_names(examples)
        names = outer
        verbatim: set[str] = set()
        if self._has_events:
            verbatim = verbatim.union(*map(verbatim_of, examples))
            examples = [each for e in examples if isinstance(each := e.get("features"), dict)]
            names = list(dict.fromkeys(outer + _field_names(examples)))
            layout = replace(layout, label=layout.label or "label")
        self._roles = ColumnRoles(names, layout)
        self._label_is_guessed = layout.label is None and "label" not in names
        self._special = [(at, names[at], names[at] in outer) for at in self._roles.special]
        used = {at for at, _ in self._roles.features}.union(self._roles.special)
        self._nameless = [name for at, name in enumerate(names) if at not in used]
        no_features = {*self._nameless, *(name for _, name, _ in self._special)}
        features = ({n: v for n, v in each.items() if n not in no_features} for each in examples)
        texts = (text for each in features for text in _texts(each) if text[0] not in verbatim)
        self._reader = layout.reader.with_decimal(layout.find_decimal(texts) or ".")

    def read(self, record: Record) -> Sample:
        values = self._features_of(record) if self._has_events else record
        cells = {
            at: _as_cell(name, (record if is_outer else values).pop(name, None))
            for at, name, is_outer in self._special
        }
        for name in self._nameless:
            values.pop(name, None)
        if self._label_is_guessed and "label" in values:
            raise ValueError(f"a label must show in the first {PREVIEW_ROWS} records")
        features = self._reader.read(values, verbatim_of(record) if self._has_events else ())
        return self._roles.sample(features, cells)

    def _features_of(self, event: Record) -> Record:
        if not isinstance(features := event.get("features"), dict):
            raise ValueError("expected a 'features' object, as in the first record")
        if (stream := event.get("stream")) != self._stream:
            raise ValueError(
                f"the stream {stream!r} follows {self._stream!r}: give each a file of its own"
            )
        return features


def _field_names(records: list[Record]) -> list[str]:
    """The names of all fields. The fullest record's come last, as its last is the default label."""
    fullest = max(records, key=len)
    return [*dict.fromkeys(n for record in records for n in record if n not in fullest), *fullest]


def _texts(values: Any, prefix: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """The text in nested values, each with its dotted name."""
    if isinstance(values, str):
        yield prefix[:-1], values
    elif isinstance(values, dict | list) and depth < MAX_DEPTH:
        for key, value in values.items() if isinstance(values, dict) else enumerate(values):
            yield from _texts(value, f"{prefix}{key}.", depth + 1)


def _as_cell(name: str, value: Any) -> str:
    """A label, an id or a time as the text that a CSV file would have."""
    if isinstance(value, dict | list):
        raise ValueError(f"{name!r} holds an object or a list, where one value is expected")
    return value if isinstance(value, str) else "" if value is None else class_name(value)


def read_json_lines(lines: Iterator[str], layout: FileLayout) -> Iterator[Sample]:
    return read_records(_parse_lines(lines), layout, "line")


def _parse_lines(lines: Iterator[str]) -> Iterator[tuple[int, Record]]:
    for number, line in enumerate(lines, 1):
        if line := line.strip().removeprefix("\ufeff"):  # files joined end to end have several
            try:
                yield number, parse_object(line.encode())
            except BadRecordError as error:
                cause = re.sub(r": line 1 (column \d+) .*", r" at \1", str(error))
                raise RowError(number, f"expected one JSON object a line, but {cause}") from None
