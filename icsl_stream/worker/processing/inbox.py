"""The records that have been read from one partition of the ordered topic, queued by stream.

Streams take turns. So a quiet stream overtakes a busy one's backlog, and a stream that has waited
gives the engine all its records at once, which is cheaper than one by one.
"""

from collections import OrderedDict, deque
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from icsl_stream.kafka.internal.envelope import Envelope, OffsetSpan, StreamRecords
from icsl_stream.kafka.internal.progress import Cursor, Overtaking, Progress, origin_of
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Source

BATCH_RECORDS = 2000  # in one step of the engine
SHORT_TURN_RECORDS = 500  # of one stream in a step, while others may be waiting
BATCH_BYTES = 4 << 20
QUEUED_OVERHEAD_BYTES = 400  # a rough allowance for the RAM of a `QueuedRecords` itself


@dataclass(slots=True)
class QueuedRecords:
    """One stream's records from one envelope, while they wait in the inbox."""

    records: StreamRecords
    cursor: Cursor  # just before its envelope
    after: Cursor  # just after it
    # Spans of the envelope that may hold records which were routed before, each with the cursor
    # that tells which.
    repeats: list[tuple[OffsetSpan, Cursor]]
    labels_topic: str
    arrived_ms: int  # when the envelope was routed

    @property
    def size(self) -> int:
        return len(self.records.sources) + QUEUED_OVERHEAD_BYTES

    def sources(self) -> list[Source]:
        """Unpack the records, without those that were routed before."""
        sources = unpack(self.records.sources, list[Source])
        for span, cursor in self.repeats:
            where = (span.topic, span.partition)
            origin = origin_of(span)
            sources = [
                source
                for source in sources
                if (source.topic, source.partition) != where
                or not cursor.has_passed(origin, source.offset)
            ]
        return sources


class Inbox:
    """The queues of one partition, and the bookkeeping of how far each stream has come.

    `add` takes envelopes in offset order, `take` gives a batch for the engine, and `progress` gives
    what has to be stored so that a restart resumes each stream at the right record.
    """

    def __init__(
        self, progress: Progress, cursors: Mapping[int, Cursor], overtakings: list[Overtaking]
    ) -> None:
        """Resume from a stored `progress`, with the cursors and overtakings stored beside it."""
        self.cursor = progress.start  # after the last envelope that was added
        self.size = 0  # bytes that are queued
        self.overtakings = overtakings
        self._end = progress.end
        self._behind = dict(progress.behind)
        self._cursors = dict(cursors)
        self._queues: OrderedDict[str, deque[QueuedRecords]] = OrderedDict()

    def can_take(self, held_up: Container[str]) -> bool:
        """Whether `take` would give anything."""
        return any(stream not in held_up for stream in self._queues)

    def add(self, offset: int, envelope: Envelope | None, arrived_ms: int) -> None:
        """Queue the envelope at `offset`, or None for a stray record there.

        `arrived_ms` is its Kafka timestamp, which says when it was routed.
        """
        before = self.cursor.moved_to(offset)
        if envelope is None or not envelope.counts_at(offset):
            self.cursor = before.moved_to(offset + 1)
        else:
            self.cursor = before.after(envelope)
            self._enqueue(envelope, before, arrived_ms)
        if offset >= self._end:
            self._end = offset + 1
            self._cursors[self._end] = self.cursor

    def take(self, held_up: Container[str], *, is_shared: bool = False) -> Iterator[QueuedRecords]:
        """Take one batch, of the streams that are not `held_up`, in the order of their turns.

        With many streams queued the batch is larger, since each batch's `progress` names them all.
        Turns are shorter if the worker `is_shared` with other busy streams.
        """
        records_left = max(BATCH_RECORDS, len(self._queues))
        turn_records = min(BATCH_RECORDS, SHORT_TURN_RECORDS) if is_shared else BATCH_RECORDS
        bytes_left = BATCH_BYTES
        for stream in [stream for stream in self._queues if stream not in held_up]:
            if records_left <= 0 or bytes_left <= 0:
                return
            queue = self._queues.pop(stream)
            turn_left = turn_records
            while queue and turn_left > 0 and bytes_left > 0:
                queued = queue.popleft()
                self._behind[stream] = queued.after.offset
                self._cursors[queued.after.offset] = queued.after
                self.size -= queued.size
                turn_left -= queued.records.count
                bytes_left -= queued.size
                yield queued
            records_left -= turn_records - turn_left
            if queue:
                self._queues[stream] = queue

    def progress(self) -> Progress:
        """The partition's progress as it will be once all that was taken is processed."""
        # After a restart, a stream can be behind on envelopes that are yet to be read again.
        if self.cursor.offset >= self._end:
            self._behind = {stream: self._behind[stream] for stream in self._queues}
        fronts = (queue[0].cursor for queue in self._queues.values())
        start = min(fronts, key=lambda cursor: cursor.offset, default=self.cursor)
        self.overtakings = [each for each in self.overtakings if not start.has_reached(each.others)]
        places = {self._end, *self._behind.values()} & self._cursors.keys()
        self._cursors = {at: self._cursors[at] for at in places if at > start.offset}
        return Progress(start, self._end, dict(self._behind))

    def cursors(self) -> dict[int, Cursor]:
        """The cursors of the streams that are ahead of the last `progress`'s start, by offset."""
        return dict(self._cursors)

    def _enqueue(self, envelope: Envelope, before: Cursor, arrived_ms: int) -> None:
        repeats = before.overlaps(envelope.spans) if envelope.stream_records else []
        for records in envelope.stream_records:
            if before.offset < self._behind.get(records.stream, self._end):
                continue  # the stream had these records before a restart
            own = repeats
            for overtaking in self.overtakings:
                own = own + overtaking.cursor_of(records.stream).overlaps(envelope.spans)
            queued = QueuedRecords(
                records, before, self.cursor, own, envelope.labels_topic, arrived_ms
            )
            self._queues.setdefault(records.stream, deque()).append(queued)
            self._behind.setdefault(records.stream, before.offset)
            self._cursors[before.offset] = before
            self.size += queued.size
