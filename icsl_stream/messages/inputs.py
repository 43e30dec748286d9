"""The engine's input records, and how events and labels are read from our own JSON format."""

from typing import Any

import msgspec
from msgspec import Struct

from icsl_stream.constants import DEFAULT_STREAM, LabelValue
from icsl_stream.errors import BadRecordError
from icsl_stream.features.event_time import A_TIME, as_time_ms
from icsl_stream.features.reader import DEFAULT_READER, FeatureReader, Features
from icsl_stream.messages.headers import Headers, asks_for_reasons, size_of_headers
from icsl_stream.messages.parsing import parse_object, write_object

MAX_TEXT_CHARS = 256  # of a stream's name, an id or a label

_SHORT_TEXT = f"text of 1 to {MAX_TEXT_CHARS} characters"
# What each value must be, for error messages.
A_STREAM = f"printable {_SHORT_TEXT}"
AN_ID = f"{_SHORT_TEXT} or a 64-bit integer"
A_LABEL = f"{_SHORT_TEXT}, a finite number or a boolean"


class Translation(Struct, array_like=True, omit_defaults=True, gc=False):
    """The content of a record in another format than our own plain JSON, as the router read it."""

    stream: str
    id: str | int
    label: LabelValue | None = None  # None in an event
    features: bytes = b""  # a JSON object
    explain: bool = False
    problem: str = ""  # why the record could not be read; empty if it could
    verbatim: tuple[str, ...] = ()  # the features whose text is to stay as it is
    own_ms: int | None = None  # from the field `event_time` or `label_time`
    has_time: bool = True


class Source(Struct, array_like=True, omit_defaults=True, gc=False):
    """A raw Kafka record. It stays with its event or label, in case that becomes a dead letter."""

    topic: str
    partition: int
    offset: int
    time_ms: int
    key: bytes | None
    value: bytes | None
    headers: Headers | None = None
    translation: Translation | None = None

    def size(self) -> int:
        """The bytes that the record takes, with its headers and its translation."""
        size = len(self.key or b"") + len(self.value or b"")
        if self.translation:
            size += len(self.translation.features) + len(self.translation.problem)
        return size + size_of_headers(self.headers) if self.headers else size


class Event(Struct, gc=False):
    """A row of features whose class is to be predicted."""

    stream: str
    id: str | int
    features: Features
    time_ms: int = 0
    source: Source | None = None
    explain: bool = False  # whether its prediction is to carry reasons
    has_time: bool = True  # false if `time_ms` only says when it was sent


class Label(Struct, array_like=True, gc=False):
    """The true class of the event that has the same stream and id."""

    stream: str
    id: str | int
    label: LabelValue
    time_ms: int = 0
    source: Source | None = None


class Tick(Struct):
    """A record that moves the engine's clock on while the input is idle."""

    time_ms: int


class Arrival(Struct):
    """A marker before a group of records: when they were routed, and the last tick before them."""

    arrived_ms: int
    tick_ms: int


def decode_event(source: Source, reader: FeatureReader = DEFAULT_READER) -> Event:
    body = parse_object(source.value)
    stream = _stream(body)
    event_id = id_of(body)
    explain = body.get("explain") is True or asks_for_reasons(source.headers)
    features = reader.read(_features(body), verbatim_of(body) if "verbatim" in body else ())
    if "event_time" not in body:
        return Event(stream, event_id, features, source.time_ms, source, explain)
    own_ms = _time(body, "event_time")
    time_ms = _not_later(own_ms, source)
    return Event(stream, event_id, features, time_ms, source, explain, own_ms is not None)


def decode_label(source: Source) -> Label:
    body = parse_object(source.value)
    stream = _stream(body)
    event_id = id_of(body)
    time_ms = _not_later(_time(body, "label_time"), source)
    return Label(stream, event_id, label_of(body), time_ms, source)


def _time(body: dict[str, Any], field: str) -> int | None:
    if (value := body.get(field)) is None:
        return None
    if (time_ms := as_time_ms(value)) is None:
        raise _wrong_field(body, field, A_TIME)
    return time_ms


