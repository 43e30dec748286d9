"""Runs the engine on one partition of the ordered topic, so that a crash loses nothing.

`run_round` has the order of the writes that makes this safe.
"""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from time import monotonic, time
from typing import Any

from icsl_stream.batching import run_batched
from icsl_stream.engine.engine import Engine, Step
from icsl_stream.engine.monitoring.scores import stored_scores
from icsl_stream.engine.state.transaction import Changes, Store
from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Commit
from icsl_stream.kafka.internal.changelog import journal_message
from icsl_stream.kafka.internal.envelope import Envelope
from icsl_stream.kafka.internal.progress import (
    CommitMetadata,
    Cursor,
    HeldPosition,
    Overtaking,
    Progress,
    TopicLayout,
)
from icsl_stream.kafka.internal.summaries import LAYOUT, OWNER, PROGRESS, Owner, summary_of
from icsl_stream.kafka.outputs import output_messages
from icsl_stream.kafka.publisher import Message, Publisher
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Event, Label, Tick
from icsl_stream.messages.outputs import DeadLetter
from icsl_stream.scores.counts import Counts
from icsl_stream.worker.metrics import PREDICTIONS
from icsl_stream.worker.processing.inbox import Inbox
from icsl_stream.worker.state.journal import Journal

ROUND_S = 0.02  # after this long a round takes on no more partitions, so that outputs wait little
_OUTBOX_KEY = b"!outbox"  # the table's key for the last batch's outputs
# A cursor's key is this and its offset. With keys of their own, cursors are written once each,
# whereas `Progress` is in every batch.
_CURSOR_PREFIX = b"!cursor"
_OVERTAKINGS_KEY = b"!overtakings"


