"""What this process has done, for Prometheus. Every label has a fixed set of values."""

from itertools import product
from typing import get_args

import orjson
from prometheus_client import CollectorRegistry, Counter, Histogram

from icsl_stream.messages.alerts import AlertKind, AlertState
from icsl_stream.messages.outputs import Status
from icsl_stream.service.publisher import Message, Tap
from icsl_stream.service.topics import Topics

REGISTRY = CollectorRegistry()
DUTIES = ("learning", "router")


def _counter(name: str, text: str, **labels: tuple[str, ...]) -> Counter:
    """Each series starts at 0, or `increase` would miss its first step."""
    counter = Counter(f"icsl_{name}", text, labels, registry=REGISTRY)
    for values in filter(None, product(*labels.values())):
        counter.labels(*values)
    return counter


PREDICTIONS = _counter("predictions", "Predictions made", status=get_args(Status))
LABELS = _counter("labels_learned", "Labels learned")
ALERTS = _counter("alerts", "Alerts", kind=get_args(AlertKind), state=get_args(AlertState))
DEAD_LETTERS = _counter("dead_letters", "Records refused")
SETBACKS = _counter("setbacks", "Times that a duty had to start over", duty=DUTIES)
ASSIGNMENTS = _counter("assignments", "Times that the group gave this worker its partitions")
ROUND_SECONDS = Histogram(
    "icsl_round_seconds",
    "From the start of a round of batches until the broker has their outputs",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    registry=REGISTRY,
)


def output_taps(topics: Topics) -> dict[str, Tap]:
    """Alerts and dead letters have several origins, so they are counted on their way out."""

    def count_alert(message: Message) -> None:
        alert = orjson.loads(message.value or b"")
        ALERTS.labels(alert["kind"], alert.get("state", "firing")).inc()  # older ones have none

    return {topics.alerts: count_alert, topics.dead_letters: lambda _: DEAD_LETTERS.inc()}
