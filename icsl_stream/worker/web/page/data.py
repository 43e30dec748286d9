"""Reads from Kafka all that the page shows, so that any worker can show the whole deployment."""

from dataclasses import dataclass
from time import time

from confluent_kafka import KafkaException

from icsl_stream.errors import IcslError
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.dead_letters import DeadLetterSummary
from icsl_stream.kafka.status.deployment import WorkerStatus, read_members
from icsl_stream.kafka.status.feeds import (
    AlertFeed,
    DeadLetterFeed,
    PublishedAlert,
    ScoreFeed,
)
from icsl_stream.kafka.status.lag import Lag, read_lag
from icsl_stream.kafka.status.records import Score
from icsl_stream.kafka.topic_ids import TopicIds

LAG_BYTES = 8 << 20  # of the ordered topic are read to count the lag; the rest is estimated


@dataclass(frozen=True)
class PageData:
    """One reading of the whole deployment."""

    time_ms: float
    members: list[WorkerStatus]
    lag: Lag
    scores: dict[str, Score]
    histories: dict[str, bytes]
    alerts: list[PublishedAlert]  # the newest first, like the next two
    firing: list[PublishedAlert]
    letters: list[DeadLetterSummary]
    letters_kept: int  # how many the dead-letter topic holds


class PageDataReader:
    """Reads `PageData`, each time fetching only the records that are new.

    Between two readings it holds no connection of its own, and no thread.
    """

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._new_feeds({})

    def read(self) -> PageData:
        try:
            return self._read()
        except (IcslError, KafkaException):
            self._cluster.reconnect()
            raise

    def _new_feeds(self, topic_ids: dict[str, str]) -> None:
        topics = self._cluster.topics
        self._topic_ids = topic_ids
        self._scores = ScoreFeed(topics.scores)
        self._alerts = AlertFeed(topics.alerts)
        self._letters = DeadLetterFeed(topics.dead_letters)

    def _read(self) -> PageData:
        cluster = self._cluster
        cluster.metadata = cluster.fetch_metadata()  # the input topics can gain partitions
        lag = read_lag(cluster, LAG_BYTES)
        names = self._scores.topic, self._alerts.topic, self._letters.topic
        if (ids := TopicIds(cluster).known(*names)) != self._topic_ids:  # one has been recreated
            self._new_feeds(ids)
        for feed in self._scores, self._alerts, self._letters:
            feed.catch_up(cluster)
        scores = self._scores.by_stream()
        return PageData(
            1000 * time(),
            read_members(cluster, lag),
            lag,
            scores,
            dict(self._scores.histories),
            self._alerts.latest(),
            self._alerts.firing(scores),
            list(reversed(self._letters.latest)),
            self._letters.kept,
        )
