"""Asks the Kafka cluster about topics, offsets and groups, and holds the clients' settings."""

import logging
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from contextlib import closing
from functools import partial
from time import monotonic, sleep
from typing import Any, NamedTuple, TypeVar

from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata, OffsetSpec

from icsl_stream.errors import IcslError, RetriableError
from icsl_stream.kafka.diagnosis import explain_failure
from icsl_stream.kafka.security import check_security, librdkafka_security
from icsl_stream.kafka.topics import Topics
from icsl_stream.settings import Settings

T = TypeVar("T")

PAUSE_S = 0.2
FIRST_TIMEOUT_S = 2.0  # short, so that a lost question is soon asked again
_PASSING = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._WAIT_COORD,
)
_UNANSWERED = (KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE)


def patiently(ask: Callable[[float], T], patience_s: float) -> T:
    """Retry a question about a consumer group while its coordinator moves or loads.

    A coordinator refuses questions at such times, as after a broker's start, and librdkafka then
    sometimes loses them. So `ask` is given a timeout, which doubles whenever it runs out.
    """
    deadline, timeout_s = monotonic() + patience_s, FIRST_TIMEOUT_S
    while True:
        try:
            return ask(timeout_s)
        except KafkaException as error:
            code = error.args[0].code()
            if code not in (*_PASSING, *_UNANSWERED) or monotonic() > deadline:
                raise
            if code in _UNANSWERED:
                timeout_s *= 2
        sleep(PAUSE_S)


CONNECT_TIMEOUT_S = 5
REQUEST_TIMEOUT_S = 30
PATIENCE_S = 30  # with a coordinator

Partition = tuple[str, int]


class Commit(NamedTuple):
    offset: int
    note: str | None  # empty if a tool has set the offset, and None if there is no commit


NO_COMMIT = Commit(0, None)

log = logging.getLogger("icsl")
# Its complaints reach the user as our errors, so they show only where logging is set up.
CLIENT_LOG = logging.getLogger("librdkafka")
CLIENT_LOG.addHandler(logging.NullHandler())


def client_config(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap.servers": settings.brokers,
        "client.id": "icsl",
        "allow.auto.create.topics": False,
        "logger": CLIENT_LOG,
        **librdkafka_security(settings),
    }


