"""The format of the ordered topic, whose messages are called envelopes.

The router packs input records into envelopes, in the order in which the engine is to read them.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from msgspec import DecodeError, Struct

from icsl_stream.messages.binary import Versioned, pack, unpack_versioned
from icsl_stream.messages.inputs import Source

FORMAT_VERSION = 2
MAX_RECORDS = 500  # in an envelope, which is the least that a stream takes in its turn
TARGET_BYTES = 512 << 10  # an envelope is closed once its records have this size
# A compressed input topic can hold larger records than fit in an envelope. They are cut to these
# sizes.
MAX_VALUE_BYTES = 6 << 20
MAX_KEY_BYTES = 512 << 10


class StreamRecords(Struct, array_like=True, gc=False):
    """One stream's records in an envelope. They stay packed while they wait for the engine."""

    stream: str
    count: int
    sources: bytes  # a packed list of `Source`


class OffsetSpan(Struct, array_like=True, gc=False):
    """The offsets of one input partition that an envelope accounts for, both ends included."""

    topic: str
    topic_id: str
    partition: int
    first: int
    last: int


class Envelope(Versioned):
    """A message of the ordered topic. It is one of three things.

    - Input records, grouped by stream, with the spans of input offsets that they came from.
    - A tick, which moves the engine's clock while no records come.
    - A position marker: spans without records, which tell how far the router has read.

    A reader ignores trailing fields that it does not know, so adding one keeps the version.
    """

    stream_records: list[StreamRecords] = []  # noqa: RUF012  (msgspec copies it)
    spans: list[OffsetSpan] = []  # noqa: RUF012
    labels_topic: str = ""  # the name of our own labels topic
    tick_ms: int = 0
    is_start: bool = False  # whether the router starts after these spans, wherever it was before
    needs_state: bool = False  # at a start: whether earlier input has gone into the stored state
    layout: str = ""  # the ordered topic's `TopicLayout`, as the router knew it
    min_offset: int = 0  # the partition's end, as the router knew it

    def counts_at(self, offset: int) -> bool:
        """Whether it is valid at this offset.

        One that lands below `min_offset` was meant for an earlier topic of the same name.
        """
        return offset >= self.min_offset


def read_envelope(value: bytes | None) -> Envelope | None:
    """Decode a record of the ordered topic. None if some other program has written it."""
    try:
        return unpack_versioned(value or b"", Envelope, FORMAT_VERSION, "the ordered topic")
    except (DecodeError, UnicodeDecodeError, RecursionError):
        return None


def fill_envelopes(
    records: Iterable[tuple[str, Source]], topic_ids: Mapping[str, str], labels_topic: str
) -> Iterator[Envelope]:
    """Pack records, each given with its stream's name, into envelopes of bounded size."""
    by_stream: dict[str, list[Source]] = defaultdict(list)
    offsets: dict[tuple[str, int], list[int]] = defaultdict(list)

    def seal() -> Envelope:
        stream_records = [
            StreamRecords(stream, len(own), pack(own)) for stream, own in by_stream.items()
        ]
        spans = [
            OffsetSpan(t, topic_ids[t], number, at[0], at[-1])
            for (t, number), at in offsets.items()
        ]
        by_stream.clear()
        offsets.clear()
        return Envelope(FORMAT_VERSION, stream_records, spans, labels_topic)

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
    """An envelope that moves the clock of a partition's streams."""
    return Envelope(FORMAT_VERSION, tick_ms=now_ms)


def position_marker(
    routed: Mapping[tuple[str, int], range], topic_ids: Mapping[str, str]
) -> Envelope:
    """An envelope that tells a partition how far the inputs have been routed.

    A partition needs it because it gets only the records of its own streams.
    """
    spans = [
        OffsetSpan(topic, topic_ids[topic], number, offsets.start, offsets.stop - 1)
        for (topic, number), offsets in routed.items()
    ]
    return Envelope(FORMAT_VERSION, spans=spans)
