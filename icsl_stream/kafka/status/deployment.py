"""A deployment's workers, lag, scores and alerts, read from Kafka alone and put into words."""

from dataclasses import asdict, dataclass
from time import time
from typing import Any

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.status.feeds import AlertFeed, ScoreFeed
from icsl_stream.kafka.status.lag import Lag, read_lag


@dataclass(frozen=True)
class WorkerStatus:
    name: str
    host: str
    partitions: list[int]  # none while the group rebalances
    routes: bool
    lag: int  # of its partitions, and for the one that routes, what is unrouted


def read_status(cluster: Cluster) -> dict[str, Any]:
    """The lag is read first, so the scores cover at least what it counts as done."""
    lag = read_lag(cluster)  # before the group is asked, so that a missing topic is named
    members = read_members(cluster, lag)
    scores, alerts = ScoreFeed(cluster.topics.scores), AlertFeed(cluster.topics.alerts)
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
    topics, members = cluster.topics, []
    for member in cluster.members():
        own = member.assignment.topic_partitions
        numbers = sorted(at.partition for at in own if at.topic == topics.ordered)
        routes = any(at.topic in topics.inputs for at in own)
        behind = routes * lag.unrouted + sum(lag.by_partition.get(n, 0) for n in numbers)
        members.append(
            WorkerStatus(member.client_id, member.host.lstrip("/"), numbers, routes, behind)
        )
    return sorted(members, key=lambda member: member.name)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.2%}"


def ago(time_ms: float | None) -> str:
    """
    >>> [ago(1000 * (time() - seconds)) for seconds in (-3, 100, 7300, 1e6)]
    ['0 s ago', '100 s ago', '2 h ago', '11 d ago']
    """
    if time_ms is None:
        return "never"
    seconds = max(0, time() - time_ms / 1000)
    for unit, length in ("d", 86_400), ("h", 3600), ("min", 60):
        if seconds >= 2 * length:
            return f"{seconds // length:,.0f} {unit} ago"
    return f"{seconds // 1:.0f} s ago"


def spans(numbers: list[int]) -> str:
    """
    >>> spans([0, 1, 2, 5, 7, 8]), spans([])
    ('0-2, 5, 7-8', 'none')
    """
    firsts = (number for number in numbers if number - 1 not in numbers)
    lasts = (number for number in numbers if number + 1 not in numbers)
    pairs = zip(firsts, lasts, strict=True)
    return ", ".join(f"{a}" if a == b else f"{a}-{b}" for a, b in pairs) or "none"
