"""The internal topic's messages: runs of input records, in the order that the engine reads."""

from collections.abc import Iterable, Iterator

from msgspec import Struct

from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Source

FORMAT_VERSION = 1
MAX_RECORDS = 2000
TARGET_BYTES = 512 << 10


class Versioned(Struct, array_like=True):
    version: int


class Envelope(Versioned):
    topic_ids: dict[str, str]
    sources: list[Source]
    tick_ms: int | None = None


def read_envelope(value: bytes) -> Envelope:
    check_version(value, FORMAT_VERSION, "the ordered topic")
    return unpack(value, Envelope)


def check_version(value: bytes, expected: int, what: str) -> None:
    if (found := unpack(value, Versioned).version) != expected:
        raise StoredFormatError(what, found, expected)


def fill_envelopes(sources: Iterable[Source], topic_ids: dict[str, str]) -> Iterator[Envelope]:
    held: list[Source] = []
    size = 0
    for source in sources:
        own_size = len(source.value or b"") + len(source.key or b"")
        if held and (len(held) == MAX_RECORDS or size + own_size > TARGET_BYTES):
            yield Envelope(FORMAT_VERSION, topic_ids, held)
            held, size = [], 0
        held.append(source)
        size += own_size
    if held:
        yield Envelope(FORMAT_VERSION, topic_ids, held)


def tick(now_ms: int) -> Envelope:
    return Envelope(FORMAT_VERSION, {}, [], now_ms)
