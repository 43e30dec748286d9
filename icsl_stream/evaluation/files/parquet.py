"""Reads Parquet, a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson
import pyarrow as pa  # type: ignore[import-untyped]
from pyarrow import types
from pyarrow.parquet import ParquetFile  # type: ignore[import-untyped]

from icsl_stream.evaluation.files.records import Record, read_records
from icsl_stream.evaluation.files.roles import FileLayout
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.python_values import as_json_values

BATCH_CELLS = 100_000
BUFFER_BYTES = 1 << 16  # for each column; without it, a whole row group is read at once


def read_parquet(path: Path, layout: FileLayout) -> Iterator[Sample]:
    with _open(path) as file:
        yield from read_records(enumerate(_records(file, layout), 1), layout, "row")


def count_rows(path: Path) -> int:
    with _open(path) as file:
        return file.metadata.num_rows


@contextmanager
def _open(path: Path) -> Iterator[ParquetFile]:
    try:
        with (
            path.open("rb") as raw,
            ParquetFile(raw, buffer_size=BUFFER_BYTES, pre_buffer=False) as file,
        ):
            yield file
    except (pa.ArrowException, OverflowError, orjson.JSONEncodeError) as error:
        raise ValueError(f"cannot read it as Parquet: {error}") from None


def _records(file: ParquetFile, layout: FileLayout) -> Iterator[Record]:
    schema = file.schema_arrow
    if len(set(schema.names)) < len(schema.names):
        raise ValueError("two columns have the same name")
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    asked = {n.casefold() for n in (layout.label, layout.id, layout.time, layout.label_time) if n}
    names = [name for name in schema.names if name not in index or name.casefold() in asked]
    rows = max(1, BATCH_CELLS // max(1, file.metadata.num_columns))
    for batch in file.iter_batches(rows, use_threads=False):
        for values in zip(*(_values(batch[name]) for name in names), strict=True):
            yield dict(zip(names, values, strict=True))


def _values(column: pa.Array) -> list[Any]:
    """The column's values in JSON's types."""
    if types.is_dictionary(column.type):
        column = column.dictionary_decode()
    if types.is_float32(column.type):
        column = column.cast(pa.string()).cast(pa.float64())  # 0.1, not 0.10000000149
    if not column.null_count and (types.is_integer(column.type) or types.is_floating(column.type)):
        return column.to_numpy().tolist()  # several times faster
    try:
        return as_json_values(column.to_pylist(maps_as_pydicts="lossy"))
    except OverflowError:
        return as_json_values([_within_calendar(value) for value in column])


def _within_calendar(value: pa.Scalar) -> Any:
    """The value, with None for a time outside the years 1 to 9999 (a database's "never")."""
    try:
        return value.as_py(maps_as_pydicts="lossy")
    except OverflowError:
        if types.is_struct(value.type):
            return {name: _within_calendar(inner) for name, inner in value.items()}
        if types.is_map(value.type):
            return {_within_calendar(pair[0]): _within_calendar(pair[1]) for pair in value.values}
        return list(map(_within_calendar, value)) if types.is_nested(value.type) else None
