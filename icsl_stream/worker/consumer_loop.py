"""The loop that a worker's two consumers share: the router, and the processor.

Each has a thread, in which it fetches, works and writes. Handing every fetch through the event
loop instead would more than double the latency.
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
from icsl_stream.worker.metrics import SETBACKS, output_counters


class Heartbeat:
    """A duty beats in each of its loops, those that replay a changelog or retry a write too."""

    def __init__(self) -> None:
        self._last: float | None = None
        self._thread = 0

    @contextmanager
    def expected(self) -> Iterator[None]:
        self._thread = get_ident()
        self.beat()
        try:
            yield
        finally:
            self._last = None

    def beat(self) -> None:
        self._last = monotonic()

    def beating(self, ask: Callable[[], bool]) -> Callable[[], bool]:
        """For a loop elsewhere, which asks in each turn whether it should stop."""

        def beat_and_ask() -> bool:
            self.beat()
            return ask()

        return beat_and_ask

    @property
    def silent_s(self) -> float:
        return 0 if (last := self._last) is None else monotonic() - last

    def stack(self) -> str:
        return "".join(format_stack(sys._current_frames()[self._thread]))


CHECKPOINT_S = 0.25
DRAIN_S = 5
# Kafka expires the offsets of topics that the group is not subscribed to, such as the user's,
# unless they are committed again. Its shortest `offsets.retention.minutes` is 1.
RECOMMIT_S = 10
TOPIC_CHECK_S = 5
RETRY_S = 1.5  # longer than a heartbeat, which tells a worker that it has lost its partitions

Commits = Mapping[Partition, Commit]

log = logging.getLogger("icsl")


class Assignment:
    """The time for which the group has given a duty some partitions."""

    def __init__(
        self, partitions: list[Partition], commit: Callable[[Commits], Future[bool]]
    ) -> None:
        self.partitions, self.is_ready, self.ended = partitions, False, Event()
        self._commit, self._deadline = commit, inf
        self._last: tuple[Commits, Future[bool]] | None = None
        self._recommit_at = 0.0

    def end(self) -> None:
        self._deadline = min(self._deadline, monotonic() + DRAIN_S)
        self.ended.set()

    def is_overdue(self) -> bool:
        return monotonic() > self._deadline

    def commit(self, commits: Commits) -> None:
        """In the background, one at a time. A missed one only means that records are read again."""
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
        """Returns only if the broker has them."""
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
    """Reads some partitions and works on them. After a setback, it starts over from Kafka."""

    def __init__(self, cluster: Cluster, topics: tuple[str, ...], name: str) -> None:
        self.topics, self.thread = topics, ThreadPoolExecutor(1)
        self.name, self.pulse = name, Heartbeat()
        self._cluster = cluster
        self._topic_ids = TopicIds(cluster)

    def run(self, shift: Assignment) -> None:
        """When the shift ends, this finishes the work under way and commits it."""
        settings, hooks = self._cluster.settings, output_counters(self._cluster.topics)
        should_stop = self.pulse.beating(shift.is_overdue)
        while not shift.ended.is_set():
            try:
                with self.pulse.expected():
                    self._attempt(shift, Publisher(settings, should_stop=should_stop, hooks=hooks))
            except (RetriableError, KafkaException) as setback:
                shift.is_ready = False
                if not shift.ended.is_set():
                    log.warning("Starting over: %s", setback)
                    SETBACKS.labels(self.name).inc()
                if not shift.ended.wait(RETRY_S) and isinstance(setback, KafkaException):
                    self._cluster.reconnect()

    def _attempt(self, shift: Assignment, publisher: Publisher) -> None:
        starts = self._prepare(shift, publisher)

        def report_undecodable(where: Partition, offsets: range) -> None:
            loss = Loss(where, offsets, Cause.UNDECODABLE)
            report_losses([loss], self._cluster.topics, publisher)

        with closing(Fetcher(self._cluster.settings, starts, report_undecodable)) as fetcher:
            shift.is_ready, last, checked = True, -inf, monotonic()
            while not shift.ended.is_set():
                self.pulse.beat()
                if monotonic() - checked > TOPIC_CHECK_S:
                    self._check_topics()
                    checked = monotonic()
                if monotonic() - last > self._checkpoint_s():
                    shift.commit(self._checkpoint(publisher, is_last=False))
                    last = monotonic()
                self._work(fetcher, publisher)
            shift.await_commit()
            shift.commit(self._checkpoint(publisher, is_last=True))
            shift.await_commit()

    def _checkpoint_s(self) -> float:
        return CHECKPOINT_S

    @abstractmethod
    def _prepare(self, shift: Assignment, publisher: Publisher) -> dict[Partition, int]:
        """The offsets to read from."""

    @abstractmethod
    def _work(self, fetcher: Fetcher, publisher: Publisher) -> None:
        """Fetch once, and do a little."""

    @abstractmethod
    def _check_topics(self) -> None:
        """Raise a setback if one has changed. librdkafka would go on without a word."""

    @abstractmethod
    def _checkpoint(self, publisher: Publisher, *, is_last: bool) -> Commits:
        """What is safe to commit."""
