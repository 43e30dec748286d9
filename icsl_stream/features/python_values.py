"""Converts Python, NumPy and pandas values to those that a producer's JSON would have carried."""

from collections.abc import Mapping
from datetime import timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import orjson

from icsl_stream.errors import BadRecordError
from icsl_stream.features.reader import MAX_NAME_CHARS, Features, are_plain_numbers, flatten

JSON_INTEGERS = range(-(2**63), 2**64)  # those that orjson holds
_LARGEST_WHOLE = 1e100  # past any id or code, and its digits are still quick to write


def read_features(x: Mapping[Any, Any]) -> Features:
    """Read a Python caller's features as those of an event on Kafka are read.

    >>> read_features({"amount": "12.5", ("new", "card"): np.int64(2), 7: None})
    {'amount': 12.5, "('new', 'card')": 2.0}
    """
    if not isinstance(x, Mapping):
        raise BadRecordError(f"features must be a dict of names and values, not {type(x).__name__}")
    if are_plain_numbers(x.values()) and _are_plain_names(x):
        return dict(zip(x, map(float, x.values())))  # noqa: B905 (a keyword is slow)
    return flatten(as_json_values(x))


def _are_plain_names(x: Mapping[Any, Any]) -> bool:
    if set(map(type, x)) != {str}:
        return False
    return "".join(x).isascii() and max(map(len, x)) <= MAX_NAME_CHARS


def as_json_values(values: Any) -> Any:
    """The values as they would be after being written to JSON and read back.

    >>> as_json_values({1: np.float32(0.5), "gap": float("nan"), "list": (Decimal(2), np.True_)})
    {'1': 0.5, 'gap': None, 'list': [2, True]}
    """
    try:
        try:
            text = orjson.dumps(values, _as_builtin, orjson.OPT_PASSTHROUGH_DATETIME)
        except orjson.JSONEncodeError:
            text = orjson.dumps(_encodable(values), _as_builtin, orjson.OPT_PASSTHROUGH_DATETIME)
    except (orjson.JSONEncodeError, RecursionError) as error:
        raise BadRecordError(f"a value cannot be used: {error}") from None
    return orjson.loads(text)


def decimal_as_json(value: Decimal) -> int | float | str | None:
    """A decimal as a JSON value.

    A whole number can be an id or a code, so all its digits are kept, as text if it does not fit in
    64 bits.

    >>> [decimal_as_json(Decimal(text)) for text in ("1.50", "2.00", "1e20")]
    [1.5, 2, '100000000000000000000']
    """
    if not value.is_finite():
        return None
    number = float(value)
    if abs(number) < _LARGEST_WHOLE and value == (whole := int(value)):
        return whole if whole in JSON_INTEGERS else str(whole)
    return number


def _encodable(value: Any) -> Any:
    """Replaces what orjson refuses: keys that are not text, and integers past 64 bits."""
    if isinstance(value, Mapping):
        named = {_key_as_name(key): _encodable(inner) for key, inner in value.items()}
        if len(named) < len(value):
            raise BadRecordError("two features have the same name as text, such as 1 and '1'")
        return named
    if isinstance(value, list | tuple):
        return [_encodable(inner) for inner in value]
    if type(value) is int and value not in JSON_INTEGERS:
        return Decimal(value)
    return value


def _key_as_name(key: Any) -> str:
    """A dictionary key of any type as a feature's name."""
    if isinstance(key, np.generic):
        key = key.item()
    if type(key) is str:
        return key
    if isinstance(key, tuple):  # an n-gram, spelt as River names its column in a pyarrow table
        return str(tuple(part.item() if isinstance(part, np.generic) else part for part in key))
    if isinstance(key, frozenset):  # its own order differs from one process to the next
        return str(sorted(map(_key_as_name, key)))
    try:
        (name,) = orjson.loads(orjson.dumps({key: None}, option=orjson.OPT_NON_STR_KEYS))
    except orjson.JSONEncodeError:
        name = str(_as_builtin(key))
    return name


def _as_builtin(value: Any) -> Any:
    """A stand-in for a value whose type orjson does not know."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):  # pandas' missing values
        return None
    if isinstance(value, Decimal):
        return decimal_as_json(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
