"""The internal topic's messages: input records, in the order that the engine reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import Struct

from icsl_stream.messages.binary import Versioned, pack, unpack_versioned
from icsl_stream.messages.inputs import Source

FORMAT_VERSION = 2
MAX_RECORDS = 2000
TARGET_BYTES = 512 << 10


class Run(Struct, array_like=True, gc=False):
    """One stream's records, which stay packed while they wait for the engine."""

    stream: str
    count: int
    sources: bytes


class Span(Struct, array_like=True, gc=False):
    """The offsets that an envelope's records have in one input partition."""

    topic: str
    topic_id: str
    partition: int
    first: int
    last: int


class Envelope(Versioned):
    runs: list[Run] = []  # noqa: RUF012  (msgspec copies it)
    spans: list[Span] = []  # noqa: RUF012
    labels_topic: str = ""
    tick_ms: int = 0


def read_envelope(value: bytes | None) -> Envelope:
    return unpack_versioned(value or b"", Envelope, FORMAT_VERSION, "the ordered topic")


def fill_envelopes(
    records: Iterable[tuple[str, Source]], topic_ids: Mapping[str, str], labels_topic: str
) -> Iterator[Envelope]:
    """Each record comes with its stream's name."""
    held: list[tuple[str, Source]] = []
    size = 0
    for record in records:
        held.append(record)
        size += record[1].size
        if len(held) == MAX_RECORDS or size >= TARGET_BYTES:
            yield _envelope(held, topic_ids, labels_topic)
            held, size = [], 0
    if held:
        yield _envelope(held, topic_ids, labels_topic)


def tick(now_ms: int) -> Envelope:
    return Envelope(FORMAT_VERSION, tick_ms=now_ms)


def _envelope(
    records: list[tuple[str, Source]], topic_ids: Mapping[str, str], labels_topic: str
) -> Envelope:
    by_stream: dict[str, list[Source]] = defaultdict(list)
    offsets: dict[tuple[str, int], list[int]] = defaultdict(list)
    for stream, source in records:
        by_stream[stream].append(source)
        offsets[source.topic, source.partition].append(source.offset)
    runs = [Run(stream, len(own), pack(own)) for stream, own in by_stream.items()]
    spans = [Span(t, topic_ids[t], number, at[0], at[-1]) for (t, number), at in offsets.items()]
    return Envelope(FORMAT_VERSION, runs, spans, labels_topic)
