"""Cuts a stream's labels into blocks for its label monitor, and looks out for new classes."""

from functools import cached_property
from math import inf

from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.labels import LabelMonitor
from icsl_stream.drift.version_1 import StoredMonitor, upgraded_labels
from icsl_stream.engine.alerts import AlertCollector
from icsl_stream.engine.event_state import EventState, Seen
from icsl_stream.engine.feature_watch import mark_of
from icsl_stream.engine.head import StreamState
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.store import StateNamespace
from icsl_stream.scores.counts import WARM_UP

MONITOR, OLD_MONITOR = "labels.2", "labels.1"  # the names end in their format's version
NO_PREDICTION = -1  # other negative numbers stand for a class that has gone, which was wrong


class LabelObserver:
    """A class is new if the model's context lacks it: each one brings a refresh straight after."""

    def __init__(self, shelf: StateNamespace, head: StreamState, learner: Learner, alerts: AlertCollector) -> None:
        self._shelf, self._head, self._learner, self._alerts = shelf, head, learner, alerts
        self._is_saved = True

    def add(self, labels: list[Seen]) -> None:
        head, names, known = self._head, self._learner.classes.names, self._learner.context_classes
        block, new_classes = head.label_block, head.new_classes
        for event_id, entry, now_ms in labels:
            label, event = entry.label, mark_of(event_id, entry)
            if label >= known:
                new_classes.meet(label, entry.row, event)
            if new_classes.waiting or new_classes.told:
                for notice in new_classes.count(label, entry.row, names):
                    self._alerts.drift(event_id, notice, (entry.row, inf))
            is_scored = entry.born >= WARM_UP and entry.predicted != NO_PREDICTION
            block.add(event, label, entry if is_scored else None)
            if len(block.codes) == LabelMonitor.BLOCK:
                for notice in self.monitor.read(block, names, now_ms):
                    self._alerts.drift(event_id, notice, (entry.row, inf))
                block = head.label_block = LabelBlock()
                self._is_saved = False

    def correct(self, entry: EventState) -> None:
        """What the monitor has read stays. A class that is new is told with the next label."""
        head = self._head
        if entry.label >= self._learner.context_classes and (came := head.label_flow.last):
            head.new_classes.meet(entry.label, head.counts.labels_seen, mark_of(came.id, entry))

    def forget(self, event_id: str) -> None:
        self.monitor.forget(event_id)
        self._head.label_block.forget(event_id)
        for arrival in self._head.new_classes.arrivals:
            arrival.since.forget(event_id)
        self._is_saved = False

    def keep(self, kept: list[int]) -> None:
        self._head.label_block.keep(kept)
        for notice in self.monitor.keep(kept) + self._head.new_classes.keep(kept):
            self._alerts.drift(None, notice)
        self._is_saved = False

    def save(self) -> None:
        if not self._is_saved:
            self._shelf.put(self.monitor, MONITOR)
            self._is_saved = True

    @cached_property
    def monitor(self) -> LabelMonitor:
        if old := self._shelf.get(StoredMonitor, OLD_MONITOR):
            self._shelf.update({MONITOR: upgraded_labels(old), OLD_MONITOR: None})
        return self._shelf.get(LabelMonitor, MONITOR) or LabelMonitor()