class PartitionStats:
    """What one partition has yet to report: its streams' new counts, and how far it lags."""

    def __init__(self) -> None:
        self.unpublished: dict[str, Counts] = {}  # streams whose score is due
        self.removed: list[str] = []  # streams that the metrics have yet to drop
        self._undone: deque[tuple[int, int]] = deque()  # each envelope's offset and timestamp

    def add_step(self, step: Step) -> None:
        self.unpublished |= step.counts
        for stream in step.removed:
            self.unpublished.pop(stream, None)
        self.removed += step.removed
        for status, count in Counter([each.status for each in step.outputs.predictions]).items():
            PREDICTIONS.labels(status).inc(count)

    def add_envelope(self, offset: int, time_ms: int) -> None:
        self._undone.append((offset, time_ms))

    def oldest_ms(self, done_before: int) -> int | None:
        """When the first envelope at or after the offset `done_before` was routed."""
        undone = self._undone
        while undone and undone[0][0] < done_before:
            undone.popleft()
        return undone[0][1] if undone else None

    def take_scores(self, store: Store) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Yield each score that is due, with its stream's packed history.

        `store` must hold the changes of every step so far.
        """
        counts = self.unpublished
        self.unpublished = {}
        for stream, own in counts.items():
            rolling, history = stored_scores(store, stream)
            yield {"stream": stream} | own.summary() | rolling.summary(), history


class Processor:
    """One partition of the ordered topic, with its inbox, its engine and its journal.

    After any error its RAM may be ahead of its changelog, so it must be closed.
    """

    def __init__(
        self,
        partition: int,
        journal: Journal,
        engine: Engine,
        topics: Topics,
        layout: TopicLayout,
        ordered_end: int,
        owner: Owner | None = None,
    ) -> None:
        """Resume from the journal's table.

        If the ordered topic is not the one that the stored state came from, it is read from its
        start.
        """
        self.partition = partition
        self.journal = journal
        self.engine = engine
        self._topics = topics
        self._layout = layout
        self._in_every_batch: Changes = {
            LAYOUT: str(layout).encode(),
            OWNER: pack(owner) if owner else None,
        }
        # This asks the schema registry, so that no work begins while that is out of reach.
        topics.codecs.write_prediction  # noqa: B018
        table = journal.table
        cursors = {
            int.from_bytes(key.removeprefix(_CURSOR_PREFIX)): unpack(value, Cursor)
            for key, value in table.scan(_CURSOR_PREFIX)
        }
        overtakings = unpack(table.get(_OVERTAKINGS_KEY) or pack([]), list[Overtaking])
        self._stored_cursors = cursors
        self._stored_overtakings = overtakings
        if (summary := summary_of(table.get)) is None:
            self.progress = Progress().in_new_topic()
        elif summary.layout.partitions != layout.partitions:
            raise IcslError(layout.mismatch_message(summary.layout, topics.ordered))
        elif summary.fits(layout.topic_id, ordered_end):
            self.progress = summary.progress
        else:
            overtakings = [*overtakings, Overtaking.of(summary.progress, cursors)]
            self.progress = summary.progress.in_new_topic()
            cursors = {}
        self.inbox = Inbox(self.progress, cursors, overtakings)
        self._stepped_at = self.progress.start.offset  # the inbox's offset at the last step
        self.stats = PartitionStats()

    @property
    def has_work(self) -> bool:
        return (
            self.inbox.can_take(self.engine.held_up)
            or self.inbox.cursor.offset > self._stepped_at
            or self.engine.has_work_due
            or self.journal.position.snapshots.is_wanted()
        )

    @property
    def oldest_undone_ms(self) -> int | None:
        """When the oldest record that waits, in the inbox or in the engine, was routed."""
        times = [held.arrived_ms for held in self.progress.held.values()]
        times.append(self.stats.oldest_ms(self.progress.start.offset) or 0)
        return min(filter(None, times), default=None)

    def receive(self, offset: int, envelope: Envelope | None, arrived_ms: int) -> None:
        self.inbox.add(offset, envelope, arrived_ms)
        self.stats.add_envelope(offset, arrived_ms)

    def commit(self) -> Commit:
        """The offset to commit for this partition, once all outputs so far are published."""
        is_in_use = self.partition < self._layout.partitions
        is_unfinished = bool(self.progress.held) or (
            is_in_use and self.progress.start.awaits_router
        )
        metadata = CommitMetadata(self.journal.position.until, self._layout.topic_id, is_unfinished)
        return Commit(self.progress.first_undone, str(metadata))

    def last_outputs(self) -> list[Message]:
        """The outputs of the last batch in the table, which a crash may have left unsent."""
        return unpack(self.journal.table.get(_OUTBOX_KEY) or pack([]), list[Message])

    def step(self) -> tuple[list[Message], list[Message]]:
        """Run the engine on one batch. Return the messages for the changelog, and the outputs."""
        refused: list[DeadLetter] = []
        held = dict(self.progress.held)
        records = list(self._take(refused, held))
        self.progress = progress = self.inbox.progress()
        self._stepped_at = self.inbox.cursor.offset
        step = self.engine.step([*records, Tick(progress.start.tick_ms)])
        for stream in self.engine.held_up:
            unknown = HeldPosition(max(0, progress.start.offset - 1), int(1000 * time()))
            progress.held[stream] = held.get(stream, unknown)
        step.outputs.dead_letters += refused
        self.stats.add_step(step)
        outputs = list(output_messages(step.outputs, self._topics))
        # A removed stream's tombstone is stored with the outputs, since after a crash no worker
        # would know of the stream.
        outputs += [Message(self._topics.scores, name.encode(), None) for name in step.removed]
        own = {PROGRESS: pack(progress), _OUTBOX_KEY: pack(outputs)}
        changes = step.changes | self._in_every_batch | self._inbox_changes() | own
        parts = [
            journal_message(self._topics, self.partition, part)
            for part in self.journal.write(changes, erases=step.outputs.has_erased)
        ]
        return parts, outputs

    def _take(
        self, refused: list[DeadLetter], oldest: dict[str, HeldPosition]
    ) -> Iterator[Arrival | Event | Label | Command]:
        """Take a batch from the inbox, and decode it into the engine's inputs.

        Records that cannot be decoded go to `refused`, and the position of each stream's first
        record goes to `oldest`.
        """
        for queued in self.inbox.take(self.engine.held_up, is_shared=self.engine.cache.is_shared):
            oldest.setdefault(
                queued.records.stream, HeldPosition(queued.cursor.offset, queued.arrived_ms)
            )
            yield Arrival(queued.arrived_ms, queued.cursor.tick_ms)
            yield from self._topics.codecs.decode(queued.sources(), queued.labels_topic, refused)

    def _inbox_changes(self) -> Changes:
        """The changes that store how far each stream has come in the input topics.

        They are needed if the ordered topic is recreated.
        """
        changes: Changes = {}
        cursors = self.inbox.cursors()
        overtakings = self.inbox.overtakings
        for offset in cursors.keys() | self._stored_cursors.keys():
            if (cursor := cursors.get(offset)) != self._stored_cursors.get(offset):
                changes[_CURSOR_PREFIX + offset.to_bytes(8)] = pack(cursor) if cursor else None
        if overtakings != self._stored_overtakings:
            changes[_OVERTAKINGS_KEY] = pack(overtakings) if overtakings else None
        self._stored_cursors = cursors
        self._stored_overtakings = overtakings
        return changes


def run_round(processors: Iterable[Processor], publisher: Publisher) -> None:
    """Run one batch on each processor, for as many as `ROUND_S` allows.

    1. Step the engine.
    2. Write its changes, its outputs and its progress to the changelog, as one batch.
    3. Once the broker has acknowledged that, apply the batch to RocksDB.
    4. Publish the outputs.

    The offsets are committed later. If after a restart the commit is behind the changelog, step 4
    is repeated. The processors go through each step together, so they share the waits for the
    broker.
    """
    stepped: list[Processor] = []
    parts: list[Message] = []
    outputs: list[Message] = []

    def in_time() -> Iterator[Processor]:
        deadline = monotonic() + ROUND_S
        for processor in processors:
            yield processor
            if monotonic() > deadline:
                return

    def step(processor: Processor) -> None:
        own_parts, own_outputs = processor.step()
        stepped.append(processor)
        parts.extend(own_parts)
        outputs.extend(own_outputs)

    run_batched(step, in_time())
    offsets = publisher.append(parts)
    for processor in stepped:
        processor.journal.confirm(offsets[processor.partition])
    publisher.send(outputs)
