"""The latest of the output topics. Each feed goes on from where it stopped, and is bounded."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from math import inf
from typing import Any

from icsl_stream.messages.headers import headers_of, last_header
from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.reader import TopicReader
from icsl_stream.service.record_checks import Score, read_score, time_of
from icsl_stream.service.reporter import HISTORY_HEADER


class TopicFeed(ABC):
    """Any program can write to these topics, so a record that is not ours is passed over."""

    LATEST: float = inf  # how many records of a partition it reads at most

    def __init__(self, topic: str) -> None:
        self.topic, self.kept = topic, 0
        self._next: dict[Partition, int] = {}

    def catch_up(self, cluster: Cluster) -> None:
        partitions = cluster.partitions(self.topic)
        firsts, ends = cluster.first_offsets(partitions), cluster.end_offsets(partitions)
        self.kept = sum(ends[at] - firsts[at] for at in partitions)
        starts = {}
        for at, end in ends.items():
            known = self._next.get(at, 0)  # past the end if the topic has been made anew
            start = int(max(firsts[at], end - self.LATEST, known if known <= end else 0))
            if start < end:
                starts[at] = start
        if starts:
            with closing(TopicReader(cluster.settings, starts)) as reader:
                message: Any
                for message in reader.until_end():
                    self._next[self.topic, message.partition()] = message.offset() + 1
                    self._add(message)

    @abstractmethod
    def _add(self, message: Any) -> None: ...


class ScoreFeed(TopicFeed):
    """Most messages are soon replaced, so none is opened before `by_stream`."""

    KEPT_OF_A_KEY = 8  # so that a few stray records do not hide the score before them

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._unopened: dict[bytes, deque[Any]] = defaultdict(
            partial(deque, maxlen=self.KEPT_OF_A_KEY)
        )
        self._scores: dict[str, Score] = {}
        self.histories: dict[str, bytes] = {}

    def by_stream(self) -> dict[str, Score]:
        for key, messages in self._unopened.items():
            stream = key.decode(errors="replace")
            for message in reversed(messages):
                if message.value() is None:  # the stream has given up its place
                    self._scores.pop(stream, None)
                    self.histories.pop(stream, None)
                    break
                if score := read_score(stream, message.value()):
                    self._scores[stream] = score
                    self.histories[stream] = last_header(headers_of(message), HISTORY_HEADER) or b""
                    break
        self._unopened.clear()
        return dict(self._scores)

    def _add(self, message: Any) -> None:
        self._unopened[message.key() or b""].append(message)


@dataclass(frozen=True, slots=True)
class DeadLetterSummary:
    """A dead letter without its key and value."""

    time_ms: int
    source: str
    reason: str


class DeadLetterFeed(TopicFeed):
    LATEST = 50  # each can have megabytes

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self.latest: deque[DeadLetterSummary] = deque(maxlen=int(self.LATEST))

    def _add(self, message: Any) -> None:
        headers = dict(headers_of(message) or ())
        topic, partition, offset, reason = (
            (headers.get(name) or b"?").decode(errors="replace")[:300]
            for name in ("source_topic", "source_partition", "source_offset", "reason")
        )
        source = f"{topic}, partition {partition}, offset {offset}"
        self.latest.append(DeadLetterSummary(time_of(message), source, reason))
