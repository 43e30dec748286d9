"""The internal topic's messages: runs of input records, in the order that the engine reads."""

from collections.abc import Iterable, Iterator

from icsl_stream.messages.binary import Versioned, unpack_versioned
from icsl_stream.messages.inputs import Source

FORMAT_VERSION = 1
MAX_RECORDS = 2000
TARGET_BYTES = 512 << 10


class Envelope(Versioned):
    topic_ids: dict[str, str]
    sources: list[Source]
    tick_ms: int | None = None


def read_envelope(value: bytes) -> Envelope:
    return unpack_versioned(value, Envelope, FORMAT_VERSION, "the ordered topic")


def fill_envelopes(sources: Iterable[Source], topic_ids: dict[str, str]) -> Iterator[Envelope]:
    held: list[Source] = []
    size = 0
    for source in sources:
        if held and (len(held) == MAX_RECORDS or size + source.size > TARGET_BYTES):
            yield Envelope(FORMAT_VERSION, topic_ids, held)
            held, size = [], 0
        held.append(source)
        size += source.size
    if held:
        yield Envelope(FORMAT_VERSION, topic_ids, held)


def tick(now_ms: int) -> Envelope:
    return Envelope(FORMAT_VERSION, {}, [], now_ms)
