"""A worker's Prometheus metrics: counters of its work, and gauges of a bounded few streams."""

from collections.abc import Iterator, Mapping
from heapq import nlargest
from itertools import product
from typing import Any, get_args

import orjson
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from icsl_stream.kafka.publisher import Message, SendHook
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.outputs import AlertKind, AlertState, Status
from icsl_stream.scores.counts import Counts
from icsl_stream.settings import Settings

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


def output_counters(topics: Topics) -> dict[str, SendHook]:
    """Alerts and dead letters have several origins, so they are counted on their way out."""

    def count_alert(message: Message) -> None:
        alert = orjson.loads(message.value or b"")
        ALERTS.labels(alert["kind"], alert["state"]).inc()

    return {topics.alerts: count_alert, topics.dead_letters: lambda _: DEAD_LETTERS.inc()}


MAX_CLASSES = 10

# By field of a score.
OF_STREAM = {
    "events": "Distinct events so far",
    "labels_seen": "Labels learned so far",
    "pending": "Events that wait for a label",
}
OF_ROLLING = {
    "accuracy": "Over the latest 1,000 labels",
    "baseline_accuracy": "Of repeating the last label, over the same labels",
    "balanced_accuracy": "The mean of the classes' recalls",
    "estimated_accuracy": "From the probabilities of the latest 1,000 predictions",
}
OF_CLASS = {
    "recall": "Over the class's latest labels",
    "precision": "Over its latest predictions that have a label",
    "label_share": "Its share of the latest 10,000 labels",
    "predicted_share": "Its share of the latest 10,000 predictions",
}


class StreamMetrics(Collector):
    """A stream keeps its series until the next assignment, so that they do not come and go.

    The learning thread writes, and the event loop reads copies.
    """

    def __init__(self, settings: Settings) -> None:
        self._named, self._room = settings.streams, settings.metrics_streams
        self.start_over({})

    def start_over(self, counts: Mapping[str, Counts]) -> None:
        others = (stream for stream in counts if stream not in self._named)
        self._chosen = set(nlargest(self._room, others, key=lambda stream: counts[stream].events))
        self._labels = {stream: own.labels_seen for stream, own in counts.items()}
        self._pending = {stream: own.pending for stream, own in counts.items()}
        self._scores: dict[str, dict[str, Any]] = {}

    def note(self, score: dict[str, Any]) -> None:
        stream, labels = score["stream"], score["labels_seen"]
        LABELS.inc(max(0, labels - self._labels.get(stream, 0)))  # a reset takes it back to 0
        self._labels[stream], self._pending[stream] = labels, score["pending"]
        if len(self._chosen) < self._room and stream not in self._named:
            self._chosen.add(stream)
        if stream in self._chosen or stream in self._named:
            self._scores[stream] = score

    def remove(self, stream: str) -> None:
        """Its series go, and another stream can have their place."""
        self._chosen.discard(stream)
        for by_stream in self._labels, self._pending, self._scores:
            by_stream.pop(stream, None)

    def collect(self) -> Iterator[Metric]:
        pending, scores = self._pending.copy(), self._scores.copy()
        yield GaugeMetricFamily("icsl_streams", "Streams on this worker", len(pending))
        yield GaugeMetricFamily("icsl_pending", "Their events that wait", sum(pending.values()))
        whole = {(stream,): score for stream, score in scores.items()}
        rolling = {(stream,): score["rolling"] for stream, score in scores.items()}
        classes = {
            (stream, name): figures
            for stream, score in scores.items()
            for name, figures in list(score["rolling"]["classes"].items())[:MAX_CLASSES]
        }
        yield from _gauges("stream", OF_STREAM, ["stream"], whole)
        yield from _gauges("stream", OF_ROLLING, ["stream"], rolling)
        yield from _gauges("class", OF_CLASS, ["stream", "class"], classes)


def _gauges(
    scope: str, texts: dict[str, str], labels: list[str], rows: Mapping[Any, dict[str, Any]]
) -> Iterator[Metric]:
    for name, text in texts.items():
        family = GaugeMetricFamily(f"icsl_{scope}_{name}", text, labels=labels)
        for values, figures in rows.items():
            if figures[name] is not None:
                family.add_metric(values, figures[name])
        yield family
