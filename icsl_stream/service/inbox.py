"""What has been read of one internal partition, and waits for the engine.

Streams take turns, so a quiet one overtakes a busy one's backlog, and one that has waited
brings all its rows at once.
"""

from collections import OrderedDict, deque
from collections.abc import Container, Iterator
from dataclasses import dataclass

from msgspec import Struct, field

from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Source
from icsl_stream.service.envelope import Envelope, Run

BATCH_RECORDS = 2000
BATCH_BYTES = 4 << 20
RUN_OVERHEAD_BYTES = 400


class Cursor(Struct, array_like=True, frozen=True):
    """A place in the partition, and what the envelopes before it have said."""

    offset: int = 0
    tick_ms: int = 0
    routed: dict[str, int] = {}  # the last offset, per input partition


class Progress(Struct, array_like=True):
    """All before `start` is done. So is all before `end`, but for the streams that are `behind`."""

    start: Cursor = field(default_factory=Cursor)
    end: int = 0
    behind: dict[str, int] = {}  # the offset from which each is still to do


@dataclass(slots=True)
class Waiting:
    run: Run
    cursor: Cursor  # just before its envelope
    repeats: dict[tuple[str, int], int]  # input offsets up to these were routed before
    labels_topic: str
    arrived_ms: int

    @property
    def size(self) -> int:
        return len(self.run.sources) + RUN_OVERHEAD_BYTES

    def sources(self) -> list[Source]:
        sources = unpack(self.run.sources, list[Source])
        if self.repeats:
            sources = [
                s for s in sources if s.offset > self.repeats.get((s.topic, s.partition), -1)
            ]
        return sources


class Inbox:
    def __init__(self, progress: Progress) -> None:
        self.cursor, self.size = progress.start, 0
        self._end, self._behind = progress.end, dict(progress.behind)
        self._queues: OrderedDict[str, deque[Waiting]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def add(self, offset: int, envelope: Envelope, arrived_ms: int) -> None:
        """`arrived_ms` is the envelope's own timestamp, which says when it was routed."""
        before = Cursor(offset, self.cursor.tick_ms, self.cursor.routed)
        routed, repeats = dict(before.routed), {}
        for span in envelope.spans:
            origin = f"{span.topic_id}/{span.partition}"
            if span.first <= (last := routed.get(origin, -1)):
                repeats[span.topic, span.partition] = last
            routed[origin] = max(last, span.last)
        for run in envelope.runs:
            if offset >= self._behind.get(run.stream, self._end):
                waiting = Waiting(run, before, repeats, envelope.labels_topic, arrived_ms)
                self._queues.setdefault(run.stream, deque()).append(waiting)
                self._behind.setdefault(run.stream, offset)
                self.size += waiting.size
        self.cursor = Cursor(offset + 1, max(before.tick_ms, envelope.tick_ms), routed)
        self._end = max(self._end, offset + 1)

    def take(self, held_up: Container[str]) -> Iterator[Waiting]:
        """One batch, of the streams that are not `held_up`. With many streams waiting it is
        larger, since `progress` names them all."""
        records, room = max(BATCH_RECORDS, len(self._queues)), BATCH_BYTES
        for stream in [stream for stream in self._queues if stream not in held_up]:
            if records <= 0 or room <= 0:
                return
            queue, share = self._queues.pop(stream), BATCH_RECORDS
            while queue and share > 0 and room > 0:
                waiting = queue.popleft()
                self._behind[stream] = waiting.cursor.offset + 1
                self.size -= waiting.size
                share -= waiting.run.count
                room -= waiting.size
                yield waiting
            records -= BATCH_RECORDS - share
            if queue:
                self._queues[stream] = queue

    def progress(self) -> Progress:
        """As it will be once all that was taken is done."""
        if self.cursor.offset >= self._end:  # else some are behind on what is yet to be read again
            self._behind = {stream: self._behind[stream] for stream in self._queues}
        fronts = (queue[0].cursor for queue in self._queues.values())
        start = min(fronts, key=lambda cursor: cursor.offset, default=self.cursor)
        return Progress(start, self._end, dict(self._behind))
