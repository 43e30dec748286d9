"""The latest alerts, and which of them are firing."""

from collections.abc import Mapping
from contextlib import suppress
from time import time
from typing import Any

from msgspec import DecodeError, Struct, field
from msgspec.json import Decoder

from icsl_stream.service.feeds import TopicFeed
from icsl_stream.service.record_checks import Score, TimeMs, time_of

FIRING_MS = 30 * 60_000  # for those without a follow-up, which repeat while their cause lasts


class Figures(Struct, frozen=True):
    episode: str | int | None = None
    since_ms: TimeMs | None = None


class PublishedAlert(Struct, gc=False):
    """What people are shown of an alert."""

    stream: str | None
    kind: str
    message: str
    figures: Figures = field(default_factory=Figures)
    state: str = "firing"
    time_ms: int = 0  # when it was published


class AlertFeed(TopicFeed):
    LATEST = 20_000

    def __init__(self, topic: str) -> None:
        super().__init__(topic)
        self._decode = Decoder(PublishedAlert).decode
        self._alerts: dict[tuple[Any, ...], PublishedAlert] = {}  # the oldest first

    def latest(self) -> list[PublishedAlert]:
        """The newest first."""
        return list(reversed(self._alerts.values()))

    def firing(self, scores: Mapping[str, Score]) -> list[PublishedAlert]:
        """The newest first, and of each episode or lasting cause only that."""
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

    def _add(self, message: Any) -> None:
        with suppress(DecodeError, UnicodeDecodeError, RecursionError):
            alert = self._decode(message.value() or b"")
            alert.time_ms = time_of(message)
            identity = alert.stream, alert.kind, alert.state, alert.figures, alert.message
            self._alerts.pop(identity, None)  # said again, or repeated after a fault
            self._alerts[identity] = alert
            if len(self._alerts) > self.LATEST:
                del self._alerts[next(iter(self._alerts))]


def predates(alert: PublishedAlert, score: Score) -> bool:
    """Whether it is of an episode that a reset has cut short, or of a stream that is gone."""
    is_before = not score.get("events") or alert.time_ms < (score.get("first_event_ms") or 0)
    return is_before and alert.figures.episode is not None
