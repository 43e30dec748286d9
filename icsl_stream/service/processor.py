"""Runs the engine on one partition of the internal topic, so that a crash loses nothing."""

import logging
from collections.abc import Iterator

from msgspec import Struct

from icsl_stream.engine.engine import Engine
from icsl_stream.errors import BadRecordError, IcslError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.messages.inputs import Event, Label, Source, Tick, decode_event, decode_label
from icsl_stream.messages.outputs import DeadLetter
from icsl_stream.service.envelope import Envelope, read_envelope
from icsl_stream.service.journal import JournalledStore
from icsl_stream.service.outbox import output_messages, score_messages
from icsl_stream.service.publisher import Message, Publisher
from icsl_stream.service.topics import Topics

BATCH_RECORDS = 2000
_PROGRESS, _OUTBOX = b"!progress", b"!outbox"

log = logging.getLogger("icsl")


class Progress(Struct, array_like=True):
    layout: str  # the internal topic's id and partition count, which the state depends on
    next_offset: int = 0
    source_offsets: dict[str, int] = {}  # the last record read, per input partition


class Processor:
    """For each batch, in this order:

    1. Step the engine.
    2. Write its changes, its outputs and the offsets to the changelog, as one batch.
    3. Once the broker has acknowledged that, apply the batch to RocksDB.
    4. Publish the outputs.
    5. Later, commit the offset. If that is behind after a restart, repeat step 4.
    """

    def __init__(
        self,
        partition: int,
        store: JournalledStore,
        engine: Engine,
        publisher: Publisher,
        topics: Topics,
        layout: str,
    ) -> None:
        self._partition, self._store, self._engine = partition, store, engine
        self._publisher, self._topics = publisher, topics
        saved = store.get(_PROGRESS)
        self._progress = unpack(saved, Progress) if saved else Progress(layout)
        if self._progress.layout != layout:
            raise IcslError(
                f"{topics.ordered} was replaced or given more partitions, so the stored state "
                "no longer matches it: start a new deployment under another prefix"
            )
        self._unpublished_counts = engine.counts()

    @property
    def next_offset(self) -> int:
        return self._progress.next_offset

    def recover(self, committed: int) -> None:
        if committed < self.next_offset and (outbox := self._store.get(_OUTBOX)):
            self._publisher.send(unpack(outbox, list[Message]))

    def process(self, fetched: list[Source]) -> int:
        """Work through one batch of envelopes, and return how many that was."""
        if fetched[0].offset > self.next_offset:
            log.error(
                "Retention deleted offsets %d to %d of %s partition %d before they were read",
                *(self.next_offset, fetched[0].offset - 1, self._topics.ordered, self._partition),
            )
        records: list[Event | Label | Tick] = []
        refused: list[DeadLetter] = []
        taken = 0
        while taken < len(fetched) and len(records) + len(refused) < BATCH_RECORDS:
            records += self._decode(read_envelope(fetched[taken].value or b""), refused)
            self._progress.next_offset = fetched[taken].offset + 1
            taken += 1

        step = self._engine.step(records)
        step.outputs.dead_letters += refused
        outputs = list(output_messages(step.outputs, self._topics))
        changes = step.changes | {_PROGRESS: pack(self._progress), _OUTBOX: pack(outputs)}
        offsets = self._publisher.send(
            Message(self._topics.changelog, b"journal", part, partition=self._partition)
            for part in self._store.to_parts(changes)
        )
        self._store.confirm(changes, offsets)
        self._publisher.send(outputs)
        self._unpublished_counts |= step.counts
        return taken

    def publish_scores(self) -> int:
        counts, self._unpublished_counts = self._unpublished_counts, {}
        return len(self._publisher.send(score_messages(counts, self._topics)))

    def _decode(
        self, envelope: Envelope, refused: list[DeadLetter]
    ) -> Iterator[Event | Label | Tick]:
        read = self._progress.source_offsets
        for source in envelope.sources:
            origin = f"{envelope.topic_ids[source.topic]}/{source.partition}"
            if source.offset > read.get(origin, -1):
                read[origin] = source.offset
                decode = decode_label if source.topic == self._topics.labels else decode_event
                try:
                    yield decode(source)
                except BadRecordError as error:
                    refused.append(DeadLetter(source, str(error)))
        if envelope.tick_ms is not None:
            yield Tick(envelope.tick_ms)
