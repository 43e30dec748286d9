"""Reads a deployment's workers, lag, scores and alerts from Kafka, without asking any worker."""

from dataclasses import asdict, dataclass
from typing import Any

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.status.feeds import AlertFeed, ScoreFeed
from icsl_stream.kafka.status.lag import Lag, read_lag


@dataclass(frozen=True)
class WorkerStatus:
    """One member of the workers' consumer group."""

    name: str
    host: str
    partitions: list[int]  # none while the group rebalances
    routes: bool  # whether it runs the router
    lag: int  # records that wait in its partitions and, if it routes, in the input topics


def read_status(cluster: Cluster) -> dict[str, Any]:
    """What `icsl status --json` prints.

    The lag is read first, so the scores cover at least the records that it counts as done.
    """
    lag = read_lag(cluster)  # before the group is asked, so that a missing topic is named
    members = read_members(cluster, lag)
    scores = ScoreFeed(cluster.topics.scores)
    alerts = AlertFeed(cluster.topics.alerts)
    scores.catch_up(cluster)
    alerts.catch_up(cluster)
    streams = dict(sorted(scores.by_stream().items()))
    return {
        "workers": len(members),
        "lag": lag.total,
        "streams": streams,
        "members": list(map(asdict, members)),
        "alerts": [
            {"stream": a.stream, "kind": a.kind, "time_ms": a.time_ms, "message": a.message}
            for a in alerts.firing(streams)
        ],
    }


def read_members(cluster: Cluster, lag: Lag) -> list[WorkerStatus]:
    topics = cluster.topics
    members = []
    for member in cluster.members():
        own = member.assignment.topic_partitions
        numbers = sorted(at.partition for at in own if at.topic == topics.ordered)
        routes = any(at.topic in topics.inputs for at in own)
        behind = routes * lag.unrouted + sum(lag.by_partition.get(n, 0) for n in numbers)
        members.append(
            WorkerStatus(member.client_id, member.host.lstrip("/"), numbers, routes, behind)
        )
    return sorted(members, key=lambda member: member.name)
