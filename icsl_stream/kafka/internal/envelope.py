"""The internal topic's messages: input records, in the order that the engine reads them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import DecodeError, Struct

from icsl_stream.messages.binary import Versioned, pack, unpack_versioned
from icsl_stream.messages.inputs import Source

FORMAT_VERSION = 2
MAX_RECORDS = 2000
TARGET_BYTES = 512 << 10
# Compression lets larger records into a topic than an envelope can hold. They are cut.
MAX_VALUE_BYTES = 6 << 20
MAX_KEY_BYTES = 512 << 10


class StreamRecords(Struct, array_like=True, gc=False):
    """One stream's records, which stay packed while they wait for the engine."""

    stream: str
    count: int
    sources: bytes


class OffsetSpan(Struct, array_like=True, gc=False):
    """A stretch of one input partition that has been routed, once its envelope is there."""

    topic: str
    topic_id: str
    partition: int
    first: int
    last: int


class Envelope(Versioned):
    """It holds records, a tick of the clock, or a marker of the router's position.

    A reader ignores trailing fields that it does not know, so adding one keeps the version.
    """

    runs: list[StreamRecords] = []  # noqa: RUF012  (msgspec copies it)
    spans: list[OffsetSpan] = []  # noqa: RUF012
    labels_topic: str = ""
    tick_ms: int = 0
    is_start: bool = False  # the router starts after these spans, wherever it was before
    needs_state: bool = False  # at a start: whether the stored state holds what came before
    layout: str = ""  # of the ordered topic, as the router knew it
    least_offset: int = 0  # at a lower one, it was meant for an earlier topic of this name

    def counts_at(self, offset: int) -> bool:
        return offset >= self.least_offset


def read_envelope(value: bytes | None) -> Envelope | None:
    """None for a record that some other program has written to the topic."""
    try:
        return unpack_versioned(value or b"", Envelope, FORMAT_VERSION, "the ordered topic")
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None


def fill_envelopes(
    records: Iterable[tuple[str, Source]], topic_ids: Mapping[str, str], labels_topic: str
) -> Iterator[Envelope]:
    """Each record comes with its stream's name."""
    by_stream: dict[str, list[Source]] = defaultdict(list)
    offsets: dict[tuple[str, int], list[int]] = defaultdict(list)

    def seal() -> Envelope:
        runs = [StreamRecords(stream, len(own), pack(own)) for stream, own in by_stream.items()]
        spans = [
            OffsetSpan(t, topic_ids[t], number, at[0], at[-1])
            for (t, number), at in offsets.items()
        ]
        by_stream.clear()
        offsets.clear()
        return Envelope(FORMAT_VERSION, runs, spans, labels_topic)

    count = size = 0
    for stream, source in records:
        by_stream[stream].append(source)
        offsets[source.topic, source.partition].append(source.offset)
        count += 1
        size += source.size()
        if size >= TARGET_BYTES:
            source.value = source.value and source.value[:MAX_VALUE_BYTES]
            source.key = source.key and source.key[:MAX_KEY_BYTES]
        elif count < MAX_RECORDS:
            continue
        yield seal()
        count = size = 0
    if count:
        yield seal()


def tick(now_ms: int) -> Envelope:
    return Envelope(FORMAT_VERSION, tick_ms=now_ms)


def position_marker(
    routed: Mapping[tuple[str, int], range], topic_ids: Mapping[str, str]
) -> Envelope:
    """Tells a partition how far the inputs have been routed, also if it got none of the records."""
    spans = [
        OffsetSpan(topic, topic_ids[topic], number, offsets.start, offsets.stop - 1)
        for (topic, number), offsets in routed.items()
    ]
    return Envelope(FORMAT_VERSION, spans=spans)
