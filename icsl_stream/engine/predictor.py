"""Gathers a stream's events into micro-batches, and scores the answers once labels come."""

import numpy as np

from icsl_stream.drift.error_rise import ErrorRiseDetector
from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import Row, as_matrix
from icsl_stream.messages.outputs import Prediction, Status
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Queries
from icsl_stream.scores.counts import WARM_UP

MAX_QUERIES = 256


class Predictor:
    """Work is put off until `flush`, which must come before the context changes."""

    def __init__(self, head: Head, learner: Learner, alerts: Alerts) -> None:
        self._head, self._learner, self._alerts = head, learner, alerts
        self._detector = ErrorRiseDetector(head.errors)
        self._asked: list[tuple[str | int, Entry, int]] = []
        self._labelled: list[tuple[str | int, Entry, Row]] = []
        self._predictions: list[Prediction] = []
        self._asked_ms = 0

    def ask(self, event_id: str | int, entry: Entry, now_ms: int) -> None:
        if not self._learner.classes.names:
            model = self._learner.model.name
            self._predictions.append(
                Prediction(self._head.stream, event_id, "warming_up", None, {}, model, 0)
            )
            return
        self._asked.append((event_id, entry, len(self._learner.fresh)))
        self._asked_ms = now_ms
        if len(self._asked) >= MAX_QUERIES:
            self.flush()

    def score(self, event_id: str | int, entry: Entry, row: Row) -> None:
        self._labelled.append((event_id, entry, row))

    def flush(self) -> None:
        if self._asked:
            self._answer()
            self._asked.clear()
        for event_id, entry, row in self._labelled:
            row.note, entry.note, entry.vector = entry.note, b"", b""
            right = entry.predicted == row.label
            self._head.counts.accuracy.add(entry.position, right)
            if entry.born >= WARM_UP and (rise := self._detector.add(not right)):
                self._alerts.error_rise(event_id, rise)
        self._labelled.clear()

    def finish(self) -> list[Prediction]:
        self.flush()
        self._head.errors = self._detector.state()
        predictions, self._predictions = self._predictions, []
        return predictions

    def _answer(self) -> None:
        learner, stream = self._learner, self._head.stream
        ids, entries, visible = zip(*self._asked, strict=True)
        queries = Queries(as_matrix([entry.vector for entry in entries]), np.array(visible))
        status: Status = "ok"
        model = learner.model.name
        try:
            answers = learner.predict(queries)
        except ModelUnavailableError as error:
            self._alerts.model_unavailable(ids[0], self._asked_ms, model, str(error))
            answers, status = learner.predict_without_model(queries), "fallback"
            model = BuiltinModel.name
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
                    "warming_up" if status == "ok" and entry.born < WARM_UP else status,
                    values[predicted],
                    dict(zip(names, probabilities, strict=False)),
                    model,
                    entry.born,
                )
            )
