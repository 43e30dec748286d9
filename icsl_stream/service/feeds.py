"""The latest of the output topics. Each feed goes on from where it stopped, and is bounded."""

from abc import ABC, abstractmethod
from collections import deque
from contextlib import closing, suppress
from dataclasses import dataclass
from math import inf
from typing import Any

import orjson

from icsl_stream.service.cluster import Cluster, Partition
from icsl_stream.service.reader import Reader
from icsl_stream.service.reporter import HISTORY_HEADER

Score = dict[str, Any]


class Feed(ABC):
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
            with closing(Reader(cluster.settings, starts)) as reader:
                message: Any
                for message in reader.until_end():
                    self._next[self.topic, message.partition()] = message.offset() + 1
                    self._add(message)

    @abstractmethod
    def _add(self, message: Any) -> None: ...


class Scores(Feed):
    """Most messages are soon replaced, so none is opened before `by_stream`."""

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._unopened: dict[bytes, Any] = {}
        self._scores: dict[str, Score] = {}
        self.histories: dict[str, bytes] = {}

    def by_stream(self) -> dict[str, Score]:
        for message in self._unopened.values():
            with suppress(ValueError, LookupError, TypeError):  # not ours, or a tombstone
                score = orjson.loads(message.value())
                self._scores[stream := score.pop("stream")] = score
                self.histories[stream] = dict(message.headers() or ()).get(HISTORY_HEADER, b"")
        self._unopened.clear()
        return dict(self._scores)

    def _add(self, message: Any) -> None:
        self._unopened[message.key()] = message


@dataclass(frozen=True, slots=True)
class Letter:
    """A dead letter without its key and value."""

    time_ms: int
    source: str
    reason: str


class DeadLetters(Feed):
    LATEST = 50  # each can have megabytes

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self.latest: deque[Letter] = deque(maxlen=int(self.LATEST))

    def _add(self, message: Any) -> None:
        headers = dict(message.headers() or ())
        topic, partition, offset, reason = (
            (headers.get(name) or b"?").decode(errors="replace")[:300]
            for name in ("source_topic", "source_partition", "source_offset", "reason")
        )
        source = f"{topic}, partition {partition}, offset {offset}"
        self.latest.append(Letter(message.timestamp()[1], source, reason))
