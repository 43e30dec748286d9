"""Feeds a stream's events and labels to its drift monitors in blocks, and stores the monitors."""

from functools import cached_property
from math import inf

from icsl_stream.drift.block import BinLayout, FeatureBlock
from icsl_stream.drift.episode import Episode
from icsl_stream.drift.features import FeatureMonitor
from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.labels import LabelMonitor
from icsl_stream.drift.notice import EventMark
from icsl_stream.drift.version_1 import StoredMonitor, upgraded_features, upgraded_labels
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.state.event_state import EventState, Seen
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.columns import Columns
from icsl_stream.memory.rows import as_matrix, widened
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.settings import StreamSettings

# The names end in their format's version.
FEATURES = "features.2"
OLD_FEATURES = "features.1"
BLOCK = "block.1"
LABELS = "labels.2"
OLD_LABELS = "labels.1"


def mark_of(event_id: str | int | None, event_state: EventState) -> EventMark:
    """An event is dated by its own time, never by its label's."""
    return EventMark(event_id, event_state.time_ms, event_state.position)


class FeatureObserver:
    """Gathers a stream's events into blocks for the monitor of feature drift.

    Vectors wait in RAM until the block is full or must be stored: counting is cheaper in bulk.
    Columns count from the first vector that has them, since `columns` may be ahead.
    """

    def __init__(self, namespace: StateNamespace, columns: Columns, alerts: AlertCollector) -> None:
        self._namespace = namespace
        self._columns = columns
        self._alerts = alerts
        if old := namespace.get(StoredMonitor, OLD_FEATURES):
            namespace.update({FEATURES: upgraded_features(old, columns.known), OLD_FEATURES: None})
        self.monitor = namespace.get(FeatureMonitor, FEATURES) or FeatureMonitor()
        self._block = namespace.get(FeatureBlock, BLOCK) or FeatureBlock()
        self._vectors: list[bytes] = []
        self._unsaved: dict[str, object] = {}
        self._layout: BinLayout | None = None
        self._grow(len(self._block.last))  # the block is stored more often than the bins

    def add(self, events: list[Seen]) -> None:
        block = self._block
        self._unsaved[BLOCK] = block
        while events:
            room = FeatureMonitor.BLOCK - block.events
            taken = events[:room]
            events = events[room:]
            if not block.events:
                block.first = mark_of(*taken[0][:2])
            block.events += len(taken)
            self._vectors += [event_state.vector for _, event_state, _ in taken]
            if len(taken) == room:
                self._close(*taken[-1])

    def forget(self, event_id: str) -> None:
        self._count()
        self.monitor.forget(event_id)
        self._block.forget(event_id)
        self._unsaved = {FEATURES: self.monitor, BLOCK: self._block}

    def keep(self, kept: list[int]) -> None:
        self._count()
        block = self._block
        monitor = self.monitor
        block.keep([column for column in kept if column < len(block.last)], monitor.bins.texts)
        for notice in monitor.keep(kept, self._columns.known):
            self._alerts.drift(None, notice)
        self._unsaved = {FEATURES: monitor, BLOCK: block}

    def save(self) -> None:
        self._count()
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def _count(self) -> None:
        if not self._vectors:
            return
        x = widened(as_matrix(self._vectors), len(self._block.last))
        self._vectors = []
        self._grow(x.shape[1])
        self._block.add(x, self._current_layout())

    def _grow(self, width: int) -> None:
        if width > len((bins := self.monitor.bins).round):
            self._block.grow(width)
            bins.grow([is_text for _, is_text in self._columns.known[:width]])

    def _current_layout(self) -> BinLayout:
        if not self._layout or self._layout.revision != self.monitor.bins.revision:
            self._layout = BinLayout(self.monitor.bins)
        return self._layout

    def _close(self, event_id: str | int, event_state: EventState, now_ms: int) -> None:
        self._count()
        block = self._block
        monitor = self.monitor
        time_ms = event_state.time_ms or now_ms  # a backlog has its nights too
        for notice in monitor.read(block, self._current_layout(), self._columns.known, time_ms):
            self._alerts.drift(event_id, notice, (event_state.labels_before, event_state.position))
        self._unsaved[FEATURES] = monitor


