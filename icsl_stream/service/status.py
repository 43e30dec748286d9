"""A deployment's lag and scores, read from Kafka alone."""

from contextlib import closing
from typing import Any

import orjson

from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.envelope import read_envelope
from icsl_stream.service.reader import Reader


def read_status(cluster: Cluster) -> dict[str, Any]:
    """The lag is read first, so the scores cover at least what it counts as done."""
    lag = _lag(cluster)  # before the group is asked, so that a missing topic is named
    return {"workers": _workers(cluster), "lag": lag, "streams": _scores(cluster)}


def _workers(cluster: Cluster) -> int:
    group = cluster.topics.group
    return len(cluster.admin.describe_consumer_groups([group])[group].result().members)


def _lag(cluster: Cluster) -> int:
    """Events and labels that no engine has read: not yet routed, or in the internal topic."""
    inputs = cluster.partitions(*cluster.topics.inputs)
    unread = _unread_offsets(cluster, inputs)
    unrouted = sum(max(0, end - unread[p]) for p, end in cluster.end_offsets(inputs).items())
    starts = _unread_offsets(cluster, cluster.partitions(cluster.topics.ordered))
    with closing(Reader(cluster.settings, starts)) as reader:
        envelopes = (read_envelope(message.value()) for message in reader.until_end())
        return unrouted + sum(run.count for envelope in envelopes for run in envelope.runs)


def _unread_offsets(cluster: Cluster, partitions: list[Partition]) -> dict[Partition, int]:
    firsts = cluster.first_offsets(partitions)
    return {at: max(c.offset, firsts[at]) for at, c in cluster.commits(partitions).items()}


def _scores(cluster: Cluster) -> dict[str, dict[str, Any]]:
    starts = cluster.first_offsets(cluster.partitions(cluster.topics.scores))
    with closing(Reader(cluster.settings, starts)) as reader:
        newest = {message.key(): message.value() for message in reader.until_end()}
    scores = sorted((orjson.loads(v) for v in newest.values() if v), key=lambda s: s["stream"])
    return {score.pop("stream"): score for score in scores}
