"""Merges the input partitions by record timestamp."""

from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from heapq import merge
from operator import itemgetter

from icsl_stream.messages.inputs import Source
from icsl_stream.service.cluster import Partition

LIVE_HOLD_MS = 2
# Records stamped over `LIVE_MS` from now come from a bulk load. Its batches for the two topics
# can land far apart, and it is in no hurry.
BULK_HOLD_MS = 250
LIVE_MS = 1000
WRONG_CLOCK_MS = 3_600_000  # Kafka 4 refuses stamps further ahead, unless told otherwise
HELD_BYTES = 128 << 20
MOST_HELD_BYTES = 8 << 20  # of one partition


@dataclass
class _Run:
    """Records that were fetched together. Rank orders by time, and events first on a tie."""

    ranked: deque[tuple[int, Source]]
    top_rank: int
    due_ms: float
    size: int
    is_live: bool


@dataclass
class _Input:
    position: int  # all before this offset has been added
    runs: deque[_Run] = field(default_factory=deque)
    last_ms: int = 0

    def take(self, top_rank: int) -> Iterator[tuple[int, Source]]:
        while self.runs:
            ranked = self.runs[0].ranked
            while ranked:
                if ranked[0][0] > top_rank:
                    return
                yield ranked.popleft()
            self.runs.popleft()


class Merger:
    """Holds each record briefly, and then for as long as an earlier one may still be unread."""

    def __init__(self, starts: Mapping[Partition, int], labels_topic: str) -> None:
        self._inputs = {partition: _Input(offset) for partition, offset in starts.items()}
        self._labels_topic = labels_topic

    def add(
        self, partition: Partition, sources: list[Source], position: int, now_ms: float
    ) -> None:
        held, is_label = self._inputs[partition], partition[0] == self._labels_topic
        held.position = position
        if not sources:
            return
        ranked: deque[tuple[int, Source]] = deque()
        for source in sources:
            # A wrong stamp must not block its partition, or move the engine's clock.
            if 0 <= source.time_ms <= now_ms + WRONG_CLOCK_MS:
                held.last_ms = source.time_ms
            source.time_ms = min(held.last_ms or int(now_ms), int(now_ms))
            ranked.append((2 * held.last_ms + is_label, source))
        is_live = abs(now_ms - held.last_ms) < LIVE_MS
        due_ms = now_ms + (LIVE_HOLD_MS if is_live else BULK_HOLD_MS)
        size = sum(source.size + 100 for source in sources)
        held.runs.append(_Run(ranked, max(rank for rank, _ in ranked), due_ms, size, is_live))

    def release(self, ends: Mapping[Partition, int], asked_ms: float) -> list[Source]:
        """What is safe to pass on, given where the partitions ended when asked at `asked_ms`."""
        limits = [max((run.top_rank for run in self._runs() if run.due_ms <= asked_ms), default=-1)]
        for partition, held in self._inputs.items():
            if held.position < ends[partition]:
                limits.append(max((run.top_rank for run in held.runs), default=-1))
        taken = [held.take(min(limits)) for held in self._inputs.values() if held.runs]
        return [source for _, source in merge(*taken, key=itemgetter(0))]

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
            partition: held.runs[0].ranked[0][1].offset if held.runs else held.position
            for partition, held in self._inputs.items()
        }

    def _runs(self) -> Iterator[_Run]:
        return (run for held in self._inputs.values() for run in held.runs)
