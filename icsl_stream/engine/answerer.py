"""Turns a micro-batch of events into predictions."""

import numpy as np

from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.observer import Seen
from icsl_stream.engine.reasons import Explainer
from icsl_stream.engine.thresholds import Thresholds
from icsl_stream.errors import ModelUnavailableError
from icsl_stream.memory.rows import as_matrix
from icsl_stream.messages.outputs import Prediction, Reasons, Status
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Answers, Queries
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.settings import StreamSettings


class Answerer:
    """It notes in each entry what was published."""

    def __init__(
        self, stream: str, learner: Learner, alerts: Alerts, settings: StreamSettings
    ) -> None:
        self._stream, self._learner, self._alerts = stream, learner, alerts
        self._thresholds, self._default = Thresholds(settings.thresholds), settings.default_label
        self._explainer: Explainer | None = None
        if self._default is not None and not learner.classes.names:
            learner.classes.number(self._default)

    def answer(self, asked: list[Seen]) -> list[Prediction]:
        learner = self._learner
        if not learner.context_classes:
            return [self._guess(seen) for seen in asked]
        ids, entries, times = zip(*asked, strict=True)
        settled = learner.settled
        queries = Queries(
            as_matrix([entry.vector for entry in entries]),
            np.array([entry.born - settled for entry in entries]),
            np.array([-1 if entry.row < 0 else entry.row - settled for entry in entries]),
        )
        model, answers, failure = self._ask(queries)
        status: Status = "fallback" if failure else "ok"
        if failure:
            self._alerts.model_unavailable(ids[0], times[-1], learner.model.name, failure)
        names, values = learner.classes.names, learner.classes.values
        shares, predictions = answers.probabilities.round(7), []
        best = self._thresholds.choose(answers.probabilities, names)
        for event_id, entry, predicted, row, note in zip(
            ids, entries, best.tolist(), shares.tolist(), answers.notes, strict=True
        ):
            entry.predicted, entry.confidence, entry.note = predicted, row[predicted], note
            predictions.append(
                Prediction(
                    self._stream,
                    event_id,
                    "warming_up" if entry.born < WARM_UP and status == "ok" else status,
                    values[predicted],
                    dict(zip(names, row, strict=False)),
                    model,
                    entry.born,
                )
            )
        return predictions

    def explain(self, vector: bytes, predicted: int) -> Reasons:
        """For the event that was answered last."""
        learner = self._learner
        if not learner.context_classes:
            return Reasons([], {})
        if not self._explainer or self._explainer.context is not learner.context():
            self._explainer = Explainer(learner.context())

        def chance(x: np.ndarray) -> np.ndarray:
            queries = Queries(x, np.full(len(x), len(learner.fresh)), np.full(len(x), -1))
            return self._ask(queries)[1].probabilities[:, predicted]

        return self._explainer.reasons(learner, np.frombuffer(vector), chance)

    def forget(self) -> None:
        self._explainer = None

    def size_bytes(self) -> int:
        return self._explainer.points.nbytes if self._explainer else 0

    def _ask(self, queries: Queries) -> tuple[str, Answers, str]:
        """The name of the model that answered, its answers, and why the stream's own did not."""
        learner = self._learner
        try:
            answers = learner.predict(queries)
        except ModelUnavailableError as error:
            return *learner.predict_without_model(queries), str(error)
        model = BuiltinModel.name if answers.failure else learner.model.name
        return model, answers, answers.failure

    def _guess(self, seen: Seen) -> Prediction:
        """With an empty memory, the default label is the only class to go by."""
        (event_id, entry, _), classes = seen, self._learner.classes
        label, shares = None, {}
        if (default := classes.find(self._default)) is not None:
            entry.predicted, entry.confidence = default, 1.0
            label, shares = classes.values[default], {classes.names[default]: 1.0}
        model = self._learner.model.name
        return Prediction(self._stream, event_id, "warming_up", label, shares, model, entry.born)
