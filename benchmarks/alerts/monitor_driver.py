"""Runs the drift monitors without a model, for benchmarks and tests."""

from types import SimpleNamespace

import numpy as np

from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.settings import StreamSettings


class MonitorDriver:
    """Feeds given vectors, predictions and labels to a stream's monitors, and keeps the alerts.

    Ids are row numbers. A column whose name starts with "text" holds hashes of categories.
    """

    def __init__(self, names=(), classes=("a", "b")):
        self.learner = SimpleNamespace(
            columns=SimpleNamespace(known=[]),
            classes=SimpleNamespace(names=list(classes)),
            context_classes=0,
        )
        self.add_columns(names)
        self.alerts = []
        self._events = 0
        self._labels = 0
        self._last_label = -1
        self._store = MemoryStore()
        self._start(StreamState("s"))

    def add_columns(self, names):
        self.learner.columns.known += [(name, name.startswith("text")) for name in names]

    def events(self, x, every_ms=0):
        """Feed the events `x` [rows, columns], and return all alerts so far."""
        seen = []
        for at, row in enumerate(np.asarray(x, float), self._events):
            now_ms = at * every_ms
            event_state = EventState(
                position=at, labels_before=at, vector=row.tobytes(), time_ms=now_ms
            )
            seen.append((at, event_state, now_ms))
        self.observer.answered(seen)
        self._events += len(x)
        return self._collect()

    def labels(self, labels, wrong):
        """Feed labels. Where `wrong` is set, the prediction was the next class."""
        labels = np.asarray(labels, int)
        return self.predictions(labels, (labels + wrong) % len(self.learner.classes.names))

    def predictions(self, labels, predicted, confidences=1.0, delay=0):
        """Classes must be numbered in the order in which they first come, as the engine does.

        Each label is taken to come `delay` events after its own.
        """
        labels = np.asarray(labels, int).tolist()
        history = [self._last_label] * (delay + 1) + labels
        confidences = np.broadcast_to(confidences, len(labels)).tolist()
        rows = zip(labels, np.asarray(predicted, int).tolist(), confidences, history, strict=False)
        seen = []
        for at, (label, guess, confidence, last_label) in enumerate(rows, self._labels):
            event_state = EventState(
                position=at,
                labels_before=max(0, at - delay),
                row=at,
                label=label,
                predicted=guess,
                confidence=confidence,
                last_label=last_label,
            )
            seen.append((at, event_state, 0))
            if label >= self.learner.context_classes:
                self.observer.labelled(seen)
                seen = []
                self.learner.context_classes = label + 1
        self.observer.labelled(seen)
        self._labels += len(labels)
        self._last_label = history[-1]
        return self._collect()

    def keep_columns(self, kept):
        self.observer.keep_columns(kept)
        known = self.learner.columns.known
        known[:] = [known[column] for column in kept]
        return self._collect()

    def keep_classes(self, kept):
        self.observer.keep_classes(kept)
        learner = self.learner
        learner.classes = SimpleNamespace(names=[learner.classes.names[label] for label in kept])
        learner.context_classes = sum(label < learner.context_classes for label in kept)
        return self._collect()

    def restart(self):
        """Store the state and go on from that. Returns all that is stored."""
        self.observer.save()
        self._store.apply(self._transaction.take_changes())
        state = pack(self._state)
        self._start(unpack(state, StreamState))
        return state + b"".join(self._store.entries.values())

    def resume(self, entries, state, records):
        """Go on from a stored state that has seen so many events, and as many labels."""
        self._store = MemoryStore(entries)
        self._events = self._labels = records
        self.learner.context_classes = len(self.learner.classes.names)
        self._start(state)

    def _start(self, state):
        self._state = state
        self._transaction = StateTransaction(self._store)
        self._alerts = AlertCollector(state)
        self.observer = DriftObserver(
            self._transaction, state, self.learner, StreamSettings(), self._alerts
        )

    def _collect(self):
        self.alerts = self.alerts + self._alerts.take()
        return self.alerts
