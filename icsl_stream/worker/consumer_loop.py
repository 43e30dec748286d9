"""The loop that a worker's two consumers share: the router and the processing loop.

Each has a thread, in which it fetches, works and writes. Passing every fetch through asyncio's
event loop instead would more than double the latency.
"""

import logging
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from math import inf
from threading import Event, get_ident
from time import monotonic
from traceback import format_stack

from confluent_kafka import KafkaException

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import Cluster, Commit, Partition
from icsl_stream.kafka.losses import Cause, Loss, report_losses
from icsl_stream.kafka.publisher import Publisher
from icsl_stream.kafka.topic_ids import TopicIds
from icsl_stream.worker.fetcher import Fetcher
from icsl_stream.worker.metrics import RESTARTS, output_counters

CHECKPOINT_S = 0.25  # how often offsets are committed and scores published
DRAIN_S = 5  # how long a loop may take to finish its batch once its assignment has ended
# Kafka expires the offsets of topics that the group is not subscribed to, such as the user's,
# unless they are committed again. Its shortest `offsets.retention.minutes` is 1.
RECOMMIT_S = 10
TOPIC_CHECK_S = 5  # how often a loop checks that its topics have not been recreated
# The pause before a loop starts over. It is longer than the group's heartbeat interval, so that a
# worker which has lost its partitions finds out first.
RETRY_S = 1.5

Commits = Mapping[Partition, Commit]

log = logging.getLogger("icsl")


class Heartbeat:
    """A consumer loop's sign of life, which the liveness probe and the metrics read.

    The loop beats in every turn, also while it replays a changelog or waits for a write. So a long
    silence means that its thread is stuck.
    """

    def __init__(self) -> None:
        self._last: float | None = None
        self._thread = 0

    @contextmanager
    def expected(self) -> Iterator[None]:
        """Beats are due from the calling thread within this block. Silence outside it is fine."""
        self._thread = get_ident()
        self.beat()
        try:
            yield
        finally:
            self._last = None

    def beat(self) -> None:
        self._last = monotonic()

    def beating_before(self, ask: Callable[[], bool]) -> Callable[[], bool]:
        """Wrap a "should I stop?" callback, so that a loop elsewhere beats whenever it asks."""

        def beat_and_ask() -> bool:
            self.beat()
            return ask()

        return beat_and_ask

    @property
    def silent_s(self) -> float:
        return 0 if (last := self._last) is None else monotonic() - last

    def stack(self) -> str:
        """The traceback of the loop's thread, which shows where it is stuck."""
        return "".join(format_stack(sys._current_frames()[self._thread]))


class Assignment:
    """The partitions that the group has given one consumer loop, until the next rebalance.

    `commit` sends offsets to the group's coordinator, and its future tells whether they were taken.
    """

    def __init__(
        self, partitions: list[Partition], commit: Callable[[Commits], Future[bool]]
    ) -> None:
        self.partitions = partitions
        self.is_ready = False  # whether the loop has recovered, and is reading
        self.ended = Event()
        self._commit = commit
        self._deadline = inf
        self._last: tuple[Commits, Future[bool]] | None = None  # the last commit and its answer
        self._recommit_at = 0.0

    def end(self) -> None:
        """Ask the loop to finish. It has `DRAIN_S` to do so."""
        self._deadline = min(self._deadline, monotonic() + DRAIN_S)
        self.ended.set()

    def is_overdue(self) -> bool:
        return monotonic() > self._deadline

    def commit(self, commits: Commits) -> None:
        """Commit in the background, unless a commit is under way or nothing has changed.

        A missed commit only means that some records are read again.
        """
        if self._last:
            sent, answer = self._last
            if not answer.done():
                return
            if sent == commits and answer.result() and monotonic() < self._recommit_at:
                return
        if commits:
            self._last = commits, self._commit(commits)
            self._recommit_at = monotonic() + RECOMMIT_S

    def commit_now(self, commits: Commits) -> None:
        """Commit and wait. Raises a `RetriableError` unless the broker has taken the offsets."""
        self.await_commit()
        self._recommit_at = 0
        self.commit(commits)
        self.await_commit()
        if self._last:
            sent, answer = self._last
            if sent is not commits or not answer.done() or not answer.result():
                raise RetriableError("the group's offsets could not be committed")

    def await_commit(self) -> None:
        if self._last:
            wait([self._last[1]], max(0, min(DRAIN_S, self._deadline - monotonic())))


class ConsumerLoop(ABC):
    """The base of a consumer that reads its assigned partitions and works on their records.

    A subclass fills in the four abstract methods. After a retriable error, such as a refused write,
    the loop starts over from what Kafka holds. `name` is its value of the metric label `duty`.
    """

    def __init__(self, cluster: Cluster, topics: tuple[str, ...], name: str) -> None:
        self.topics = topics
        self.thread = ThreadPoolExecutor(1)
        self.name = name
        self.heartbeat = Heartbeat()
        self._cluster = cluster
        self._topic_ids = TopicIds(cluster)

    def run(self, assignment: Assignment) -> None:
        """Work until the assignment ends, then finish and commit. Call it in `thread`."""
        settings = self._cluster.settings
        hooks = output_counters(self._cluster.topics)
        should_stop = self.heartbeat.beating_before(assignment.is_overdue)
        while not assignment.ended.is_set():
            try:
                with self.heartbeat.expected():
                    publisher = Publisher(settings, should_stop=should_stop, hooks=hooks)
                    self._run_until_ended(assignment, publisher)
            except (RetriableError, KafkaException) as error:
                assignment.is_ready = False
                if not assignment.ended.is_set():
                    log.warning("Starting over: %s", error)
                    RESTARTS.labels(self.name).inc()
                if not assignment.ended.wait(RETRY_S) and isinstance(error, KafkaException):
                    self._cluster.reconnect()

    def _run_until_ended(self, assignment: Assignment, publisher: Publisher) -> None:
        starts = self.prepare(assignment, publisher)

        def report_undecodable(where: Partition, offsets: range) -> None:
            loss = Loss(where, offsets, Cause.UNDECODABLE)
            report_losses([loss], self._cluster.topics, publisher)

        with closing(Fetcher(self._cluster.settings, starts, report_undecodable)) as fetcher:
            assignment.is_ready = True
            checkpointed_at = -inf
            checked_at = monotonic()
            while not assignment.ended.is_set():
                self.heartbeat.beat()
                if monotonic() - checked_at > TOPIC_CHECK_S:
                    self.check_topics()
                    checked_at = monotonic()
                if monotonic() - checkpointed_at > self.checkpoint_interval_s():
                    assignment.commit(self.checkpoint(publisher, is_last=False))
                    checkpointed_at = monotonic()
                self.work_once(fetcher, publisher)
            assignment.await_commit()
            assignment.commit(self.checkpoint(publisher, is_last=True))
            assignment.await_commit()

    def checkpoint_interval_s(self) -> float:
        return CHECKPOINT_S

    @abstractmethod
    def prepare(self, assignment: Assignment, publisher: Publisher) -> dict[Partition, int]:
        """Recover what the partitions need, and return the offsets to read them from."""

    @abstractmethod
    def work_once(self, fetcher: Fetcher, publisher: Publisher) -> None:
        """Fetch once, and do a short piece of work."""

    @abstractmethod
    def check_topics(self) -> None:
        """Raise a `RetriableError` if a topic has changed. librdkafka would not notice."""

    @abstractmethod
    def checkpoint(self, publisher: Publisher, *, is_last: bool) -> Commits:
        """Return the offsets that are safe to commit. `is_last` when the assignment has ended."""
