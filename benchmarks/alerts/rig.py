"""The engine's watch without a model: it is given the vectors, the predictions and the labels."""

from types import SimpleNamespace

import numpy as np

from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.head import Head
from icsl_stream.engine.ledger import Entry, Stage
from icsl_stream.engine.store import Draft, MemoryStore
from icsl_stream.engine.watch import Watch
from icsl_stream.messages.columns import Columns
from icsl_stream.settings import StreamSettings


class Rig:
    """Ids are row numbers. A column whose name starts with "text" holds hashes of categories."""

    def __init__(self, names=(), classes=("a", "b")):
        columns = Columns([(name, name.startswith("text")) for name in names], limit=10_000)
        self.learner = SimpleNamespace(
            columns=columns, classes=SimpleNamespace(names=classes), context_classes=0
        )
        head = Head("s")
        self._alerts, self._events, self._labels = Alerts(head), 0, 0
        self.watch = Watch(Draft(MemoryStore()), head, self.learner, StreamSettings(), self._alerts)
        self.alerts = []

    def events(self, x, every_ms=0):
        """`x` is [rows, columns], with NaN for gaps."""
        self.watch.answered(
            [
                (
                    at,
                    Entry(Stage.WAITING, position=at, born=at, vector=row.tobytes()),
                    at * every_ms,
                )
                for at, row in enumerate(np.asarray(x, float), self._events)
            ]
        )
        self._events += len(x)
        return self._collect()

    def labels(self, labels, wrong):
        """Classes must be numbered in the order in which they first come, as the engine does."""
        seen = []
        for at, (label, is_wrong) in enumerate(zip(labels, wrong, strict=True), self._labels):
            label = int(label)
            predicted = label + bool(is_wrong)
            entry = Entry(Stage.LEARNED, born=at, row=at, label=label, predicted=predicted)
            seen.append((at, entry, 0))
            if label >= self.learner.context_classes:
                self.watch.labelled(seen)
                seen, self.learner.context_classes = [], label + 1
        self.watch.labelled(seen)
        self._labels += len(labels)
        return self._collect()

    def _collect(self):
        self.alerts = sorted(self.alerts + self._alerts.take(), key=lambda alert: alert.id)
        return self.alerts
