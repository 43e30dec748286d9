"""Watches a stream for drift."""

from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.feature_watch import FeatureWatch
from icsl_stream.engine.head import Head
from icsl_stream.engine.label_watch import LabelWatch
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.observer import Seen
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.settings import StreamSettings


class Watch:
    def __init__(
        self, draft: Draft, head: Head, learner: Learner, settings: StreamSettings, alerts: Alerts
    ) -> None:
        shelf = Shelf(draft, Section.WATCH, head.stream)
        self._features = FeatureWatch(shelf, learner.columns, alerts)
        self._labels = LabelWatch(shelf, head, learner, alerts)
        self._flow, self._alerts = head.label_flow, alerts
        # With a default label, no real one need ever come.
        self._wait_ms = None if settings.default_after else settings.label_wait_ms
        head.errors = b""

    def event_came(self, event_id: str | int, now_ms: int) -> None:
        """A new event has reached the worker."""
        if notice := self._flow.event_came(event_id, now_ms, self._wait_ms):
            self._alerts.drift(event_id, notice)

    def label_came(self, event_id: str | int, now_ms: int) -> None:
        """A producer's label has reached the worker, whether or not it is learned now."""
        if notice := self._flow.label_came(event_id, now_ms):
            self._alerts.drift(event_id, notice)

    def answered(self, events: list[Seen]) -> None:
        self._features.add(events)

    def labelled(self, labels: list[Seen]) -> None:
        self._labels.add(labels)

    def corrected(self, entry: Entry, old_label: int) -> None:
        self._labels.correct(entry)

    def forget(self, event_id: str) -> None:
        """Drop every mention of the id. Open events and labels must have been flushed."""
        self._features.forget(event_id)
        self._labels.forget(event_id)
        if self._flow.last:
            self._flow.last.forget(event_id)

    def save(self) -> None:
        self._features.save()
        self._labels.save()
