"""One stream, once its events are joined with their labels."""

import numpy as np

from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.observer import Observer, Seen
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.engine.watch import Watch
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row, as_matrix
from icsl_stream.messages.labels import LabelValue
from icsl_stream.messages.outputs import Prediction, Status
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Model, Queries
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.settings import StreamSettings

MAX_QUERIES = 384


class Predictor:
    """Gathers events into micro-batches, and tells observers of answers and labels.

    The caller keeps each event's entry, and hands it back with the label.
    """

    def __init__(self, draft: Draft, stream: str, settings: StreamSettings, model: Model) -> None:
        self._heads = Shelf(draft, Section.HEAD, stream)
        self.head = self._heads.get(Head) or Head(stream)
        self.learner = Learner(draft, stream, settings, model)
        self.alerts = Alerts(self.head)
        self._counts = self.head.counts
        self.watch = Watch(draft, self.head, self.learner, settings, self.alerts)
        self.observers: list[Observer] = [self.watch]
        self._asked: list[Seen] = []
        self._labelled: list[Seen] = []
        self._new_rows: list[Row] = []
        self._predictions: list[Prediction] = []

    def ask(self, event_id: str | int, entry: Entry, now_ms: int = 0) -> None:
        counts = self._counts
        entry.position, entry.born = counts.events, counts.labels_seen
        counts.events += 1
        counts.pending += 1
        entry.last_label = self.head.last_label
        self._asked.append((event_id, entry, now_ms))
        if len(self._asked) >= MAX_QUERIES:
            self._flush()

    def learn(self, event_id: str | int, entry: Entry, label: LabelValue, now_ms: int = 0) -> None:
        counts, learner = self._counts, self.learner
        entry.label = self.head.last_label = learner.classes.number(label)
        if entry.label >= learner.context_classes:
            self._flush()  # the open queries were asked among fewer classes
        entry.row = counts.labels_seen
        row = Row(entry.row, entry.born, entry.label, entry.vector, entry.note)
        learner.fresh.append(row)
        self._labelled.append((event_id, entry, now_ms))
        self._new_rows.append(row)
        counts.labels_seen += 1
        counts.pending -= 1
        self._refresh_if_due(entry.label)

    def correct(self, entry: Entry, label: LabelValue) -> None:
        counts, learner = self._counts, self.learner
        number = learner.classes.number(label)
        if number == entry.label:
            counts.duplicates += 1
            return
        self._flush()
        counts.corrections += 1
        learner.relabel(entry.row, entry.label, number)
        old, entry.label = entry.label, number
        for observer in self.observers:
            observer.corrected(entry, old)
        self._refresh_if_due(number)

    def take_predictions(self) -> list[Prediction]:
        """Answer what is still open. Predictions come in the order of their events."""
        self._flush()
        predictions, self._predictions = self._predictions, []
        return predictions

    def save(self) -> None:
        self._flush()
        for observer in self.observers:
            observer.save()
        self.learner.save()
        self._heads.put(self.head)

    def _refresh_if_due(self, label: int) -> None:
        revision, learner = self._counts.labels_seen + self._counts.corrections, self.learner
        if revision >= learner.due_at or label >= learner.context_classes:
            self._flush()
            learner.refresh(revision)

    def _flush(self) -> None:
        """Work is put off until here, which must come before the context changes."""
        if asked := self._asked:
            self._asked = []
            (self._answer if self.learner.context_classes else self._abstain)(asked)
            for observer in self.observers:
                observer.answered(asked)
        if labelled := self._labelled:
            self._labelled = []
            for observer in self.observers:
                observer.labelled(labelled)
            for (_, entry, _), row in zip(labelled, self._new_rows, strict=True):
                row.note, entry.note, entry.vector = entry.note, b"", b""
            self._new_rows.clear()

    def _abstain(self, asked: list[Seen]) -> None:
        stream, model = self.head.stream, self.learner.model.name
        self._predictions += [
            Prediction(stream, event_id, "warming_up", None, {}, model, entry.born)
            for event_id, entry, _ in asked
        ]

    def _answer(self, asked: list[Seen]) -> None:
        learner, stream = self.learner, self.head.stream
        ids, entries, times = zip(*asked, strict=True)
        settled = self._counts.labels_seen - len(learner.fresh)
        queries = Queries(
            as_matrix([entry.vector for entry in entries]),
            np.array([entry.born - settled for entry in entries]),
            np.array([-1 if entry.row < 0 else entry.row - settled for entry in entries]),
        )
        try:
            answers = learner.predict(queries)
            failure = answers.failure
            model = BuiltinModel.name if failure else learner.model.name
        except ModelUnavailableError as error:
            (model, answers), failure = learner.predict_without_model(queries), str(error)
        status: Status = "fallback" if failure else "ok"
        if failure:
            self.alerts.model_unavailable(ids[0], times[-1], learner.model.name, failure)
        names, values = learner.classes.names, learner.classes.values
        best, shares = answers.probabilities.argmax(1), answers.probabilities.round(7)
        for event_id, entry, predicted, probabilities, note in zip(
            ids, entries, best.tolist(), shares.tolist(), answers.notes, strict=True
        ):
            entry.predicted, entry.confidence, entry.note = (
                predicted,
                probabilities[predicted],
                note,
            )
            self._predictions.append(
                Prediction(
                    stream,
                    event_id,
                    "warming_up" if entry.born < WARM_UP and status == "ok" else status,
                    values[predicted],
                    dict(zip(names, probabilities, strict=False)),
                    model,
                    entry.born,
                )
            )
