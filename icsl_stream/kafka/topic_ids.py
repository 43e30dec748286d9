"""Ids that tell a topic from an earlier one of the same name, on any broker.

Brokers before Kafka 2.8 give every topic an id of zeros. For those, the workers issue ids of their
own and keep them as offsets of the group `PREFIX.topic-ids`: when a topic is deleted, so are all
groups' offsets for it.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from time import monotonic, time_ns
from typing import Any

from confluent_kafka import Consumer, KafkaException, TopicPartition

from icsl_stream.errors import RetriableError
from icsl_stream.kafka.cluster import GROUP_TIMEOUT_S, Cluster, retry_group_request

NO_ID = "0" * 16  # what a broker before Kafka 2.8 gives
RENEWAL_S = 20  # how often our own ids are committed again: offsets can expire within a minute
_SEPARATOR = "@"  # between the topic's name and the number, in an id that we have issued


def is_same_topic(earlier_id: str, present_id: str) -> bool:
    """Whether two ids can belong to the same topic, so that it was not recreated in between.

    A broker's id and one of our own cannot be compared, as after an upgrade of the brokers. They
    count as the same.

    >>> [is_same_topic(known, "t@2") for known in ("t@2", "t@1", NO_ID, "4f" * 8)]
    [True, False, True, True]
    """
    is_comparable = (_SEPARATOR in earlier_id) == (_SEPARATOR in present_id)
    return earlier_id == present_id or not is_comparable or NO_ID in (earlier_id, present_id)


class TopicIds:
    """Gives each topic's id: the broker's, or one of our own where the broker has none."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._client: Consumer | None = None  # kept, since the router asks twice a second
        self._renew_at = 0.0

    def known(self, *topics: str) -> dict[str, str]:
        """The ids that the topics have now. This writes nothing, so one can be `NO_ID`."""
        ids = self._cluster.topic_ids(*topics)
        if lacking := [TopicPartition(topic, 0) for topic, own in ids.items() if own == NO_ID]:
            for found in self._ask(lambda client, timeout_s: client.committed(lacking, timeout_s)):
                if found.offset >= 0:
                    ids[found.topic] = f"{found.topic}{_SEPARATOR}{found.offset}"
        return ids

    def of(self, *topics: str) -> dict[str, str]:
        """The topics' ids. This issues those that are lacking, and keeps our own from expiring."""
        ids = self.known(*topics)
        new = {t: f"{t}{_SEPARATOR}{time_ns() // 1000}" for t, own in ids.items() if own == NO_ID}
        if monotonic() > self._renew_at:
            self._store(ids.values())
            self._renew_at = monotonic() + RENEWAL_S
        self._store(new.values())
        return ids | new

    def require_unchanged(self, ids: Mapping[str, str]) -> None:
        """Raise a `RetriableError` if a topic no longer has the id that `ids` gives for it."""
        for topic, present_id in self.of(*ids).items():
            if present_id != ids[topic]:
                raise RetriableError(f"{topic} has been recreated")

    def restore(self, stored_ids: Iterable[str]) -> None:
        """Issue again the ids that the state names, if a long stop has let all of them expire.

        The changelog cannot have been deleted, since it has that state.
        """
        changelog = self._cluster.topics.changelog
        if self.known(changelog)[changelog] == NO_ID:
            latest = {each.partition(_SEPARATOR)[0]: each for each in sorted(stored_ids)}
            existing = self._cluster.metadata.topics
            self._store(each for topic, each in latest.items() if topic in existing)

    def _store(self, ids: Iterable[str]) -> None:
        """Commit those of the ids that we have issued. The brokers' own need no storing."""
        parts = [each.partition(_SEPARATOR) for each in ids if _SEPARATOR in each]
        if offsets := [TopicPartition(topic, 0, int(number)) for topic, _, number in parts]:
            self._ask(lambda client, _: client.commit(offsets=offsets, asynchronous=False))

    def _ask(self, request: Callable[[Consumer, float], Any]) -> list[TopicPartition]:
        """Send a request to the group that holds the ids. A client that fails is not used again."""
        group = self._cluster.settings.own_topic("topic-ids")
        client = self._client or self._cluster.group_client(group)
        self._client = None
        client.poll(0)  # or its log messages would pile up
        answers = retry_group_request(partial(request, client), GROUP_TIMEOUT_S)
        for answer in answers:
            if answer.error:
                raise KafkaException(answer.error)
        self._client = client
        return answers
