"""Questions to the Kafka cluster, and the settings that all clients share."""

import logging
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Any, NamedTuple

from confluent_kafka import (
    ConsumerGroupTopicPartitions,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ClusterMetadata, OffsetSpec

from icsl_stream.errors import IcslError
from icsl_stream.service.diagnosis import explain_failure
from icsl_stream.service.security import check_security, librdkafka_security
from icsl_stream.service.topics import Topics
from icsl_stream.settings import Settings

CONNECT_TIMEOUT_S = 5
REQUEST_TIMEOUT_S = 30

Partition = tuple[str, int]


class Commit(NamedTuple):
    offset: int
    note: str


log = logging.getLogger("icsl")
# Its complaints reach the user as our errors, so they show only where logging is set up.
CLIENT_LOG = logging.getLogger("librdkafka")
CLIENT_LOG.addHandler(logging.NullHandler())


def client_config(settings: Settings) -> dict[str, Any]:
    return {
        "bootstrap.servers": settings.brokers,
        "client.id": "icsl",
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
        reporting: dict[str, Any] = {"error_cb": self._errors.append, "log_level": 0}
        self.admin = self._first_admin = AdminClient(client_config(settings) | reporting)
        self._retired: deque[AdminClient] = deque(maxlen=8)
        self.metadata = self.fetch_metadata()

    def reconnect(self) -> None:
        """After a broker's restart or a change of leader, librdkafka's admin client can go on
        failing for ever."""
        # A client that is collected never gives its outstanding answers. The first, which has a
        # callback, is kept for good, and the others until long after their last use.
        self._retired.append(self.admin)
        self.admin = AdminClient(client_config(self.settings))

    def fetch_metadata(self) -> ClusterMetadata:
        try:
            return self.admin.list_topics(timeout=CONNECT_TIMEOUT_S)
        except KafkaException:
            self.admin.poll(0)  # delivers the errors
            raise IcslError(explain_failure(self.settings, self._errors)) from None

    def partitions(self, *topics: str) -> list[Partition]:
        if missing := [topic for topic in topics if topic not in self.metadata.topics]:
            raise IcslError(f"there is no topic {missing[0]}: run `icsl topics create`")
        return [
            (t, number) for t in topics for number in sorted(self.metadata.topics[t].partitions)
        ]

    def topic_ids(self) -> dict[str, str]:
        """An id tells a topic from an earlier one of the same name."""
        answers = self.admin.describe_topics(
            TopicCollection(list(self.topics.declared)), request_timeout=REQUEST_TIMEOUT_S
        )
        ids = {topic: answer.result().topic_id for topic, answer in answers.items()}
        return {
            topic: f"{uuid.get_most_significant_bits() % 2**64:016x}" for topic, uuid in ids.items()
        }

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: found.offset for p, found in self._list(partitions, OffsetSpec.earliest())}

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: found.offset for p, found in self._list(partitions, OffsetSpec.latest())}

    def latest_timestamps(self, partitions: Iterable[Partition]) -> list[int]:
        return [found.timestamp for _, found in self._list(partitions, OffsetSpec.max_timestamp())]

    def commits(self, partitions: list[Partition]) -> dict[Partition, Commit]:
        """The workers' group's. Offset 0 stands for none."""
        if not partitions:
            return {}
        group = ConsumerGroupTopicPartitions(
            self.topics.group, [TopicPartition(*partition) for partition in partitions]
        )
        answers = self.admin.list_consumer_group_offsets([group], request_timeout=REQUEST_TIMEOUT_S)
        commits = {}
        for found in answers[self.topics.group].result().topic_partitions:
            if found.error:
                raise KafkaException(found.error)
            commits[found.topic, found.partition] = Commit(
                max(0, found.offset), found.metadata or ""
            )
        return commits

    def trim(self, partition: Partition, offset: int) -> None:
        """Delete all before `offset`, in the background. A failure only costs disk."""

        def report(answer: Future[Any]) -> None:
            if error := answer.exception():
                log.warning("Cannot trim %s partition %d: %s", *partition, error)

        for answer in self.admin.delete_records([TopicPartition(*partition, offset)]).values():
            answer.add_done_callback(report)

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
