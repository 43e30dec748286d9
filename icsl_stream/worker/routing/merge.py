"""Merges the input partitions by time: the record's timestamp, or the event time in it."""

from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

from icsl_stream.kafka.cluster import Partition
from icsl_stream.kafka.topics import LIVE_MS, WRONG_CLOCK_MS
from icsl_stream.messages.inputs import Source

LIVE_HOLD_MS = 2
# Records stamped over `LIVE_MS` from now, or that come `LIVE_SPAN_MS` worth at once, are from a
# bulk load. Its batches for the two topics can land far apart, and it is in no hurry.
BULK_HOLD_MS = 250
LIVE_SPAN_MS = 100
HELD_BYTES = 128 << 20
MOST_HELD_BYTES = 8 << 20  # of one partition

Translate = Callable[[str, list[Source]], list[Source]]


@dataclass(slots=True)
class _Run:
    """Records that were fetched together. Rank orders by time, and events first on a tie."""

    sources: list[Source]
    ranks: list[int]  # never fall, since a partition's own order is kept
    due_ms: float
    size: int
    is_live: bool


@dataclass(slots=True)
class _Input:
    position: int  # all before this offset has been added
    runs: deque[_Run] = field(default_factory=deque)
    last_ms: int = 0

    def stamps(self, sources: list[Source], now_ms: int) -> list[int]:
        """A wrong stamp must not block its partition, or move the engine's clock."""
        stamps = [source.time_ms for source in sources]
        if min(stamps) <= 0 or max(stamps) > now_ms:
            for at, source in enumerate(sources):
                if 0 <= source.time_ms <= now_ms + WRONG_CLOCK_MS:
                    self.last_ms = source.time_ms
                stamps[at], source.time_ms = self.last_ms, min(self.last_ms or now_ms, now_ms)
        self.last_ms = stamps[-1]
        return stamps

    def take(self, top_rank: int) -> tuple[list[Source], list[int]]:
        sources: list[Source] = []
        ranks: list[int] = []
        while self.runs:
            run = self.runs[0]
            count = bisect_right(run.ranks, top_rank)
            sources += run.sources[:count]
            ranks += run.ranks[:count]
            if count < len(run.ranks):
                del run.sources[:count], run.ranks[:count]
                break
            self.runs.popleft()
        return sources, _never_falling(ranks)


class Merger:
    """Holds each record briefly, and then for as long as an earlier one may still be unread."""

    def __init__(
        self,
        starts: Mapping[Partition, int],
        label_topics: Collection[str],
        translate: Translate = lambda _, sources: sources,
    ) -> None:
        """`translate` may leave records out, and give the others their event time."""
        self._inputs = {partition: _Input(offset) for partition, offset in starts.items()}
        self._label_topics, self._translate = label_topics, translate

    def add(
        self, partition: Partition, sources: list[Source], position: int, now_ms: float
    ) -> None:
        held, is_label = self._inputs[partition], partition[0] in self._label_topics
        # Event times can be coarse or late in a live topic, so the hurry goes by the timestamps.
        first_ms, last_ms = (sources[0].time_ms, sources[-1].time_ms) if sources else (0, 0)
        sources = self._translate(partition[0], sources)
        held.position = position
        if not sources:
            return
        stamps = held.stamps(sources, int(now_ms))
        ranks = _never_falling([2 * ms + is_label for ms in stamps])
        is_live = abs(now_ms - last_ms) < LIVE_MS and last_ms - first_ms < LIVE_SPAN_MS
        due_ms = now_ms + (LIVE_HOLD_MS if is_live else BULK_HOLD_MS)
        size = sum(map(Source.size, sources)) + 200 * len(sources)
        held.runs.append(_Run(sources, ranks, due_ms, size, is_live))

    def release(self, ends: Mapping[Partition, int], asked_ms: float) -> list[Source]:
        """What is safe to pass on, given where the partitions ended when asked at `asked_ms`."""
        limit = max((run.ranks[-1] for run in self._runs() if run.due_ms <= asked_ms), default=-1)
        for partition, held in self._inputs.items():
            if held.position < ends[partition]:
                limit = min(limit, max((run.ranks[-1] for run in held.runs), default=-1))
        sources: list[Source] = []
        ranks: list[int] = []
        for own_sources, own_ranks in (h.take(limit) for h in self._inputs.values() if h.runs):
            sources += own_sources
            ranks += own_ranks
        return [sources[at] for at in sorted(range(len(ranks)), key=ranks.__getitem__)]

    def has_read(self, ends: Mapping[Partition, int]) -> bool:
        return all(held.position >= ends[partition] for partition, held in self._inputs.items())

    def next_due_ms(self) -> float | None:
        return min((run.due_ms for run in self._runs()), default=None)

    def is_live(self) -> bool:
        return {run.is_live for run in self._runs()} == {True}

    def loads(self) -> dict[Partition, float]:
        limit = min(MOST_HELD_BYTES, HELD_BYTES / max(1, len(self._inputs)))
        return {p: sum(run.size for run in held.runs) / limit for p, held in self._inputs.items()}

    def unreleased_offsets(self) -> dict[Partition, int]:
        return {
            partition: held.runs[0].sources[0].offset if held.runs else held.position
            for partition, held in self._inputs.items()
        }

    def _runs(self) -> Iterator[_Run]:
        return (run for held in self._inputs.values() for run in held.runs)


def _never_falling(ranks: list[int]) -> list[int]:
    return ranks if ranks == sorted(ranks) else list(accumulate(ranks, max))
