"""Watches a stream for drift."""

from icsl_stream.drift.episode import Episode
from icsl_stream.engine.alerts import AlertCollector
from icsl_stream.engine.event_state import EventState, Seen
from icsl_stream.engine.feature_watch import FeatureObserver
from icsl_stream.engine.head import StreamState
from icsl_stream.engine.label_watch import LabelObserver
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.store import StateTransaction, Section, StateNamespace
from icsl_stream.settings import StreamSettings


class DriftObserver:
    def __init__(
        self, draft: StateTransaction, head: StreamState, learner: Learner, settings: StreamSettings, alerts: AlertCollector
    ) -> None:
        shelf = StateNamespace(draft, Section.WATCH, head.stream)
        self._features = FeatureObserver(shelf, learner.columns, alerts)
        self._labels = LabelObserver(shelf, head, learner, alerts)
        self._flow, self._new_classes = head.label_flow, head.new_classes
        self._learner, self._alerts = learner, alerts
        # With a default label, no real one need ever come.
        self._wait_ms = None if settings.default_after else settings.label_wait_ms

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

    def corrected(self, entry: EventState, old_label: int) -> None:
        self._labels.correct(entry)

    def forget(self, event_id: str) -> None:
        """Drop every mention of the id. Open events and labels must have been flushed."""
        self._features.forget(event_id)
        self._labels.forget(event_id)
        if self._flow.last:
            self._flow.last.forget(event_id)

    def keep_columns(self, kept: list[int]) -> None:
        """All other columns are about to go, and these to be numbered from 0 in their order.

        Open events must have been flushed, and the learner must still have the old columns.
        """
        self._features.keep(kept)

    def keep_classes(self, kept: list[int]) -> None:
        """As `keep_columns`, for classes."""
        self._labels.keep(kept)

    def close(self) -> None:
        """The stream is being reset, so its open alerts get their follow-ups now."""
        firing: list[Episode] = [*self._features.monitor.episodes, *self._labels.monitor.episodes]
        firing += [arrival.episode for arrival in self._new_classes.told]
        if self._flow.is_stalled:
            firing.append(self._flow.episode)
        for episode in firing:
            self._alerts.drift(None, episode.follow_up("reset", "The stream was reset."))

    def size_bytes(self) -> int:
        learner = self._learner
        return 10_000 + 1300 * len(learner.columns.known) + 2000 * len(learner.classes.names)

    def save(self) -> None:
        self._features.save()
        self._labels.save()
