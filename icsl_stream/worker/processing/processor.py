"""Runs the engine on partitions of the internal topic, so that a crash loses nothing."""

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

ROUND_S = 0.02
_OUTBOX = b"!outbox"
_CURSORS = b"!cursor"  # and an offset. Each is written once, since `Progress` is in every batch
_OVERTAKINGS = b"!overtakings"


class Reporter:
    def __init__(self) -> None:
        self.unpublished: dict[str, Counts] = {}
        self.removed: list[str] = []  # streams that the metrics have yet to drop
        self._undone: deque[tuple[int, int]] = deque()  # envelopes: offset, time of routing

    def note(self, step: Step) -> None:
        self.unpublished |= step.counts
        for stream in step.removed:
            self.unpublished.pop(stream, None)
        self.removed += step.removed
        for status, count in Counter([each.status for each in step.outputs.predictions]).items():
            PREDICTIONS.labels(status).inc(count)

    def came(self, offset: int, time_ms: int) -> None:
        self._undone.append((offset, time_ms))

    def oldest_ms(self, done_before: int) -> int | None:
        """When the first envelope that is not done was routed."""
        undone = self._undone
        while undone and undone[0][0] < done_before:
            undone.popleft()
        return undone[0][1] if undone else None

    def take_scores(self, store: Store) -> Iterator[tuple[dict[str, Any], bytes]]:
        """Each with its stream's packed history. `store` must hold the changes of every step."""
        counts, self.unpublished = self.unpublished, {}
        for stream, own in counts.items():
            rolling, history = stored_scores(store, stream)
            yield {"stream": stream} | own.summary() | rolling.summary(), history


class Processor:
    """One partition. After any error it is ahead of its changelog, and must be closed."""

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
        """An ordered topic other than the one that the state came from is read from its start."""
        self.partition, self.journal, self.engine = partition, journal, engine
        self._topics, self._layout = topics, layout
        self._constants: Changes = {
            LAYOUT: str(layout).encode(),
            OWNER: pack(owner) if owner else None,
        }
        topics.codecs.write_prediction  # noqa: B018  (no work begins until the registry answers)
        table = journal.table
        self._stored_cursors = cursors = {
            int.from_bytes(key.removeprefix(_CURSORS)): unpack(value, Cursor)
            for key, value in table.scan(_CURSORS)
        }
        overtakings = unpack(table.get(_OVERTAKINGS) or pack([]), list[Overtaking])
        self._stored_overtakings = overtakings
        if (summary := summary_of(table.get)) is None:
            self.progress = Progress().in_new_topic()
        elif summary.layout.partitions != layout.partitions:
            raise IcslError(layout.mismatch_message(summary.layout, topics.ordered))
        elif summary.fits(layout.topic_id, ordered_end):
            self.progress = summary.progress
        else:
            overtakings = [*overtakings, Overtaking.of(summary.progress, cursors)]
            self.progress, cursors = summary.progress.in_new_topic(), {}
        self.inbox = Inbox(self.progress, cursors, overtakings)
        self.reporter = Reporter()

    @property
    def has_work(self) -> bool:
        return (
            bool(self.inbox)
            or self.inbox.cursor.offset > self.progress.start.offset
            or self.engine.is_expiring
            or self.journal.mark.snapshots.is_wanted()
        )

    @property
    def oldest_undone_ms(self) -> int | None:
        """When the oldest record was routed that waits, in the inbox or in the engine."""
        times = [held.arrived_ms for held in self.progress.held.values()]
        times.append(self.reporter.oldest_ms(self.progress.start.offset) or 0)
        return min(filter(None, times), default=None)

    def receive(self, offset: int, envelope: Envelope | None, arrived_ms: int) -> None:
        self.inbox.add(offset, envelope, arrived_ms)
        self.reporter.came(offset, arrived_ms)

    def commit(self) -> Commit:
        """For the ordered topic, once all outputs so far have been published."""
        is_in_use = self.partition < self._layout.partitions
        is_unfinished = bool(self.progress.held) or (
            is_in_use and self.progress.start.awaits_router
        )
        note = CommitMetadata(self.journal.mark.until, self._layout.topic_id, is_unfinished)
        return Commit(self.progress.first_undone, str(note))

    def last_outputs(self) -> list[Message]:
        return unpack(self.journal.table.get(_OUTBOX) or pack([]), list[Message])

    def step(self) -> tuple[list[Message], list[Message]]:
        """Work through one batch. Returns its journal parts, and its outputs."""
        refused: list[DeadLetter] = []
        held = dict(self.progress.held)
        records = list(self._take(refused, held))
        self.progress = progress = self.inbox.progress()
        step = self.engine.step([*records, Tick(progress.start.tick_ms)])
        for stream in self.engine.held_up:
            unknown = HeldPosition(max(0, progress.start.offset - 1), int(1000 * time()))
            progress.held[stream] = held.get(stream, unknown)
        step.outputs.dead_letters += refused
        self.reporter.note(step)
        outputs = list(output_messages(step.outputs, self._topics))
        # Tombstones are journalled, since no later worker would know of the stream.
        outputs += [Message(self._topics.scores, name.encode(), None) for name in step.removed]
        own = {PROGRESS: pack(progress), _OUTBOX: pack(outputs)}
        changes = step.changes | self._constants | self._inbox_changes() | own
        parts = [
            journal_message(self._topics, self.partition, part)
            for part in self.journal.write(changes, erases=step.outputs.has_erased)
        ]
        return parts, outputs

    def _take(
        self, refused: list[DeadLetter], oldest: dict[str, HeldPosition]
    ) -> Iterator[Arrival | Event | Label | Command]:
        """Also notes in `oldest` where each stream's first record was."""
        for waiting in self.inbox.take(self.engine.held_up):
            oldest.setdefault(
                waiting.run.stream, HeldPosition(waiting.cursor.offset, waiting.arrived_ms)
            )
            yield Arrival(waiting.arrived_ms, waiting.cursor.tick_ms)
            yield from self._topics.codecs.decode(waiting.sources(), waiting.labels_topic, refused)

    def _inbox_changes(self) -> Changes:
        """What tells how far each stream has come in the inputs, should the ordered topic go."""
        changes: Changes = {}
        cursors, overtakings = self.inbox.cursors(), self.inbox.overtakings
        for offset in cursors.keys() | self._stored_cursors.keys():
            if (cursor := cursors.get(offset)) != self._stored_cursors.get(offset):
                changes[_CURSORS + offset.to_bytes(8)] = pack(cursor) if cursor else None
        if overtakings != self._stored_overtakings:
            changes[_OVERTAKINGS] = pack(overtakings) if overtakings else None
        self._stored_cursors, self._stored_overtakings = cursors, overtakings
        return changes


def run_round(processors: Iterable[Processor], publisher: Publisher) -> None:
    """Give a batch to as many processors as `ROUND_S` allows, which share the broker's delays:

    1. Step the engine.
    2. Write its changes, its outputs and its progress to the changelog, as one batch.
    3. Once the broker has acknowledged that, apply the batch to RocksDB.
    4. Publish the outputs.
    5. Later, commit. If the commit is behind the changelog after a restart, repeat step 4.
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
