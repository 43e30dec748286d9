"""The duty of running the engine on a worker's partitions of the internal topic."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from time import monotonic

from icsl_stream.engine.cache import Cache
from icsl_stream.engine.engine import Engine
from icsl_stream.errors import IcslError
from icsl_stream.service.cluster import Cluster, Commit, Partition
from icsl_stream.service.duty import CHECKPOINT_S, Commits, Duty, Shift
from icsl_stream.service.envelope import read_envelope
from icsl_stream.service.fetcher import Fetcher, Loads
from icsl_stream.service.journal import Journal
from icsl_stream.service.losses import skip_losses
from icsl_stream.service.monitor.counters import ROUND_SECONDS
from icsl_stream.service.processor import Processor, run_round
from icsl_stream.service.publisher import Publisher
from icsl_stream.service.recovery import replay_changelogs
from icsl_stream.service.reports import Reports
from icsl_stream.service.table import Table
from icsl_stream.serving.client import remote_models

READ_AHEAD_BYTES = 128 << 20


class Learning(Duty):
    """A partition that the worker keeps through a rebalance stays open, with its streams in RAM."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, (cluster.topics.ordered,))
        settings, ids = cluster.settings, cluster.topic_ids()
        self._open: dict[int, Processor] = {}  # in the order of their turns
        self._topics = cluster.topics
        self._make_model = remote_models(settings)
        self._cache = Cache(settings.cache_mb << 20)
        # Named for the changelog, so that another cluster's files are never taken for its.
        self._folder = _made(settings.data_dir.absolute() / ids[self._topics.changelog])
        self._layout = (
            f"{ids[self._topics.ordered]}/{len(cluster.partitions(self._topics.ordered))}"
        )
        self._trimmed: dict[Partition, int] = {}
        self.reports = Reports(cluster, self._open)

    def close(self) -> None:
        self._close(self._open)

    def _prepare(self, shift: Shift, publisher: Publisher) -> dict[Partition, int]:
        numbers = [number for _, number in shift.partitions]
        ordered, changelog = self._topics.ordered, self._topics.changelog
        self._close(self._open.keys() - numbers)
        self.reports.streams.start_over({})  # another worker may have them by now
        ends = self._cluster.end_offsets((changelog, number) for number in numbers)
        self._close(
            [n for n, p in self._open.items() if p.journal.next_offset != ends[changelog, n]]
        )
        if missing := [where for where in ends if where[1] not in self._open]:
            self._recover(missing, shift, publisher)
        self.reports.start_over()
        wanted = {(ordered, number): p.inbox.cursor.offset for number, p in self._open.items()}
        return skip_losses(self._cluster, publisher, wanted)

    def _work(self, fetcher: Fetcher, publisher: Publisher) -> None:
        is_idle = not any(processor.has_work for processor in self._open.values())
        for fetched in fetcher.fetch(self._loads(), waits=is_idle):
            processor = self._open[fetched.partition[1]]
            for source in fetched.sources:
                processor.inbox.add(source.offset, read_envelope(source.value), source.time_ms)
                processor.reporter.came(source.offset, source.time_ms)
        self.reports.note_lag()
        began = monotonic()
        served: list[int] = []
        try:
            run_round(self._turns(served), publisher)
        except BaseException:
            self._close(served)
            raise
        if served:
            ROUND_SECONDS.observe(monotonic() - began)

    def _loads(self) -> Loads:
        """A busy partition may fill the room that others leave, but each keeps its own share."""
        held = {(self._topics.ordered, n): p.inbox.size for n, p in self._open.items()}
        total = sum(held.values())
        return {at: min(total, len(held) * own) / READ_AHEAD_BYTES for at, own in held.items()}

    def _checkpoint(self, publisher: Publisher) -> Commits:
        """The scores go first, so that no lag means that they are up to date."""
        publisher.send(self.reports.take_scores())
        for number, processor in self._open.items():
            where, base = (self._topics.changelog, number), processor.journal.mark.snapshots.base
            if base > self._trimmed.get(where, 0):
                processor.journal.table.flush()
                self._cluster.trim(where, base)
                self._trimmed[where] = base
        return {(self._topics.ordered, n): _commit(p) for n, p in self._open.items()}

    def _checkpoint_s(self) -> float:
        return max(CHECKPOINT_S, self.reports.pause_s)

    def _close(self, numbers: Iterable[int]) -> None:
        for number in list(numbers):
            processor = self._open.pop(number)
            processor.engine.unload()
            processor.journal.table.close()

    def _turns(self, served: list[int]) -> Iterator[Processor]:
        for number in [number for number, processor in self._open.items() if processor.has_work]:
            served.append(number)
            self._open[number] = self._open.pop(number)
            yield self._open[number]

    def _recover(self, changelogs: list[Partition], shift: Shift, publisher: Publisher) -> None:
        ordered, settings = self._topics.ordered, self._cluster.settings
        commits = self._cluster.commits([(ordered, number) for _, number in changelogs])
        with ExitStack() as on_error:
            journals = {
                where: Journal(on_error.enter_context(closing(Table(self._folder / str(where[1])))))
                for where in changelogs
            }
            replay_changelogs(self._cluster, journals, self.pulse.beating(shift.ended.is_set))
            recovered = {}
            for (_, number), journal in journals.items():
                engine = Engine(journal.table, settings, self._make_model, self._cache)
                processor = Processor(number, journal, engine, self._topics, self._layout)
                if commits[ordered, number].note != _commit(processor).note:
                    publisher.send(processor.last_outputs())
                recovered[number] = processor
            self._open |= recovered
            on_error.pop_all()


def _commit(processor: Processor) -> Commit:
    """The note says up to where in the changelog the outputs have been published."""
    return Commit(processor.progress.start.offset, str(processor.journal.mark.until))


def _made(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise IcslError(
            f"cannot use the data directory {folder.parent}: {error.strerror}"
        ) from None
    return folder
