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

# With many busy streams, scores are published less often to stay below this.
SCORES_PER_SECOND = 1000


class WorkerStats:
    """The scores and the lag of all of a worker's partitions.

    Any thread may read `lag_s` and collect `streams`. All else is for the processing loop's thread.
    """

    def __init__(self, cluster: Cluster, processors: Mapping[int, Processor]) -> None:
        self.streams = StreamMetrics(cluster.settings)
        self._topic = cluster.topics.scores
        self._processors = processors.values()
        self._oldest_ms: int | None = None

    @property
    def lag_s(self) -> float:
        """How long ago the oldest record that still waits was routed."""
        return 0 if (since_ms := self._oldest_ms) is None else max(0, time() - since_ms / 1000)

    @property
    def pause_s(self) -> float:
        """How long to wait between two rounds of scores, given how many are due."""
        return sum(len(p.stats.unpublished) for p in self._processors) / SCORES_PER_SECOND

    def update_lag(self) -> None:
        times = (processor.oldest_undone_ms for processor in self._processors)
        self._oldest_ms = min(filter(None, times), default=None)

    def reset(self) -> None:
        """Make every stream's score due.

        A crash may have lost some, or a worker that was frozen may have published older ones.
        """
        counts: dict[str, Counts] = {}
        for processor in self._processors:
            processor.stats.unpublished = processor.engine.counts()
            counts |= processor.stats.unpublished
        self.streams.reset(counts)

    def take_scores(self) -> Iterator[Message]:
        """Yield the messages of the scores that are due, and update the gauges from them."""
        for processor in self._processors:
            while processor.stats.removed:
                self.streams.remove(processor.stats.removed.pop())
            for score, history in processor.stats.take_scores(processor.journal.table):
                self.streams.add_score(score)
                headers = {HISTORY_HEADER: history} if history else None
                yield Message(self._topic, score["stream"].encode(), encode(score), headers)