NO_PREDICTION = -1  # other negative numbers stand for a class that has gone, which was wrong


class LabelObserver:
    """Gathers a stream's labels into blocks for the monitor of errors and class shares.

    A class is new if the model's context lacks it: each one brings a refresh straight after.
    """

    def __init__(
        self,
        namespace: StateNamespace,
        state: StreamState,
        learner: Learner,
        alerts: AlertCollector,
    ) -> None:
        self._namespace = namespace
        self._state = state
        self._learner = learner
        self._alerts = alerts
        self._is_saved = True

    def add(self, labels: list[Seen]) -> None:
        state = self._state
        names = self._learner.classes.names
        known = self._learner.context_classes
        block = state.label_block
        new_classes = state.new_classes
        for event_id, event_state, now_ms in labels:
            label = event_state.label
            event = mark_of(event_id, event_state)
            if label >= known:
                new_classes.add_class(label, event_state.row, event)
            if new_classes.waiting or new_classes.alerted:
                for notice in new_classes.count(label, event_state.row, names):
                    self._alerts.drift(event_id, notice, (event_state.row, inf))
            is_scored = (
                event_state.labels_before >= WARM_UP and event_state.predicted != NO_PREDICTION
            )
            block.add(event, label, event_state if is_scored else None)
            if len(block.codes) == LabelMonitor.BLOCK:
                for notice in self.monitor.read(block, names, now_ms):
                    self._alerts.drift(event_id, notice, (event_state.row, inf))
                block = state.label_block = LabelBlock()
                self._is_saved = False

    def correct(self, event_state: EventState) -> None:
        """What the monitor has read stays. A class that is new is told with the next label."""
        state = self._state
        if event_state.label >= self._learner.context_classes and (came := state.label_flow.last):
            state.new_classes.add_class(
                event_state.label, state.counts.labels_seen, mark_of(came.id, event_state)
            )

    def forget(self, event_id: str) -> None:
        self.monitor.forget(event_id)
        self._state.label_block.forget(event_id)
        for arrival in self._state.new_classes.arrivals:
            arrival.since.forget(event_id)
        self._is_saved = False

    def keep(self, kept: list[int]) -> None:
        self._state.label_block.keep(kept)
        for notice in self.monitor.keep(kept) + self._state.new_classes.keep(kept):
            self._alerts.drift(None, notice)
        self._is_saved = False

    def save(self) -> None:
        if not self._is_saved:
            self._namespace.put(self.monitor, LABELS)
            self._is_saved = True

    @cached_property
    def monitor(self) -> LabelMonitor:
        if old := self._namespace.get(StoredMonitor, OLD_LABELS):
            self._namespace.update({LABELS: upgraded_labels(old), OLD_LABELS: None})
        return self._namespace.get(LabelMonitor, LABELS) or LabelMonitor()


class DriftObserver:
    """Shows a stream's events and labels to all of its drift monitors, and raises their alerts."""

    def __init__(
        self,
        transaction: StateTransaction,
        state: StreamState,
        learner: Learner,
        settings: StreamSettings,
        alerts: AlertCollector,
    ) -> None:
        namespace = StateNamespace(transaction, Section.DRIFT, state.stream)
        self._features = FeatureObserver(namespace, learner.columns, alerts)
        self._labels = LabelObserver(namespace, state, learner, alerts)
        self._flow = state.label_flow
        self._new_classes = state.new_classes
        self._learner = learner
        self._alerts = alerts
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

    def corrected(self, event_state: EventState, old_label: int) -> None:
        self._labels.correct(event_state)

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
        firing += [arrival.episode for arrival in self._new_classes.alerted]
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
