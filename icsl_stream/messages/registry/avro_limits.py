"""Works out from an Avro schema how large a value can safely be decoded.

A few bytes of Avro can decode to gigabytes, since field names, nulls and records take no bytes.
"""

from math import inf
from typing import Any, NamedTuple

from icsl_stream.errors import BadRecordError

MAX_DECODED_BYTES = 32 << 20
ITEM_BYTES = 64  # about what a value takes in RAM


class _Cost(NamedTuple):
    """Bounds on the size of a value of one Avro type, in bytes."""

    decoded: float  # the most that it takes in RAM, without the items of arrays and maps
    encoded: float  # the least that it takes in Avro
    growth: float = 1  # the most bytes of RAM for each encoded byte of such items


def largest_value(schema: Any, named: dict[str, Any]) -> int:
    """The size up to which every value of a parsed schema is sure to fit in `MAX_DECODED_BYTES`."""
    cost = _cost(schema, named, {})
    if cost.decoded > MAX_DECODED_BYTES / 8 or cost.growth == inf:
        raise BadRecordError("a small value could fill the RAM, as one with an array of nulls can")
    return int(MAX_DECODED_BYTES / cost.growth)


def _cost(schema: Any, named: dict[str, Any], known: dict[str, _Cost | None]) -> _Cost:
    """`known` caches the costs of records by name, with None while one is being worked out."""
    if isinstance(schema, list):
        decoded, encoded, growth = zip(*(_cost(each, named, known) for each in schema), strict=True)
        return _Cost(max(decoded), 1 + min(encoded), max(growth))
    if isinstance(schema, str):
        if schema in named:
            return _cost(named[schema], named, known)
        return _Cost(ITEM_BYTES, schema != "null")
    match schema["type"]:
        case "record" | "error":
            return _record_cost(schema, named, known)
        case "array" | "map" as kind:
            item = _cost(schema["items" if kind == "array" else "values"], named, known)
            encoded_item = item.encoded + (kind == "map")
            own_growth = item.decoded / encoded_item if encoded_item else inf
            return _Cost(ITEM_BYTES, 1, max(item.growth, own_growth))
        case "enum":
            return _Cost(ITEM_BYTES + max(map(len, schema["symbols"]), default=0), 1)
        case "fixed":
            return _Cost(ITEM_BYTES, max(0, schema["size"]))
        case kind:
            return _cost(kind, named, known)


def _record_cost(schema: Any, named: dict[str, Any], known: dict[str, _Cost | None]) -> _Cost:
    if (name := schema["name"]) not in known:
        known[name] = None
        fields = [_cost(field["type"], named, known) for field in schema["fields"]]
        names = sum(len(field["name"]) for field in schema["fields"])
        known[name] = _Cost(
            3 * ITEM_BYTES + names + sum(field.decoded for field in fields),
            sum(field.encoded for field in fields),
            max((field.growth for field in fields), default=1),
        )
    if (cost := known[name]) is None:
        raise BadRecordError(f"the record {name} contains itself, so nothing bounds its depth")
    return cost
