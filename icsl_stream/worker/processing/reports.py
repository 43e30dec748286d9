"""Collects the scores, counts and lag of a worker's partitions, for Kafka and Prometheus."""

from collections.abc import Iterator, Mapping
from time import time

from msgspec.json import encode

from icsl_stream.kafka.cluster import Cluster
from icsl_stream.kafka.publisher import Message
from icsl_stream.kafka.status.records import HISTORY_HEADER
from icsl_stream.scores.counts import Counts
from icsl_stream.worker.metrics import StreamMetrics
from icsl_stream.worker.processing.processor import Processor

SCORES_PER_SECOND = 1000


class Reports:
    """Any thread may read `lag_s` and collect `streams`. All else is the learning thread's."""

    def __init__(self, cluster: Cluster, processors: Mapping[int, Processor]) -> None:
        self.streams = StreamMetrics(cluster.settings)
        self._topic, self._processors = cluster.topics.scores, processors.values()
        self._oldest_ms: int | None = None

    @property
    def lag_s(self) -> float:
        return 0 if (since_ms := self._oldest_ms) is None else max(0, time() - since_ms / 1000)

    @property
    def pause_s(self) -> float:
        """How long after the last scores those that wait are due."""
        return sum(len(p.reporter.unpublished) for p in self._processors) / SCORES_PER_SECOND

    def note_lag(self) -> None:
        times = (processor.oldest_undone_ms for processor in self._processors)
        self._oldest_ms = min(filter(None, times), default=None)

    def start_over(self) -> None:
        """All scores are due, since a crash may have lost some, or a woken worker have published
        older ones."""
        counts: dict[str, Counts] = {}
        for processor in self._processors:
            processor.reporter.unpublished = processor.engine.counts()
            counts |= processor.reporter.unpublished
        self.streams.start_over(counts)

    def take_scores(self) -> Iterator[Message]:
        for processor in self._processors:
            while processor.reporter.removed:
                self.streams.remove(processor.reporter.removed.pop())
            for score, history in processor.reporter.take_scores(processor.journal.table):
                self.streams.note(score)
                headers = {HISTORY_HEADER: history} if history else None
                yield Message(self._topic, score["stream"].encode(), encode(score), headers)
