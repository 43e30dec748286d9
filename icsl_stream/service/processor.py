"""Runs the engine on partitions of the internal topic, so that a crash loses nothing."""

from collections.abc import Iterable, Iterator
from time import monotonic
from uuid import uuid4

from icsl_stream.engine.engine import Engine
from icsl_stream.errors import IcslError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.messages.commands import Command
from icsl_stream.messages.inputs import Arrival, Event, Label, Tick
from icsl_stream.messages.outputs import DeadLetter
from icsl_stream.models.large.together import together
from icsl_stream.service.inbox import Inbox, Progress
from icsl_stream.service.journal import Journal
from icsl_stream.service.outbox import output_messages
from icsl_stream.service.publisher import Message, Publisher
from icsl_stream.service.reporter import Reporter
from icsl_stream.service.topics import Topics

ROUND_S = 0.02
_LAYOUT, _PROGRESS, _OUTBOX = b"!layout", b"!progress", b"!outbox"


class Processor:
    """One partition. After any error it is ahead of its changelog, and must be closed."""

    def __init__(
        self, partition: int, journal: Journal, engine: Engine, topics: Topics, layout: str
    ) -> None:
        """`layout` is the internal topic's id and partition count, which the state depends on."""
        self.partition, self.journal, self.engine = partition, journal, engine
        self._topics, self._layout = topics, layout.encode()
        if journal.table.get(_LAYOUT) not in (None, self._layout):
            raise IcslError(
                f"{topics.ordered} was replaced or given more partitions, so the stored state "
                "no longer matches it: start a new deployment under another prefix"
            )
        topics.codecs.write_prediction  # noqa: B018  (no work begins until the registry answers)
        saved = journal.table.get(_PROGRESS)
        self.progress = unpack(saved, Progress) if saved else Progress()
        self.inbox = Inbox(self.progress)
        self.reporter = Reporter()

    @property
    def has_work(self) -> bool:
        return (
            bool(self.inbox)
            or self.inbox.cursor.offset > self.progress.start.offset
            or self.engine.is_expiring
            or self.journal.mark.snapshots.is_wanted()
        )

    def last_outputs(self) -> list[Message]:
        return unpack(self.journal.table.get(_OUTBOX) or pack([]), list[Message])

    def step(self) -> tuple[list[Message], list[Message]]:
        """Work through one batch. Returns its journal parts, and its outputs."""
        refused: list[DeadLetter] = []
        records = list(self._take(refused))
        self.progress = self.inbox.progress()
        step = self.engine.step([*records, Tick(self.progress.start.tick_ms)])
        step.outputs.dead_letters += refused
        self.reporter.note(step)
        outputs = list(output_messages(step.outputs, self._topics))
        own = {_LAYOUT: self._layout, _PROGRESS: pack(self.progress), _OUTBOX: pack(outputs)}
        parts = [
            # No key comes twice, so compaction would find nothing to remove.
            Message(self._topics.changelog, uuid4().bytes, part, partition=self.partition)
            for part in self.journal.write(step.changes | own, erases=step.outputs.has_erased)
        ]
        return parts, outputs

    def _take(self, refused: list[DeadLetter]) -> Iterator[Arrival | Event | Label | Command]:
        for waiting in self.inbox.take(self.engine.held_up):
            yield Arrival(waiting.arrived_ms, waiting.cursor.tick_ms)
            yield from self._topics.codecs.decode(waiting.sources(), waiting.labels_topic, refused)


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

    together(step, in_time())
    offsets = publisher.append(parts)
    for processor in stepped:
        processor.journal.confirm(offsets[processor.partition])
    publisher.send(outputs)
