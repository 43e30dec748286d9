"""The engine's watch without a model: it is given the vectors, the predictions and the labels."""

from types import SimpleNamespace

import numpy as np

from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.settings import StreamSettings


class Rig:
    """Ids are row numbers. A column whose name starts with "text" holds hashes of categories."""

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
        """`x` is [rows, columns], with NaN for gaps."""
        seen = []
        for at, row in enumerate(np.asarray(x, float), self._events):
            now_ms = at * every_ms
            entry = EventState(position=at, labels_before=at, vector=row.tobytes(), time_ms=now_ms)
            seen.append((at, entry, now_ms))
        self.watch.answered(seen)
        self._events += len(x)
        return self._collect()

    def labels(self, labels, wrong):
        """A wrong prediction is of the next class."""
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
            entry = EventState(
                position=at,
                labels_before=max(0, at - delay),
                row=at,
                label=label,
                predicted=guess,
                confidence=confidence,
                last_label=last_label,
            )
            seen.append((at, entry, 0))
            if label >= self.learner.context_classes:
                self.watch.labelled(seen)
                seen = []
                self.learner.context_classes = label + 1
        self.watch.labelled(seen)
        self._labels += len(labels)
        self._last_label = history[-1]
        return self._collect()

    def keep_columns(self, kept):
        self.watch.keep_columns(kept)
        known = self.learner.columns.known
        known[:] = [known[column] for column in kept]
        return self._collect()

    def keep_classes(self, kept):
        self.watch.keep_classes(kept)
        learner = self.learner
        learner.classes = SimpleNamespace(names=[learner.classes.names[label] for label in kept])
        learner.context_classes = sum(label < learner.context_classes for label in kept)
        return self._collect()

    def restart(self):
        """Store the state and go on from that. Returns all that is stored."""
        self.watch.save()
        self._store.apply(self._draft.take_changes())
        head = pack(self._head)
        self._start(unpack(head, StreamState))
        return head + b"".join(self._store.entries.values())

    def resume(self, entries, head, records):
        """Go on from a stored state that has seen so many events, and as many labels."""
        self._store = MemoryStore(entries)
        self._events = self._labels = records
        self.learner.context_classes = len(self.learner.classes.names)
        self._start(head)

    def _start(self, head):
        self._head = head
        self._draft = StateTransaction(self._store)
        self._alerts = AlertCollector(head)
        self.watch = DriftObserver(self._draft, head, self.learner, StreamSettings(), self._alerts)

    def _collect(self):
        self.alerts = self.alerts + self._alerts.take()
        return self.alerts
