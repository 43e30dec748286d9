"""What has been read of one internal partition, and waits for the engine.

Streams take turns, so a quiet one overtakes a busy one's backlog, and one that has waited
brings all its rows at once.
"""

from collections import OrderedDict, deque
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from icsl_stream.kafka.internal.envelope import Envelope, OffsetSpan, StreamRecords
from icsl_stream.kafka.internal.progress import Cursor, Overtaking, Progress, origin_of
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Source

BATCH_RECORDS = 2000
BATCH_BYTES = 4 << 20
RUN_OVERHEAD_BYTES = 400


@dataclass(slots=True)
class Waiting:
    run: StreamRecords
    cursor: Cursor  # just before its envelope
    after: Cursor
    repeats: list[tuple[OffsetSpan, Cursor]]  # spans of which a cursor has passed some records
    labels_topic: str
    arrived_ms: int

    @property
    def size(self) -> int:
        return len(self.run.sources) + RUN_OVERHEAD_BYTES

    def sources(self) -> list[Source]:
        """Without those that were routed before."""
        sources = unpack(self.run.sources, list[Source])
        for span, cursor in self.repeats:
            where, origin = (span.topic, span.partition), origin_of(span)
            sources = [
                source
                for source in sources
                if (source.topic, source.partition) != where
                or not cursor.has_passed(origin, source.offset)
            ]
        return sources


class Inbox:
    def __init__(
        self, progress: Progress, cursors: Mapping[int, Cursor], overtakings: list[Overtaking]
    ) -> None:
        """The last two are what `cursors` and `overtakings` gave along with `progress`."""
        self.cursor, self.size = progress.start, 0
        self.overtakings = overtakings
        self._end, self._behind = progress.end, dict(progress.behind)
        self._cursors = dict(cursors)
        self._queues: OrderedDict[str, deque[Waiting]] = OrderedDict()

    def __bool__(self) -> bool:
        return bool(self._queues)

    def add(self, offset: int, envelope: Envelope | None, arrived_ms: int) -> None:
        """`arrived_ms` is the envelope's own timestamp, which says when it was routed."""
        before = self.cursor.moved_to(offset)
        if envelope is None or not envelope.counts_at(offset):
            self.cursor = before.moved_to(offset + 1)
        else:
            self.cursor = before.after(envelope)
            self._enqueue(envelope, before, arrived_ms)
        if offset >= self._end:
            self._end = offset + 1
            self._cursors[self._end] = self.cursor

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
                self._behind[stream] = waiting.after.offset
                self._cursors[waiting.after.offset] = waiting.after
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
        self.overtakings = [each for each in self.overtakings if not start.has_reached(each.others)]
        places = {self._end, *self._behind.values()} & self._cursors.keys()
        self._cursors = {at: self._cursors[at] for at in places if at > start.offset}
        return Progress(start, self._end, dict(self._behind))

    def cursors(self) -> dict[int, Cursor]:
        """By offset, those of the streams that are ahead of the start of the last `progress`."""
        return dict(self._cursors)

    def _enqueue(self, envelope: Envelope, before: Cursor, arrived_ms: int) -> None:
        repeats = before.overlaps(envelope.spans) if envelope.stream_records else []
        for run in envelope.stream_records:
            if before.offset < self._behind.get(run.stream, self._end):
                continue
            own = repeats
            for overtaking in self.overtakings:
                own = own + overtaking.cursor_of(run.stream).overlaps(envelope.spans)
            waiting = Waiting(run, before, self.cursor, own, envelope.labels_topic, arrived_ms)
            self._queues.setdefault(run.stream, deque()).append(waiting)
            self._behind.setdefault(run.stream, before.offset)
            self._cursors[before.offset] = before
            self.size += waiting.size
