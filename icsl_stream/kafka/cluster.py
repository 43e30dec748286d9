"""The connection to a Kafka cluster, which answers questions about topics, offsets and groups."""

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

RETRY_PAUSE_S = 0.2
FIRST_TIMEOUT_S = 2.0  # short, so that a request which got lost is soon sent again
_COORDINATOR_BUSY = (
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._WAIT_COORD,
)
_UNANSWERED = (KafkaError._TIMED_OUT, KafkaError._TIMED_OUT_QUEUE)
CONNECT_TIMEOUT_S = 5  # short, so that a wrong address is soon reported
REQUEST_TIMEOUT_S = 30
GROUP_TIMEOUT_S = 30  # for all tries of one request to a group's coordinator

Partition = tuple[str, int]  # a topic's name and a partition's number


class Commit(NamedTuple):
    """A consumer group's committed offset for one partition, with Kafka's metadata string."""

    offset: int
    # Workers always write some. So it is empty if a tool has set the offset, and None if there is
    # no commit.
    metadata: str | None


NO_COMMIT = Commit(0, None)

log = logging.getLogger("icsl")
# What librdkafka logs reaches the user as our own errors, so it shows only where logging is set up.
CLIENT_LOG = logging.getLogger("librdkafka")
CLIENT_LOG.addHandler(logging.NullHandler())


def retry_group_request(ask: Callable[[float], T], total_timeout_s: float) -> T:
    """Send a request about a consumer group, again and again while its coordinator moves or loads.

    A coordinator refuses requests at such times, as after a broker's start, and librdkafka then
    sometimes loses them. So `ask` is given a timeout, which doubles whenever it runs out.
    """
    deadline = monotonic() + total_timeout_s
    timeout_s = FIRST_TIMEOUT_S
    while True:
        try:
            return ask(timeout_s)
        except KafkaException as error:
            code = error.args[0].code()
            if code not in (*_COORDINATOR_BUSY, *_UNANSWERED) or monotonic() > deadline:
                raise
            if code in _UNANSWERED:
                timeout_s *= 2
        sleep(RETRY_PAUSE_S)


def client_config(settings: Settings) -> dict[str, Any]:
    """The librdkafka settings that all of our clients start from."""
    return {
        "bootstrap.servers": settings.brokers,
        "client.id": "icsl",
        "allow.auto.create.topics": False,
        "logger": CLIENT_LOG,
        **librdkafka_security(settings),
    }


class Cluster:
    """An admin client for the brokers that the settings name, with the deployment's topic names.

    Making one checks that a broker answers. `metadata` is what the brokers said at that time, until
    a caller replaces it.
    """

    def __init__(self, settings: Settings) -> None:
        check_security(settings)
        self.settings = settings
        self.topics = Topics(settings)
        self._errors: deque[KafkaError] = deque(maxlen=100)
        self.admin = self._connect()
        self._retired: deque[AdminClient] = deque(maxlen=8)
        self.metadata = self.fetch_metadata()

    def reconnect(self) -> None:
        """Replace the admin client.

        After a broker's restart or a change of leader, librdkafka's admin client can go on failing
        for ever.
        """
        self._retired.append(self.admin)  # once collected, it would not give the answers it owes
        self.admin = self._connect()

    def fetch_metadata(self) -> ClusterMetadata:
        try:
            return self.admin.list_topics(timeout=CONNECT_TIMEOUT_S)
        except KafkaException:
            self.admin.poll(0)  # delivers the errors
            raise IcslError(explain_failure(self.settings, self._errors)) from None

    def partitions(self, *topics: str) -> list[Partition]:
        """The topics' partitions, according to `metadata`. A missing topic is an error."""
        if missing := [topic for topic in topics if topic not in self.metadata.topics]:
            raise IcslError(self.topics.missing(missing[:1]))
        return [
            (t, number) for t in topics for number in sorted(self.metadata.topics[t].partitions)
        ]

    def topic_ids(self, *topics: str) -> dict[str, str]:
        """The brokers' id of each topic. `TopicIds` also covers old brokers, which give none."""
        found = self._describe(topics)
        return {
            each.name: f"{each.topic_id.get_most_significant_bits() % 2**64:016x}" for each in found
        }

    def present_partitions(self, *topics: str) -> list[Partition]:
        """The topics' partitions as the brokers have them now. A missing topic is retriable."""
        found = self._describe(topics)
        return sorted((each.name, partition.id) for each in found for partition in each.partitions)

    def topics_no_longer_read(self) -> list[str]:
        """The topics for which the workers' group has an offset, but which the settings lack."""
        others = self.metadata.topics.keys() - {*self.topics.inputs, *self.topics.declared}
        commits = self.commits([(topic, 0) for topic in others])
        return sorted(topic for (topic, _), commit in commits.items() if commit != NO_COMMIT)

    def first_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: each.offset for p, each in self._ask_offsets(partitions, OffsetSpec.earliest())}

    def end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return {p: each.offset for p, each in self._ask_offsets(partitions, OffsetSpec.latest())}

    def latest_timestamps(self, partitions: Iterable[Partition]) -> list[int]:
        found = self._ask_offsets(partitions, OffsetSpec.max_timestamp())
        return [each.timestamp for _, each in found]

    def commits(self, partitions: list[Partition]) -> dict[Partition, Commit]:
        """The committed offsets of the workers' group."""
        if not partitions:
            return {}
        commits = {}
        for found in self._committed(partitions):
            if found.error:
                raise KafkaException(found.error)
            commit = Commit(found.offset, found.metadata or "") if found.offset >= 0 else NO_COMMIT
            commits[found.topic, found.partition] = commit
        return commits

    def members(self) -> list[Any]:
        """The members of the workers' group, as confluent-kafka describes them."""

        def ask(timeout_s: float) -> list[Any]:
            group = self.topics.group
            found = self.admin.describe_consumer_groups([group], request_timeout=timeout_s)
            return found[group].result().members

        # A consumer waits for the coordinator first. The admin client loses a question that finds
        # none, and can then hang when it is destroyed, as at a command's exit.
        self._committed([(self.topics.ordered, 0)])
        return retry_group_request(ask, GROUP_TIMEOUT_S)

    def group_client(self, group: str) -> Consumer:
        """A consumer that can read and set the group's offsets, and does not join it."""
        config: dict[str, Any] = {"group.id": group, "enable.auto.commit": False}
        return Consumer(client_config(self.settings) | config)

    def trim(self, partition: Partition, offset: int) -> None:
        """Delete the records before `offset`, in the background. A failure only costs disk."""

        def report(answer: Future[Any]) -> None:
            if error := answer.exception():
                log.warning("Cannot trim %s partition %d: %s", *partition, error)

        for answer in self.admin.delete_records([TopicPartition(*partition, offset)]).values():
            answer.add_done_callback(report)

    def _connect(self) -> AdminClient:
        reporting: dict[str, Any] = {"error_cb": self._errors.append, "log_level": 0}
        return AdminClient(client_config(self.settings) | reporting)

    def _committed(self, partitions: Iterable[Partition]) -> list[TopicPartition]:
        """Read the group's offsets through a consumer that does not join it.

        The admin client's own call crashes the process if the group's coordinator is moving or
        loading (librdkafka issue 5040).
        """
        wanted = [TopicPartition(*partition) for partition in partitions]
        with closing(self.group_client(self.topics.group)) as consumer:
            return retry_group_request(partial(consumer.committed, wanted), GROUP_TIMEOUT_S)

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

    def _ask_offsets(
        self, partitions: Iterable[Partition], spec: Any
    ) -> list[tuple[Partition, Any]]:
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
