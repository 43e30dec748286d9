"""A worker's Prometheus metrics: counters of its work, and gauges for a bounded set of streams."""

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
LOOP_NAMES = ("learning", "router")  # the consumer loops, as values of the label `duty`


def _counter(name: str, text: str, **labels: tuple[str, ...]) -> Counter:
    """A counter whose series all start at 0, or Prometheus's `increase` misses the first step."""
    counter = Counter(f"icsl_{name}", text, labels, registry=REGISTRY)
    for values in filter(None, product(*labels.values())):
        counter.labels(*values)
    return counter


PREDICTIONS = _counter("predictions", "Predictions made", status=get_args(Status))
LABELS = _counter("labels_learned", "Labels learned")
ALERTS = _counter("alerts", "Alerts", kind=get_args(AlertKind), state=get_args(AlertState))
DEAD_LETTERS = _counter("dead_letters", "Records refused")
RESTARTS = _counter("setbacks", "Times that a duty had to start over", duty=LOOP_NAMES)
ASSIGNMENTS = _counter("assignments", "Times that the group gave this worker its partitions")
ROUND_SECONDS = Histogram(
    "icsl_round_seconds",
    "From the start of a round of batches until the broker has their outputs",
    buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60),
    registry=REGISTRY,
)


def output_counters(topics: Topics) -> dict[str, SendHook]:
    """The `Publisher` hooks that count alerts and dead letters, which come from many places."""

    def count_alert(message: Message) -> None:
        alert = orjson.loads(message.value or b"")
        ALERTS.labels(alert["kind"], alert["state"]).inc()

    return {topics.alerts: count_alert, topics.dead_letters: lambda _: DEAD_LETTERS.inc()}


MAX_CLASSES = 10  # classes of one stream that get gauges, to bound the number of series

# The help text of each gauge, by the field of a score that it shows.
STREAM_GAUGES = {
    "events": "Distinct events so far",
    "labels_seen": "Labels learned so far",
    "pending": "Events that wait for a label",
}
ROLLING_GAUGES = {
    "accuracy": "Over the latest 1,000 labels",
    "baseline_accuracy": "Of repeating the last label, over the same labels",
    "balanced_accuracy": "The mean of the classes' recalls",
    "estimated_accuracy": "From the probabilities of the latest 1,000 predictions",
}
CLASS_GAUGES = {
    "recall": "Over the class's latest labels",
    "precision": "Over its latest predictions that have a label",
    "label_share": "Its share of the latest 10,000 labels",
    "predicted_share": "Its share of the latest 10,000 predictions",
}


class StreamMetrics(Collector):
    """The gauges of streams and their classes, taken from each stream's latest score.

    Streams that the settings name always get gauges, and so do the `metrics_streams` largest of the
    others. A stream keeps its series until the next assignment, so that they do not come and go.

    The processing loop's thread writes, and the event loop reads copies.
    """

    def __init__(self, settings: Settings) -> None:
        self._named = settings.streams
        self._max_chosen = settings.metrics_streams
        self.reset({})

    def reset(self, counts: Mapping[str, Counts]) -> None:
        """Choose the streams anew, from the counts of all that the worker now has."""
        others = (stream for stream in counts if stream not in self._named)
        self._chosen = set(
            nlargest(self._max_chosen, others, key=lambda stream: counts[stream].events)
        )
        self._labels = {stream: own.labels_seen for stream, own in counts.items()}
        self._pending = {stream: own.pending for stream, own in counts.items()}
        self._scores: dict[str, dict[str, Any]] = {}

    def add_score(self, score: dict[str, Any]) -> None:
        stream = score["stream"]
        labels = score["labels_seen"]
        LABELS.inc(max(0, labels - self._labels.get(stream, 0)))  # a reset takes it back to 0
        self._labels[stream] = labels
        self._pending[stream] = score["pending"]
        if len(self._chosen) < self._max_chosen and stream not in self._named:
            self._chosen.add(stream)
        if stream in self._chosen or stream in self._named:
            self._scores[stream] = score

    def remove(self, stream: str) -> None:
        """Drop a stream's series, so that another stream can have their place."""
        self._chosen.discard(stream)
        for by_stream in self._labels, self._pending, self._scores:
            by_stream.pop(stream, None)

    def collect(self) -> Iterator[Metric]:
        pending = self._pending.copy()
        scores = self._scores.copy()
        yield GaugeMetricFamily("icsl_streams", "Streams on this worker", len(pending))
        yield GaugeMetricFamily("icsl_pending", "Their events that wait", sum(pending.values()))
        whole = {(stream,): score for stream, score in scores.items()}
        rolling = {(stream,): score["rolling"] for stream, score in scores.items()}
        classes = {
            (stream, name): figures
            for stream, score in scores.items()
            for name, figures in list(score["rolling"]["classes"].items())[:MAX_CLASSES]
        }
        yield from _gauges("stream", STREAM_GAUGES, ["stream"], whole)
        yield from _gauges("stream", ROLLING_GAUGES, ["stream"], rolling)
        yield from _gauges("class", CLASS_GAUGES, ["stream", "class"], classes)


def _gauges(
    scope: str, texts: dict[str, str], labels: list[str], rows: Mapping[Any, dict[str, Any]]
) -> Iterator[Metric]:
    for name, text in texts.items():
        family = GaugeMetricFamily(f"icsl_{scope}_{name}", text, labels=labels)
        for values, figures in rows.items():
            if figures[name] is not None:
                family.add_metric(values, figures[name])
        yield family
