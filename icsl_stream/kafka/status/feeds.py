"""Follows the topics of scores, alerts and dead letters, and keeps the latest of each."""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Mapping
from contextlib import closing, suppress
from functools import partial
from math import inf
from time import time
from typing import Any

from msgspec import DecodeError, Struct
from msgspec.json import Decoder

from icsl_stream.kafka.cluster import Cluster, Partition
from icsl_stream.kafka.dead_letters import DeadLetterSummary
from icsl_stream.kafka.reader import TopicReader, time_of
from icsl_stream.kafka.status.records import HISTORY_HEADER, Score, TimeMs, read_score
from icsl_stream.messages.headers import headers_of, last_header

# An alert that is never resolved counts as firing for this long. Such alerts are repeated twice as
# often while their cause lasts.
FIRING_MS = 30 * 60_000


class TopicFeed(ABC):
    """A view of one output topic, which each call of `catch_up` brings up to date.

    Any program can write to these topics, so a record that is not ours is passed over.
    """

    MAX_RECORDS: float = inf  # it reads no more than the latest so many of a partition

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.kept = 0  # how many records the topic holds
        self._next_offsets: dict[Partition, int] = {}

    def catch_up(self, cluster: Cluster) -> None:
        partitions = cluster.partitions(self.topic)
        firsts = cluster.first_offsets(partitions)
        ends = cluster.end_offsets(partitions)
        self.kept = sum(ends[at] - firsts[at] for at in partitions)
        starts = {}
        for at, end in ends.items():
            known = self._next_offsets.get(at, 0)  # past the end if the topic has been made anew
            start = int(max(firsts[at], end - self.MAX_RECORDS, known if known <= end else 0))
            if start < end:
                starts[at] = start
        if starts:
            with closing(TopicReader(cluster.settings, starts)) as reader:
                message: Any
                for message in reader.until_end():
                    self._next_offsets[self.topic, message.partition()] = message.offset() + 1
                    self.add(message)

    @abstractmethod
    def add(self, message: Any) -> None:
        """Take in the topic's next message."""


class ScoreFeed(TopicFeed):
    """The latest score of each stream, with the history in its header.

    Most messages are soon replaced by a newer one, so none is parsed before `by_stream` is called.
    """

    KEPT_PER_KEY = 8  # so that a few stray records do not hide the score before them

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._unparsed: dict[bytes, deque[Any]] = defaultdict(
            partial(deque, maxlen=self.KEPT_PER_KEY)
        )
        self._scores: dict[str, Score] = {}
        self.histories: dict[str, bytes] = {}

    def by_stream(self) -> dict[str, Score]:
        for key, messages in self._unparsed.items():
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
        self._unparsed.clear()
        return dict(self._scores)

    def add(self, message: Any) -> None:
        self._unparsed[message.key() or b""].append(message)


class DeadLetterFeed(TopicFeed):
    """The latest dead letters."""

    MAX_RECORDS = 50  # few, since each can have megabytes

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self.latest: deque[DeadLetterSummary] = deque(maxlen=int(self.MAX_RECORDS))

    def add(self, message: Any) -> None:
        self.latest.append(DeadLetterSummary.of(message))


class Figures(Struct, frozen=True):
    """The figures of an alert that tell which drift episode it belongs to, and since when."""

    episode: str | int | None = None
    since_ms: TimeMs | None = None


class PublishedAlert(Struct, gc=False):
    """The fields of an alert that people are shown."""

    stream: str | None
    kind: str
    message: str
    figures: Figures
    state: str
    time_ms: int = 0  # when it was published


class AlertFeed(TopicFeed):
    """The latest alerts, from which it tells those that are still firing."""

    MAX_RECORDS = 20_000

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._decode = Decoder(PublishedAlert).decode
        self._alerts: dict[tuple[Any, ...], PublishedAlert] = {}  # the oldest first

    def latest(self) -> list[PublishedAlert]:
        """All alerts, the newest first."""
        return list(reversed(self._alerts.values()))

    def firing(self, scores: Mapping[str, Score]) -> list[PublishedAlert]:
        """The alerts that still fire, the newest first, with one for each episode or cause."""
        newest: dict[tuple[Any, ...], PublishedAlert] = {}
        for alert in self.latest():
            newest.setdefault((alert.stream, alert.kind, alert.figures.episode), alert)
        oldest_ms = 1000 * time() - FIRING_MS
        return [
            alert
            for alert in newest.values()
            if alert.state == "firing"
            and (alert.figures.episode is not None or alert.time_ms > oldest_ms)
            and not predates(alert, scores.get(alert.stream or "", {}))
        ]

    def add(self, message: Any) -> None:
        with suppress(DecodeError, UnicodeDecodeError, RecursionError):
            alert = self._decode(message.value() or b"")
            alert.time_ms = time_of(message)
            identity = alert.stream, alert.kind, alert.state, alert.figures, alert.message
            self._alerts.pop(identity, None)  # said again, or repeated after a fault
            self._alerts[identity] = alert
            if len(self._alerts) > self.MAX_RECORDS:
                del self._alerts[next(iter(self._alerts))]


def predates(alert: PublishedAlert, score: Score) -> bool:
    """Whether the alert's episode is from before its stream was reset or removed."""
    is_before = not score.get("events") or alert.time_ms < (score.get("first_event_ms") or 0)
    return is_before and alert.figures.episode is not None