def _not_later(own_ms: int | None, source: Source) -> int:
    """A record's own time, or else its timestamp. A wrong clock must not move the stream's."""
    return source.time_ms if own_ms is None else min(own_ms, source.time_ms or own_ms)


def decode_translated(
    source: Source, translation: Translation, reader: FeatureReader
) -> Event | Label:
    """The event or label in a record that the router has translated."""
    if translation.problem:
        raise BadRecordError(translation.problem)
    time_ms = _not_later(translation.own_ms, source)
    if translation.label is not None:
        return Label(translation.stream, translation.id, translation.label, time_ms, source)
    features = reader.read(parse_object(translation.features), frozenset(translation.verbatim))
    explain = translation.explain or asks_for_reasons(source.headers)
    return Event(
        translation.stream, translation.id, features, time_ms, source, explain, translation.has_time
    )


def translate_own(body: dict[str, Any], *, is_label: bool) -> Translation:
    """Translates a record that has our own fields, but came with a schema or was sent again."""
    stream = _stream(body)
    event_id = id_of(body)
    if is_label:
        return Translation(stream, event_id, label_of(body), own_ms=_time(body, "label_time"))
    features = write_object(_features(body))
    explain = body.get("explain") is True
    verbatim = tuple(sorted(verbatim_of(body)))
    own_ms = _time(body, "event_time")
    has_time = own_ms is not None or "event_time" not in body
    return Translation(stream, event_id, None, features, explain, "", verbatim, own_ms, has_time)


def verbatim_of(body: dict[str, Any]) -> set[str]:
    """The features of an event whose text is to stay as it is."""
    if (names := body.get("verbatim")) is None:
        return set()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise _wrong_field(body, "verbatim", "a list of feature names")
    return set(names)


def _features(body: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(features := body.get("features"), dict):
        raise _wrong_field(body, "features", "an object")
    return features


def label_of(body: dict[str, Any]) -> LabelValue:
    if (label := as_label(body.get("label"))) is None:
        raise _wrong_field(body, "label", A_LABEL)
    return label


def as_label(value: Any) -> LabelValue | None:
    """The value if it can be a label, else None."""
    return value if isinstance(value, int | float) or _is_short_text(value) else None


class _StreamOnly(Struct, gc=False):
    """A record of which only the stream is decoded."""

    stream: str = DEFAULT_STREAM


_decode_stream_only = msgspec.json.Decoder(_StreamOnly).decode


def stream_of(value: bytes | None) -> str:
    """The stream that a record names, or the default stream if that cannot be read."""
    try:
        name = _decode_stream_only(value or b"").stream  # skips the features
        return name if len(name) <= MAX_TEXT_CHARS else DEFAULT_STREAM
    except (ValueError, RecursionError):
        pass
    try:
        return _stream(parse_object(value))
    except BadRecordError:
        return DEFAULT_STREAM


def _stream(body: dict[str, Any]) -> str:
    stream = body.get("stream")
    if stream is None:
        return DEFAULT_STREAM
    if not is_stream_name(stream):
        raise _wrong_field(body, "stream", A_STREAM)
    return stream


def is_stream_name(name: Any) -> bool:
    return _is_short_text(name) and name.isprintable()


def id_of(body: dict[str, Any]) -> str | int:
    if (event_id := as_id(body.get("id"))) is None:
        raise _wrong_field(body, "id", AN_ID)
    return event_id


def as_id(value: Any) -> str | int | None:
    """The value as an event's id, or None if it cannot be one."""
    if type(value) is int or _is_short_text(value):
        return value
    # Data frames turn whole numbers into floats; from 2**53 on, digits are lost.
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return int(value)
    return None


def _is_short_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= MAX_TEXT_CHARS and bool(value.strip())


def _wrong_field(body: dict[str, Any], field: str, expected: str) -> BadRecordError:
    if field not in body:
        return BadRecordError(f"the field '{field}' is missing")
    return BadRecordError(f"the field '{field}' must be {expected}")
