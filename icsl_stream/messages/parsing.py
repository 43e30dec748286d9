"""Parses and writes JSON values within the size limit. Bad input raises `BadRecordError`."""

import json
from typing import Any

import orjson

from icsl_stream.errors import BadRecordError

MAX_RECORD_BYTES = 256 * 1024
TOO_LARGE = f"the value is too large: the size limit is {MAX_RECORD_BYTES} bytes"
MAGIC_BYTE = b"\0"  # the magic byte of the Schema Registry's wire format; JSON never starts with it


def parse_object(value: bytes | None) -> dict[str, Any]:
    if value is None:
        raise BadRecordError("the value is null")
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(TOO_LARGE)
    if not isinstance(body := parse_json(value), dict):
        hint = " but an array: send each item on its own" if isinstance(body, list) else ""
        raise BadRecordError(f"the value is not a JSON object{hint}")
    return body


def parse_json(value: bytes) -> Any:
    try:
        return orjson.loads(value)
    except orjson.JSONDecodeError:
        return _parse_lenient_json(value)


def write_object(body: dict[str, Any]) -> bytes:
    try:
        value = orjson.dumps(body)
    except orjson.JSONEncodeError:
        raise BadRecordError("the value is nested too deeply") from None
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(f"as JSON, {TOO_LARGE}")
    return value


def _parse_lenient_json(value: bytes) -> Any:
    """The slow path, for what orjson refuses.

    That is the byte order mark that .NET writes, and the NaN and Infinity of Python's json module,
    which become null.
    """
    if value.startswith(MAGIC_BYTE):
        raise BadRecordError("the value is not JSON: if it has a schema, set registry.url")
    try:
        body = json.loads(value.decode("utf-8-sig"), parse_int=_integer)
        return orjson.loads(orjson.dumps(body))
    except UnicodeDecodeError:
        raise BadRecordError("the value is not UTF-8") from None
    except RecursionError:
        raise BadRecordError("the value is nested too deeply") from None
    except (ValueError, TypeError) as error:
        raise BadRecordError(f"the value is not valid JSON: {error}") from None


def _integer(digits: str) -> int | float:
    # Like orjson, which holds 64 bits.
    return int(digits) if -(2**63) <= float(digits) < 2**64 else float(digits)
