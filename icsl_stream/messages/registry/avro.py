"""Decodes Avro values with fastavro, by the schema that they were written with."""

import json
from collections.abc import Callable
from functools import partial
from io import BytesIO
from typing import Any

from confluent_kafka.schema_registry import Schema
from fastavro import parse_schema, schemaless_reader
from fastavro.read import LOGICAL_READERS

from icsl_stream.features.python_values import as_json_values
from icsl_stream.messages.logical_types import (
    AVRO_TYPES,
    CONNECT_TYPES,
    VARIABLE_DECIMAL,
    ReadLogical,
)
from icsl_stream.messages.registry.avro_limits import largest_value

# fastavro's table of logical types serves the whole process, so ours have names of their own.
_TYPE_PREFIX = "icsl:"
_TYPES = AVRO_TYPES | CONNECT_TYPES


def _read_logical(read: ReadLogical, value: Any, schema: dict[str, Any], _: Any) -> Any:
    return read(value, schema.get("scale") or schema.get("connect.parameters", {}).get("scale", 0))


def _encodings(name: str) -> tuple[str, ...]:
    """The Avro types that can carry this logical type. On any other, Avro ignores it."""
    if name == VARIABLE_DECIMAL:
        return ("record",)
    return ("bytes", "fixed") if name.lower().endswith("decimal") else ("int", "long")


_READERS: dict[str, Callable[..., Any]] = {
    f"{encoding}-{_TYPE_PREFIX}{name}": partial(_read_logical, read)
    for name, read in _TYPES.items()
    for encoding in _encodings(name)
}
LOGICAL_READERS.update(_READERS)


class AvroReader:
    """Decodes the values of one schema.

    The caller must refuse a value of more than `limit` bytes, which could fill the RAM.
    """

    def __init__(self, schema: Schema, registry: Any) -> None:
        named: dict[str, Any] = {}
        _parse_references(schema, registry, named, set())
        writer_schema = _prepared(json.loads(schema.schema_str or ""))
        self._is_raw = writer_schema in (
            "bytes",
            {"type": "bytes"},
        )  # serializers write no length for these
        # Only a record keeps the referenced schemas once it is parsed, and it adds no bytes.
        wrapper = {
            "type": "record",
            "name": "_Holder",
            "fields": [{"name": "value", "type": writer_schema}],
        }
        self._schema = parse_schema(wrapper, named)
        self.limit = largest_value(self._schema, named)

    def read(self, data: bytes) -> Any:
        """The decoded value, in JSON's types."""
        if self._is_raw:
            return as_json_values(data)
        wrapper: Any = schemaless_reader(BytesIO(data), self._schema)
        return as_json_values(wrapper["value"])


def _parse_references(schema: Any, registry: Any, named: dict[str, Any], seen: set[Any]) -> None:
    """Adds the types of all schemas that this one refers to, directly or not, to `named`."""
    for reference in schema.references or ():
        if (version := (reference.subject, reference.version)) not in seen:
            seen.add(version)
            referenced = registry.get_version(*version, True).schema
            _parse_references(referenced, registry, named, seen)
            parse_schema(_prepared(json.loads(referenced.schema_str)), named)


def _prepared(schema: Any) -> Any:
    """The schema with our own logical types in place of the standard ones, and without defaults.

    Reading by the writer's schema needs no defaults, and fastavro would refuse the invalid ones
    that older Java libraries let through.
    """
    if isinstance(schema, list):
        return [_prepared(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    prepared = {
        key: _prepared(inner) if key in ("type", "fields", "items", "values") else inner
        for key, inner in schema.items()
        if key != "default"
    }
    names = [schema.get("logicalType"), schema.get("connect.name")]
    if str(schema.get("name")).rpartition(".")[2] == VARIABLE_DECIMAL.rpartition(".")[2]:
        names.append(VARIABLE_DECIMAL)  # its namespace can be given, or be inherited
    if known := [name for name in names if isinstance(name, str) and name in _TYPES]:
        prepared["logicalType"] = _TYPE_PREFIX + known[0]
    return prepared
