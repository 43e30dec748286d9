"""Watches a stream for drift."""

from icsl_stream.drift.error_rise import ErrorRiseDetector
from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.observer import Seen
from icsl_stream.engine.store import Draft
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.settings import StreamSettings


class Watch:
    def __init__(
        self, draft: Draft, head: Head, learner: Learner, settings: StreamSettings, alerts: Alerts
    ) -> None:
        self._head, self._alerts = head, alerts
        self._detector = ErrorRiseDetector(head.errors)

    def event_came(self, event_id: str | int, now_ms: int) -> None:
        """A new event has reached the worker."""

    def label_came(self, event_id: str | int, now_ms: int) -> None:
        """A producer's label has reached the worker, whether or not it is learned now."""

    def answered(self, events: list[Seen]) -> None:
        """Errors need labels."""

    def labelled(self, labels: list[Seen]) -> None:
        for event_id, entry, _ in labels:
            if entry.born >= WARM_UP and (
                rise := self._detector.add(entry.predicted != entry.label)
            ):
                self._alerts.error_rise(event_id, rise)

    def corrected(self, entry: Entry, old_label: int) -> None:
        """What the detector has read stays."""

    def forget(self, event_id: str) -> None:
        """Drop every mention of the id."""

    def save(self) -> None:
        self._head.errors = self._detector.state()
