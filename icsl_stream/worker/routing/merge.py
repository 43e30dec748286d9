"""Merges the input partitions into one sequence, in the order of their records' times.

A record's time is its Kafka timestamp, or the event time in it if the settings name such a field.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from icsl_stream.kafka.cluster import Partition
from icsl_stream.kafka.topics import LIVE_MS, WRONG_CLOCK_MS
from icsl_stream.messages.inputs import Source

# Each record is held for a while, in case an earlier one is on its way to another partition.
LIVE_HOLD_MS = 2
# Records of a bulk load are held longer. Its batches for the events and the labels can land far
# apart, and it is in no hurry.
BULK_HOLD_MS = 250
# Records are from a bulk load if one fetch brings this span of timestamps, or if their timestamps
# are over `LIVE_MS` from now.
LIVE_SPAN_MS = 100
MAX_HELD_BYTES = 128 << 20  # of all partitions together
MAX_PARTITION_BYTES = 8 << 20  # of one partition
RECORD_OVERHEAD_BYTES = 200  # a rough allowance for the RAM of a `Source` itself

Translate = Callable[[str, list[Source]], list[Source]]


@dataclass(slots=True)
class _Chunk:
    """Records of one partition that were fetched together.

    Records are merged by their rank: twice the time, plus 1 for a label. So an event comes before a
    label of the same millisecond.
    """

    sources: list[Source]
    ranks: list[int]  # never fall, since a partition's own order is kept
    due_ms: float  # when their hold is over
    size: int
    is_live: bool


@dataclass(slots=True)
class _Input:
    """The records that are held of one input partition."""

    position: int  # all before this offset has been added
    chunks: deque[_Chunk] = field(default_factory=deque)
    last_ms: int = 0  # the last timestamp that was plausible

    def timestamps(self, sources: list[Source], now_ms: int) -> list[int]:
        """The times to merge the records by. A wrong one is replaced by the one before it.

        A time in the future is also cut back to now in the record itself. So a wrong clock can
        neither block a partition nor move the engine's clock.
        """
        timestamps = [source.time_ms for source in sources]
        if min(timestamps) <= 0 or max(timestamps) > now_ms:
            for at, source in enumerate(sources):
                if 0 <= source.time_ms <= now_ms + WRONG_CLOCK_MS:
                    self.last_ms = source.time_ms
                timestamps[at] = self.last_ms
                source.time_ms = min(self.last_ms or now_ms, now_ms)
        self.last_ms = timestamps[-1]
        return timestamps

    def take(self, top_rank: int) -> tuple[list[Source], list[int]]:
        """Remove the records up to and including `top_rank`, and return them with their ranks."""
        sources: list[Source] = []
        ranks: list[int] = []
        while self.chunks:
            chunk = self.chunks[0]
            count = bisect_right(chunk.ranks, top_rank)
            sources += chunk.sources[:count]
            ranks += chunk.ranks[:count]
            if count < len(chunk.ranks):
                del chunk.sources[:count], chunk.ranks[:count]
                break
            self.chunks.popleft()
        return sources, _never_falling(ranks)


class Merger:
    """A buffer that takes each partition's records, and releases them all in time order.

    It holds each record briefly, and then for as long as an earlier one may still be unread.
    """

    def __init__(
        self,
        starts: Mapping[Partition, int],
        label_topics: Collection[str],
        translate: Translate = lambda _, sources: sources,
    ) -> None:
        """`translate` may leave records out, and give the others their event time."""
        self._inputs = {partition: _Input(offset) for partition, offset in starts.items()}
        self._label_topics = label_topics
        self._translate = translate

    def add(
        self, partition: Partition, sources: list[Source], position: int, now_ms: float
    ) -> None:
        """Hold the records of one fetch. `position` is the partition's next offset after them."""
        held = self._inputs[partition]
        is_label = partition[0] in self._label_topics
        # Kafka's timestamps tell if the records are live, since event times can be coarse or late.
        first_ms, last_ms = (sources[0].time_ms, sources[-1].time_ms) if sources else (0, 0)
        sources = self._translate(partition[0], sources)
        held.position = position
        if not sources:
            return
        timestamps = held.timestamps(sources, int(now_ms))
        ranks = _never_falling([2 * ms + is_label for ms in timestamps])
        is_live = abs(now_ms - last_ms) < LIVE_MS and last_ms - first_ms < LIVE_SPAN_MS
        due_ms = now_ms + (LIVE_HOLD_MS if is_live else BULK_HOLD_MS)
        size = sum(map(Source.size, sources)) + RECORD_OVERHEAD_BYTES * len(sources)
        held.chunks.append(_Chunk(sources, ranks, due_ms, size, is_live))

    def release(self, ends: Mapping[Partition, int], asked_ms: float) -> list[Source]:
        """Remove and return, in time order, the records that no unread record can precede.

        `ends` are the partitions' end offsets as they were at the time `asked_ms`.
        """
        due = (chunk for chunk in self._chunks() if chunk.due_ms <= asked_ms)
        limit = max((chunk.ranks[-1] for chunk in due), default=-1)
        for partition, held in self._inputs.items():
            if held.position < ends[partition]:
                limit = min(limit, max((chunk.ranks[-1] for chunk in held.chunks), default=-1))
        sources: list[Source] = []
        ranks: list[int] = []
        for own_sources, own_ranks in (h.take(limit) for h in self._inputs.values() if h.chunks):
            sources += own_sources
            ranks += own_ranks
        return [sources[at] for at in sorted(range(len(ranks)), key=ranks.__getitem__)]

    def has_read(self, ends: Mapping[Partition, int]) -> bool:
        return all(held.position >= ends[partition] for partition, held in self._inputs.items())

    def next_due_ms(self) -> float | None:
        return min((chunk.due_ms for chunk in self._chunks()), default=None)

    def is_live(self) -> bool:
        """Whether records are held, and none of them is from a bulk load."""
        return {chunk.is_live for chunk in self._chunks()} == {True}

    def fill_levels(self) -> dict[Partition, float]:
        """How full each partition's buffer is, where 1 is full."""
        limit = min(MAX_PARTITION_BYTES, MAX_HELD_BYTES / max(1, len(self._inputs)))
        return {
            p: sum(chunk.size for chunk in held.chunks) / limit for p, held in self._inputs.items()
        }

    def unreleased_offsets(self) -> dict[Partition, int]:
        """For each partition, the offset of its first record that has not been released."""
        return {
            partition: held.chunks[0].sources[0].offset if held.chunks else held.position
            for partition, held in self._inputs.items()
        }

    def _chunks(self) -> Iterator[_Chunk]:
        return (chunk for held in self._inputs.values() for chunk in held.chunks)


def _never_falling(ranks: list[int]) -> list[int]:
    return ranks if ranks == sorted(ranks) else list(accumulate(ranks, max))
