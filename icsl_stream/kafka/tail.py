"""Formats Kafka messages as lines of JSON, for `icsl tail`.

JSON's escapes also keep a record's control characters off the terminal.
"""

from contextlib import suppress
from typing import Any

import orjson

from icsl_stream.errors import BadRecordError
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.headers import bounded, headers_of
from icsl_stream.messages.inputs import Event, Label, Source
from icsl_stream.messages.outputs import DeadLetter
from icsl_stream.messages.parsing import MAGIC_BYTE, parse_json


def line_of(message: Any, topics: Topics) -> str:
    """The message's value. A dead letter or an unreadable value is shown with its headers."""
    value = message.value() or b""
    if message.topic() != topics.dead_letters:
        with suppress(orjson.JSONEncodeError, BadRecordError):
            unframe = value.startswith(MAGIC_BYTE) and topics.codecs.unframe
            return _line((unframe or parse_json)(value))
    return _line(dict(headers_of(message) or ()) | {"value": message.value()})


def line_as_read(message: Any, topics: Topics) -> str:
    """The event or label that a worker would make of the message, or why it would make none."""
    where = {"topic": message.topic(), "partition": message.partition(), "offset": message.offset()}
    source = Source(
        **where,
        time_ms=message.timestamp()[1],
        key=message.key(),
        value=message.value(),
        headers=bounded(headers_of(message) or []),
    )
    refused: list[DeadLetter] = []
    sources = topics.codecs.translate(source.topic, [source])
    match list(topics.codecs.decode(sources, topics.labels, refused)):
        case [Event(stream, event_id, features, time_ms)]:
            return _line(
                {"stream": stream, "id": event_id, "time_ms": time_ms, "features": features}
            )
        case [Label(stream, event_id, label, time_ms)]:
            return _line({"stream": stream, "id": event_id, "time_ms": time_ms, "label": label})
    if refused:
        return _line(where | {"refused": refused[0].reason})
    return _line(where | {"skipped": "a tombstone" if source.value is None else "a delete"})


def _line(body: Any) -> str:
    return orjson.dumps(body, default=lambda raw: raw.decode(errors="backslashreplace")).decode()
