"""Reads Kafka Connect's JSON envelopes, and recognises Debezium's deletes."""

from typing import Any

from icsl_stream.errors import BadRecordError
from icsl_stream.messages.logical_types import CONNECT_TYPES

_ENVELOPE_FIELDS = {"schema", "payload"}
_CHANGE_FIELDS = {"op", "before", "after", "source", "transaction", "ts_ms", "ts_us", "ts_ns"}
_ROWLESS_OPERATIONS = ("d", "t", "m")  # a delete, a truncate, and a message from the database's log
# A user whose settings read one of these fields wants the deletes, for example as labels of churn.
DELETE_FIELDS = {"before", "op", "__op", "__deleted"}


def is_envelope(body: dict[str, Any]) -> bool:
    """Whether Connect's `JsonConverter` wrote the record, with `schemas.enable` on."""
    if "payload" not in body or body.keys() != _ENVELOPE_FIELDS:
        return False
    return body["schema"] is None or (isinstance(body["schema"], dict) and "type" in body["schema"])


def read_by_schema(value: Any, schema: Any) -> Any:
    """The value with its decimals, dates and times decoded. It is changed in place.

    The schema is in Connect's own form, or is a JSON Schema from Confluent's converter.

    >>> day = {"field": "day", "type": "int32", "name": "io.debezium.time.Date"}
    >>> read_by_schema({"day": 21915}, {"type": "struct", "fields": [day]})
    {'day': '2030-01-01'}
    """
    try:
        return _decoded(value, schema)
    except (ArithmeticError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise BadRecordError(f"the value does not fit its Connect schema: {error!s:.100}") from None
    except RecursionError:
        raise BadRecordError("the value is nested too deeply") from None


def _decoded(value: Any, schema: Any) -> Any:
    if value is None or not isinstance(schema, dict):
        return value
    if read := CONNECT_TYPES.get(schema.get("name") or schema.get("title", "")):
        parameters = schema.get("parameters") or schema.get("connect.parameters") or {}
        return read(value, parameters.get("scale", 0))
    if options := schema.get("oneOf"):  # how a JSON Schema makes a field optional
        options = [each for each in options if each != {"type": "null"}]
        return _decoded(value, options[0]) if len(options) == 1 else value
    if isinstance(value, list):
        return [_decoded(item, schema.get("items")) for item in value]
    if isinstance(value, dict):
        fields = schema.get("properties") or {f["field"]: f for f in schema.get("fields", ())}
        in_map = schema.get("values") or schema.get("additionalProperties")
        for name, inner in value.items():
            value[name] = _decoded(inner, fields.get(name, in_map))
    return value


def is_delete(row: Any) -> bool:
    """Whether the record is a delete from Debezium, or another change event without a row.

    A user's own record can have a field `op` too, so its other fields must also be Debezium's.

    >>> is_delete({"op": "d", "before": {"id": 1}, "after": None}), is_delete({"op": "d", "id": 1})
    (True, False)
    """
    if not isinstance(row, dict):
        return row is None  # a tombstone in an envelope
    if row.get("op") in _ROWLESS_OPERATIONS and row.get("after") is None:
        source = row.get("source")
        if isinstance(source, dict) and "connector" in source:
            return True
        if row.keys() <= _CHANGE_FIELDS and ("before" in row or isinstance(source, dict)):
            return True
    # As the transformation `ExtractNewRecordState` marks one.
    return row.get("__deleted") in ("true", True) or row.get("__op") == "d"
