"""Events and labels, and how they are read from Kafka values."""

import json
from typing import Any

import msgspec
import orjson
from msgspec import Struct

from icsl_stream.errors import BadRecordError
from icsl_stream.messages.features import Features, flatten
from icsl_stream.messages.labels import LabelValue

DEFAULT_STREAM = "default"
MAX_RECORD_BYTES = 256 * 1024
MAX_TEXT_CHARS = 256  # of a stream's name, an id or a label


class Source(Struct, array_like=True, gc=False):
    """A Kafka record as it was read, which is what a dead letter needs."""

    topic: str
    partition: int
    offset: int
    time_ms: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]] | None = None


def size_of(sources: list[Source]) -> int:
    return sum([len(source.key or b"") + len(source.value or b"") for source in sources])


class Event(Struct, gc=False):
    stream: str
    id: str | int
    features: Features
    time_ms: int = 0
    source: Source | None = None
    explain: bool = False  # whether its prediction is to carry reasons


class Label(Struct, array_like=True, gc=False):
    stream: str
    id: str | int
    label: LabelValue
    time_ms: int = 0
    source: Source | None = None


class Tick(Struct):
    """Moves the clock on while no records do."""

    time_ms: int


def decode_event(source: Source) -> Event:
    body = parse_object(source.value)
    stream, event_id = _stream(body), _id(body)
    if not isinstance(features := body.get("features"), dict):
        raise _wrong_field(body, "features", "an object")
    return Event(stream, event_id, flatten(features), source.time_ms, source)


def decode_label(source: Source) -> Label:
    body = parse_object(source.value)
    stream, event_id = _stream(body), _id(body)
    return Label(stream, event_id, label_of(body), source.time_ms, source)


def label_of(body: dict[str, Any]) -> LabelValue:
    label: Any = body.get("label")
    if isinstance(label, int | float) or _is_short_text(label):
        return label
    raise _wrong_field(body, "label", f"{_SHORT_TEXT}, a finite number or a boolean")


class _Addressed(Struct, gc=False):
    stream: str = DEFAULT_STREAM


_read_address = msgspec.json.Decoder(_Addressed).decode


def stream_of(value: bytes | None) -> str:
    """The stream that a record names; the default one if that cannot be read."""
    try:
        name = _read_address(value or b"").stream  # skips the features
        return name if len(name) <= MAX_TEXT_CHARS else DEFAULT_STREAM
    except (ValueError, RecursionError):
        pass
    try:
        return _stream(parse_object(value))
    except BadRecordError:
        return DEFAULT_STREAM


def parse_object(value: bytes | None) -> dict[str, Any]:
    if value is None:
        raise BadRecordError("the value is null")
    if len(value) > MAX_RECORD_BYTES:
        raise BadRecordError(f"the value is too large: the size limit is {MAX_RECORD_BYTES} bytes")
    try:
        body = orjson.loads(value)
    except orjson.JSONDecodeError:
        body = _parse_python_json(value)
    if not isinstance(body, dict):
        raise BadRecordError("the value is not a JSON object")
    return body


def _parse_python_json(value: bytes) -> Any:
    """Python's json module writes NaN and Infinity, which orjson refuses. They become null."""
    try:
        body = json.loads(value.decode(), parse_int=_integer)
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


def _stream(body: dict[str, Any]) -> str:
    stream = body.get("stream")
    if stream is None:
        return DEFAULT_STREAM
    if not is_stream_name(stream):
        raise _wrong_field(body, "stream", f"printable {_SHORT_TEXT}")
    return stream


def is_stream_name(name: Any) -> bool:
    return _is_short_text(name) and name.isprintable()


def _id(body: dict[str, Any]) -> str | int:
    value: Any = body.get("id")
    if type(value) is int or _is_short_text(value):
        return value
    # Data frames turn whole numbers into floats; from 2**53 on, digits are lost.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    raise _wrong_field(body, "id", f"{_SHORT_TEXT} or a 64-bit integer")


_SHORT_TEXT = f"text of 1 to {MAX_TEXT_CHARS} characters"


def _is_short_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= MAX_TEXT_CHARS and bool(value.strip())


def _wrong_field(body: dict[str, Any], field: str, expected: str) -> BadRecordError:
    if field not in body:
        return BadRecordError(f"the field '{field}' is missing")
    return BadRecordError(f"the field '{field}' must be {expected}")
