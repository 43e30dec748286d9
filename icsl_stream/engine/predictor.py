"""One stream, once its events are joined with their labels."""

import numpy as np

from icsl_stream.drift.error_rise import ErrorRiseDetector
from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.store import Draft, Section, Shelf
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
    """Gathers events into micro-batches, and scores the answers once labels come.

    The caller keeps each event's entry, and hands it back with the label.
    """

    def __init__(self, draft: Draft, stream: str, settings: StreamSettings, model: Model) -> None:
        self._heads = Shelf(draft, Section.HEAD, stream)
        self.head = self._heads.get(Head) or Head(stream)
        self.learner = Learner(draft, stream, settings, model)
        self.alerts = Alerts(self.head)
        self._counts = self.head.counts
        self._detector = ErrorRiseDetector(self.head.errors)
        self._asked: list[tuple[str | int, Entry]] = []
        self._labelled: list[tuple[str | int, Entry, Row]] = []
        self._predictions: list[Prediction] = []
        self._asked_ms = 0

    def ask(self, event_id: str | int, entry: Entry, now_ms: int = 0) -> None:
        counts = self._counts
        entry.position, entry.born = counts.events, counts.labels_seen
        counts.events += 1
        counts.pending += 1
        if not counts.labels_seen:
            model = self.learner.model.name
            self._predictions.append(
                Prediction(self.head.stream, event_id, "warming_up", None, {}, model, 0)
            )
            return
        self._asked.append((event_id, entry))
        self._asked_ms = now_ms
        if len(self._asked) >= MAX_QUERIES:
            self._flush()

    def learn(self, event_id: str | int, entry: Entry, label: LabelValue) -> None:
        counts, learner = self._counts, self.learner
        entry.label = learner.classes.number(label)
        if entry.label >= learner.context_classes:
            self._flush()  # the open queries were asked among fewer classes
        entry.row = counts.labels_seen
        row = Row(entry.row, entry.born, entry.label, entry.vector, entry.note)
        learner.fresh.append(row)
        self._labelled.append((event_id, entry, row))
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
        counts.accuracy.add(entry.position, entry.predicted == entry.label, weight=-1)
        counts.accuracy.add(entry.position, entry.predicted == number)
        counts.corrections += 1
        learner.relabel(entry.row, entry.label, number)
        entry.label = number
        self._refresh_if_due(number)

    def take_predictions(self) -> list[Prediction]:
        """Answer what is still open. Predictions come in the order of their events."""
        self._flush()
        predictions, self._predictions = self._predictions, []
        return predictions

    def save(self) -> None:
        self._flush()
        self.head.errors = self._detector.state()
        self.learner.save()
        self._heads.put(self.head)

    def _refresh_if_due(self, label: int) -> None:
        revision, learner = self._counts.labels_seen + self._counts.corrections, self.learner
        if revision >= learner.due_at or label >= learner.context_classes:
            self._flush()
            learner.refresh(revision)

    def _flush(self) -> None:
        """Work is put off until here, which must come before the context changes."""
        if self._asked:
            self._answer()
            self._asked.clear()
        score, detect = self._counts.accuracy.add, self._detector.add
        for event_id, entry, row in self._labelled:
            row.note, entry.note, entry.vector = entry.note, b"", b""
            right = entry.predicted == row.label
            score(entry.position, right)
            if entry.born >= WARM_UP and (rise := detect(not right)):
                self.alerts.error_rise(event_id, rise)
        self._labelled.clear()

    def _answer(self) -> None:
        learner, stream = self.learner, self.head.stream
        ids, entries = zip(*self._asked, strict=True)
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
            self.alerts.model_unavailable(ids[0], self._asked_ms, learner.model.name, failure)
        names, values = learner.classes.names, learner.classes.values
        best, shares = answers.probabilities.argmax(1), answers.probabilities.round(7)
        for event_id, entry, predicted, probabilities, note in zip(
            ids, entries, best.tolist(), shares.tolist(), answers.notes, strict=True
        ):
            entry.predicted, entry.note = predicted, note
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