class Cluster:
    """Making one checks that a broker answers."""

    def __init__(self, settings: Settings) -> None:
        check_security(settings)
        self.settings = settings
        self.topics = Topics(settings)
        self._errors: deque[KafkaError] = deque(maxlen=100)
        self.admin = self._connect()
        self._retired: deque[AdminClient] = deque(maxlen=8)
        self.metadata = self.fetch_metadata()

    def reconnect(self) -> None:
        """After a broker's restart or a change of leader, librdkafka's admin client can go on
        failing for ever."""
        self._retired.append(self.admin)  # once collected, it would not give the answers it owes
        self.admin = self._connect()

    def fetch_metadata(self) -> ClusterMetadata:
        try:
            return self.admin.list_topics(timeout=CONNECT_TIMEOUT_S)
        except KafkaException:
            self.admin.poll(0)  # delivers the errors
            raise IcslError(explain_failure(self.settings, self._errors)) from None

    def partitions(self, *topics: str) -> list[Partition]:
        if missing := [topic for topic in topics if topic not in self.metadata.topics]:
            raise IcslError(self.topics.missing(missing[:1]))
        return [
            (t, number) for t in topics for number in sorted(self.metadata.topics[t].partitions)
        ]

    def topic_ids(self, *topics: str) -> dict[str, str]:
        """As the brokers give them. See `TopicIds` for those that have none."""
        found = self._describe(topics)
        return {
            each.name: f"{each.topic_id.get_most_significant_bits() % 2**64:016x}" for each in found
        }

    def present_partitions(self, *topics: str) -> list[Partition]:
        """Unlike `partitions`, this asks the brokers. A missing topic is a setback."""
        found = self._describe(topics)
        return sorted((each.name, partition.id) for each in found for partition in each.partitions)

    def topics_no_longer_read(self) -> list[str]:
        """Those for which the workers' group has an offset, and which the settings do not name."""
        others = self.metadata.topics.keys() - {*self.topics.inputs, *self.topics.declared}
        commits = self.commits([(topic, 0) for topic in others])
        return sorted(topic for (topic, _), commit in commits.items() if commit != NO_COMMIT)

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: found.offset for p, found in self._list(partitions, OffsetSpec.earliest())}

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: found.offset for p, found in self._list(partitions, OffsetSpec.latest())}

    def latest_timestamps(self, partitions: Iterable[Partition]) -> list[int]:
        return [found.timestamp for _, found in self._list(partitions, OffsetSpec.max_timestamp())]

    def commits(self, partitions: list[Partition]) -> dict[Partition, Commit]:
        """Those of the workers' group."""
        if not partitions:
            return {}
        commits = {}
        for found in self._offsets(partitions):
            if found.error:
                raise KafkaException(found.error)
            commit = Commit(found.offset, found.metadata or "") if found.offset >= 0 else NO_COMMIT
            commits[found.topic, found.partition] = commit
        return commits

    def members(self) -> list[Any]:
        """Of the workers' group."""

        def ask(timeout_s: float) -> list[Any]:
            group = self.topics.group
            found = self.admin.describe_consumer_groups([group], request_timeout=timeout_s)
            return found[group].result().members

        # A consumer waits for the coordinator first. The admin client loses a question that finds
        # none, and can then hang when it is destroyed, as at a command's exit.
        self._offsets([(self.topics.ordered, 0)])
        return patiently(ask, PATIENCE_S)

    def group_client(self, group: str) -> Consumer:
        """A consumer that can read and set the group's offsets, and does not join it."""
        config: dict[str, Any] = {"group.id": group, "enable.auto.commit": False}
        return Consumer(client_config(self.settings) | config)

    def trim(self, partition: Partition, offset: int) -> None:
        """Delete all before `offset`, in the background. A failure only costs disk."""

        def report(answer: Future[Any]) -> None:
            if error := answer.exception():
                log.warning("Cannot trim %s partition %d: %s", *partition, error)

        for answer in self.admin.delete_records([TopicPartition(*partition, offset)]).values():
            answer.add_done_callback(report)

    def _connect(self) -> AdminClient:
        reporting: dict[str, Any] = {"error_cb": self._errors.append, "log_level": 0}
        return AdminClient(client_config(self.settings) | reporting)

    def _offsets(self, partitions: Iterable[Partition]) -> list[TopicPartition]:
        """Through a consumer that joins nothing. The admin client's way crashes the process if
        the group's coordinator is moving or loading (librdkafka issue 5040)."""
        wanted = [TopicPartition(*partition) for partition in partitions]
        with closing(self.group_client(self.topics.group)) as consumer:
            return patiently(partial(consumer.committed, wanted), PATIENCE_S)

    def _describe(self, topics: tuple[str, ...]) -> list[Any]:
        if not topics:
            return []
        asked = TopicCollection(list(topics))
        answers = self.admin.describe_topics(asked, request_timeout=REQUEST_TIMEOUT_S)
        for topic, answer in answers.items():
            if error := answer.exception():
                self.reconnect()
                raise RetriableError(f"cannot read {topic}: {error.args[0].str()}")
        return [answer.result() for answer in answers.values()]

    def _list(self, partitions: Iterable[Partition], spec: Any) -> list[tuple[Partition, Any]]:
        if not (wanted := {TopicPartition(*partition): spec for partition in partitions}):
            return []

        def ask() -> list[tuple[Partition, Any]]:
            answers = self.admin.list_offsets(
                wanted,
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=REQUEST_TIMEOUT_S,
            )
            return [((at.topic, at.partition), found.result()) for at, found in answers.items()]

        try:
            return ask()
        except KafkaException:
            self.reconnect()
            return ask()
