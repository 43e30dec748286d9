"""The consumer loop that runs the engine on a worker's partitions of the ordered topic."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from time import monotonic

from icsl_stream.engine.cache import StreamCache
from icsl_stream.engine.engine import Engine
from icsl_stream.errors import IcslError
from icsl_stream.kafka.admin import await_usable_topics
from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.internal.envelope import (
    MAX_KEY_BYTES,
    MAX_VALUE_BYTES,
    Envelope,
    read_envelope,
)
from icsl_stream.kafka.internal.progress import CommitMetadata, TopicLayout
from icsl_stream.kafka.internal.summaries import Owner, read_layout
from icsl_stream.kafka.losses import Cause, Loss, report_losses
from icsl_stream.kafka.outputs import output_messages
from icsl_stream.kafka.publisher import Publisher
from icsl_stream.messages.inputs import Source
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.model_worker.client import remote_models
from icsl_stream.worker.consumer_loop import CHECKPOINT_S, Assignment, Commits, ConsumerLoop
from icsl_stream.worker.fetcher import POLL_S, Fetcher, FillLevels
from icsl_stream.worker.metrics import ROUND_SECONDS
from icsl_stream.worker.processing.processor import Processor, run_round
from icsl_stream.worker.processing.stats import WorkerStats
from icsl_stream.worker.state.data_dir import DataDir
from icsl_stream.worker.state.journal import Journal
from icsl_stream.worker.state.recovery import replay_changelogs, restore_changelogs
from icsl_stream.worker.state.table import StateTable

READ_AHEAD_BYTES = 128 << 20  # the most that waits in the inboxes of all partitions together
PURGE_POLL_S = 0.01
FIT_POLL_S = 0.005  # while a stream waits for its trees


class ProcessingLoop(ConsumerLoop):
    """Recovers the worker's partitions, feeds them envelopes, and gives each its turn to step.

    Each partition has a `Processor`. One that the worker keeps through a rebalance stays open, with
    its streams in RAM.
    """

    def __init__(self, cluster: Cluster, owner: Owner | None = None) -> None:
        super().__init__(cluster, (cluster.topics.ordered,), name="learning")
        settings = cluster.settings
        self._processors: dict[int, Processor] = {}  # in the order of their turns
        self._topics = cluster.topics
        self._owner = owner
        self._make_model = remote_models(settings)
        self._cache = StreamCache(settings.cache_mb << 20)
        self._data_dir = DataDir(settings.data_dir, self._topics.changelog)
        self._ids = self._read_ids()
        self._folder = self._data_dir.make_folder(self._ids[self._topics.changelog])
        self._layout = TopicLayout("", 0)
        self._checked_layout = ""  # the last layout that an envelope named
        self._trimmed: dict[Partition, int] = {}
        self.stats = WorkerStats(cluster, self._processors)

    def close(self) -> None:
        self._close(self._processors)

    def prepare(self, assignment: Assignment, publisher: Publisher) -> dict[Partition, int]:
        cluster = self._cluster
        ordered = self._topics.ordered
        changelog = self._topics.changelog
        numbers = [number for _, number in assignment.partitions]
        self._close(self._processors.keys() - numbers)
        self.stats.streams.reset({})  # the streams may be another worker's by now
        self._adopt_topics(publisher)
        self._data_dir.delete_all_but(self._folder, numbers)
        ends = cluster.end_offsets((t, number) for t in (ordered, changelog) for number in numbers)
        # An open partition is stale if another worker has written to its changelog meanwhile, or if
        # the ordered topic has become shorter.
        self._close(
            number
            for number, processor in self._processors.items()
            if processor.journal.next_offset != ends[changelog, number]
            or processor.inbox.cursor.offset > ends[ordered, number]
        )
        if missing := [number for number in numbers if number not in self._processors]:
            self._recover(missing, assignment, publisher)
            self._purge_now(missing, assignment)
        self.stats.reset()
        return self._skip_deleted(publisher)

    def work_once(self, fetcher: Fetcher, publisher: Publisher) -> None:
        for fetched in fetcher.fetch(self._fill_levels(), self._idle_s()):
            for source in fetched.sources:
                self._receive(source, publisher)
        self.stats.update_lag()
        began = monotonic()
        served: list[int] = []
        with self._closing_on_error(served):
            run_round(self._turns(served), publisher)
        if served:
            ROUND_SECONDS.observe(monotonic() - began)

    def _idle_s(self) -> float:
        """How long the next fetch may wait for a record."""
        processors = self._processors.values()
        if any(processor.has_work for processor in processors):
            return 0
        return FIT_POLL_S if any(processor.engine.held_up for processor in processors) else POLL_S

    def _receive(self, source: Source, publisher: Publisher) -> None:
        """Check one record of the ordered topic, and pass it to its partition's processor."""
        if (envelope := read_envelope(source.value)) is None:
            self._refuse_stray(source, publisher)
        elif envelope.layout not in ("", self._checked_layout):
            self.check_topics()  # a new layout can mean that the topic has been recreated
            routed_by = TopicLayout.parse(envelope.layout)
            if routed_by.partitions != self._layout.partitions:
                raise IcslError(routed_by.mismatch_message(self._layout, self._topics.ordered))
            self._checked_layout = envelope.layout
        processor = self._processors[source.partition]
        if envelope and envelope.needs_state and processor.inbox.cursor.is_blank:
            self._report_lost_state(envelope, publisher)
        processor.receive(source.offset, envelope, source.time_ms)

    def _report_lost_state(self, start: Envelope, publisher: Publisher) -> None:
        """Alert that the state of earlier input is gone.

        The ordered topic was recreated, so reading it from its start cannot rebuild that state.
        """
        longest = max(start.spans, key=lambda span: span.first)
        loss = Loss((longest.topic, longest.partition), range(longest.first), Cause.STATE_LOST)
        report_losses([loss], self._topics, publisher)

    def _refuse_stray(self, stray: Source, publisher: Publisher) -> None:
        """Publish a dead letter for a record that some other program has written to the topic."""
        stray.key = stray.key and stray.key[:MAX_KEY_BYTES]
        stray.value = stray.value and stray.value[:MAX_VALUE_BYTES]
        letter = DeadLetter(stray, f"{stray.topic} is internal: only workers may write to it")
        publisher.send(output_messages(Outputs(dead_letters=[letter]), self._topics))

    def _fill_levels(self) -> FillLevels:
        """How full each inbox is. A busy partition may use the room that others leave free.

        So a partition is full only when the inboxes together are, and it holds at least an equal
        share.
        """
        held = {(self._topics.ordered, n): p.inbox.size for n, p in self._processors.items()}
        total = sum(held.values())
        return {at: min(total, len(held) * own) / READ_AHEAD_BYTES for at, own in held.items()}

    def check_topics(self) -> None:
        self._topic_ids.require_unchanged(self._ids)

    def checkpoint(self, publisher: Publisher, *, is_last: bool) -> Commits:
        """Publish the scores, clear away old state, and return the offsets to commit.

        The scores go out before the commit, so that a lag of 0 means that they are up to date.
        """
        publisher.send(self.stats.take_scores())
        for number, processor in list(self._processors.items()):
            where = (self._topics.changelog, number)
            base = processor.journal.position.snapshots.base
            with self._closing_on_error([number]):
                processor.journal.purge()
                if base > self._trimmed.get(where, 0):
                    processor.journal.table.flush()
                    self._cluster.trim(where, base)
                    self._trimmed[where] = base
        return {(self._topics.ordered, n): p.commit() for n, p in self._processors.items()}

    def checkpoint_interval_s(self) -> float:
        return max(CHECKPOINT_S, self.stats.pause_s)

    def _close(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            processor = self._processors.pop(number)
            processor.engine.unload()
            processor.journal.table.close()

    @contextmanager
    def _closing_on_error(self, numbers: list[int]) -> Iterator[None]:
        """Close these partitions on an error, since their RAM may be ahead of the changelog."""
        try:
            yield
        except BaseException:
            self._close(numbers)
            raise

    def _turns(self, served: list[int]) -> Iterator[Processor]:
        """Yield the processors that have work, noting each in `served` and moving it last."""
        for number in [
            number for number, processor in self._processors.items() if processor.has_work
        ]:
            served.append(number)
            self._processors[number] = self._processors.pop(number)
            yield self._processors[number]

    def _read_ids(self) -> dict[str, str]:
        """The ids of the topics whose recreation makes the loop start over.

        The scores topic is among them because a new one needs all scores again, which starting over
        sends.
        """
        topics = self._topics
        return self._topic_ids.of(topics.ordered, topics.changelog, topics.scores)

    def _adopt_topics(self, publisher: Publisher) -> None:
        """Switch to the topics as they are now, in case any has been recreated."""
        if (ids := self._read_ids()) != self._ids:
            self.close()
            if ids[self._topics.changelog] != self._ids[self._topics.changelog]:
                await_usable_topics(self._cluster)  # a changelog with a retention would lose state
            self._ids = ids
            self._trimmed = {}
        self._folder = self._data_dir.make_folder(ids[self._topics.changelog])
        self._layout = read_layout(self._cluster, ids[self._topics.ordered])
        if earlier := self._data_dir.earlier_tables(self._folder):
            restore_changelogs(self._cluster, earlier, self._layout, publisher, self.heartbeat.beat)
            self._layout = read_layout(self._cluster, ids[self._topics.ordered])

    def _recover(self, numbers: list[int], assignment: Assignment, publisher: Publisher) -> None:
        """Rebuild these partitions from their changelogs, and publish what a crash left unsent."""
        cluster = self._cluster
        topics = self._topics
        partitions = [(topics.ordered, number) for number in numbers]
        commits = cluster.commits(partitions)
        with ExitStack() as on_error:
            journals = {
                (topics.changelog, number): Journal(
                    on_error.enter_context(closing(StateTable(self._folder / str(number))))
                )
                for number in numbers
            }
            replay_changelogs(
                cluster, journals, self.heartbeat.beating_before(assignment.ended.is_set)
            )
            ends = cluster.end_offsets(partitions)
            self.check_topics()  # the offsets just read must be of the topics that `_ids` names
            recovered = {}
            for (_, number), journal in journals.items():
                where = topics.ordered, number
                engine = Engine(
                    journal.table,
                    cluster.settings,
                    self._make_model,
                    self._cache,
                    waits_for_trees=False,
                )
                recovered[number] = processor = Processor(
                    number, journal, engine, topics, self._layout, ends[where], self._owner
                )
                if (
                    CommitMetadata.parse(commits[where].metadata).published
                    != journal.position.until
                ):
                    publisher.send(processor.last_outputs())
            self._processors |= recovered
            on_error.pop_all()
        # A first batch puts this worker's settings, and the topic that it reads, on record.
        with self._closing_on_error(numbers):
            unserved = iter(recovered.values())
            for first in unserved:
                self.heartbeat.beat()
                run_round(chain([first], unserved), publisher)

    def _purge_now(self, numbers: list[int], assignment: Assignment) -> None:
        """Wait until what was forgotten while this worker was away has left the tables' files."""
        for number in numbers:
            journal = self._processors[number].journal
            with self._closing_on_error([number]):
                while journal.has_erased_bytes and not assignment.ended.wait(PURGE_POLL_S):
                    self.heartbeat.beat()
                    journal.purge()

    def _skip_deleted(self, publisher: Publisher) -> dict[Partition, int]:
        """Alert about records that were deleted unread, and return the offsets to read from."""
        cursors = {(self._topics.ordered, n): p.inbox.cursor for n, p in self._processors.items()}
        firsts = self._cluster.first_offsets(cursors)
        losses = [
            Loss(
                at,
                range(cursor.offset, firsts[at]),
                Cause.STATE_LOST if cursor.is_blank else Cause.DELETED,
            )
            for at, cursor in cursors.items()
        ]
        report_losses(losses, self._topics, publisher)
        return {at: max(cursor.offset, firsts[at]) for at, cursor in cursors.items()}
