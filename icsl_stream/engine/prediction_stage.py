"""Asks a stream's model for a micro-batch of events, and builds their predictions."""

from collections.abc import Mapping

import numpy as np

from icsl_stream.engine.ensemble_stage import EnsembleStage
from icsl_stream.engine.history_stage import HistoryStage
from icsl_stream.engine.history_view import HistoryView
from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.reasons import Explainer
from icsl_stream.engine.state.event_state import EventState, Seen
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.features.classes import Classes
from icsl_stream.memory.rows import as_matrix
from icsl_stream.messages.outputs import Prediction, Reasons, Status
from icsl_stream.models.fallback import Fallback
from icsl_stream.models.protocol import Answers, Model, Queries
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.settings import StreamSettings


class Thresholds:
    """Chooses the class to publish, by the probabilities and the setting `thresholds`.

    A class with a threshold wins if it reaches it, and only then. Of several that do, the one
    that is the most times over wins; if none does, the likeliest class without a threshold.

    >>> shares = np.array([[0.9, 0.1], [0.7, 0.3]])
    >>> Thresholds({"fraud": 0.2}).choose(shares, ["genuine", "fraud"]).tolist()
    [0, 1]
    """

    def __init__(self, by_class: Mapping[str, float]) -> None:
        self._by_class = by_class
        self._names: list[str] = []
        self._least = np.empty(0)  # for each of `_names`; NaN without a threshold

    def choose(self, shares: np.ndarray, names: list[str]) -> np.ndarray:
        if not self._by_class:
            return shares.argmax(1)
        if names != self._names:
            self._match(names)
        least = self._least[: shares.shape[1]]
        times = shares / least
        ranks = np.where(times >= 1, times + 1, times - 1)  # above, or below, any probability
        return np.where(np.isnan(least), shares, ranks).argmax(1)

    def _match(self, names: list[str]) -> None:
        """A threshold finds its class as a label does, in any spelling."""
        classes = Classes(list(names), len(names))
        self._names = list(names)
        self._least = np.full(len(names), np.nan)
        for name, least in self._by_class.items():
            if (number := classes.find(name)) is not None:
                self._least[number] = least


class PredictionStage:
    """Asks a stream's model for a batch of events, and builds their predictions.

    It writes what was published into each event's state, for the scores.
    """

    def __init__(
        self,
        stream: str,
        memory: StreamMemory,
        model: Model,
        alerts: AlertCollector,
        settings: StreamSettings,
        history: HistoryStage,
    ) -> None:
        self.ensemble: EnsembleStage | None = None  # once the stream has one
        self._history = history
        self._view = HistoryView(memory, history) if settings.shows_history else None
        self._stream = stream
        self._memory = memory
        self._model_name = model.name
        self._model = Fallback(model)
        self._alerts = alerts
        self._thresholds = Thresholds(settings.thresholds)
        self._default = settings.default_label
        self._explainer: Explainer | None = None

    def answer(self, asked: list[Seen], history: np.ndarray | None) -> list[Prediction]:
        """With an ensemble, `history` has the events' history vectors and its members' scores."""
        memory = self._memory
        if not memory.context_classes:
            return [self._guess(seen) for seen in asked]
        ids, events, times = zip(*asked, strict=True)
        settled = memory.settled
        queries = Queries(
            as_matrix([event.vector for event in events]),
            np.array([event.labels_before - settled for event in events]),
            np.array([-1 if event.row < 0 else event.row - settled for event in events]),
        )
        if self._view:
            history = self._history.read([event.history for event in events])
        model, answers = self._ask(queries, history)
        status: Status = "fallback" if answers.failure else "ok"
        if answers.failure:
            self._alerts.model_unavailable(ids[0], times[-1], self._model_name, answers.failure)

        names = memory.classes.names
        values = memory.classes.values
        shares = answers.probabilities.round(7)
        predictions = []
        best = self._thresholds.choose(answers.probabilities, names)
        for event_id, event, predicted, row, note in zip(
            ids, events, best.tolist(), shares.tolist(), answers.notes, strict=True
        ):
            event.predicted = predicted
            event.confidence = row[predicted]
            event.note = note
            event.is_scored = event.labels_before >= WARM_UP
            predictions.append(
                Prediction(
                    self._stream,
                    event_id,
                    status if event.is_scored or answers.failure else "warming_up",
                    values[predicted],
                    dict(zip(names, row, strict=False)),
                    model,
                    event.labels_before,
                )
            )
        return predictions

    def explain(self, event: EventState) -> Reasons:
        """For the event that was answered last."""
        memory = self._memory
        if not memory.context_classes:
            return Reasons([], {})
        context = memory.context()
        if not self._explainer or self._explainer.context is not context:
            self._explainer = Explainer(context)

        def chance(x: np.ndarray, history: np.ndarray) -> np.ndarray:
            queries = Queries(x, np.full(len(x), len(memory.fresh)), np.full(len(x), -1))
            if self.ensemble:
                self.ensemble.scores_for(self._history.tracked(x), history)
            return self._ask(queries, history)[1].probabilities[:, event.predicted]

        (history,) = self._history.read([event.history])
        used = self._view.places() if self._view else []
        used = self.ensemble.telling_history() if self.ensemble else used
        slots = map(self._history.plan.slot_of, memory.classes.values)
        names = self._history.layout.names(dict(zip(slots, memory.classes.names, strict=True)))
        tried = {at: names[at] for at in used if not np.isnan(history[at])}
        return self._explainer.reasons(memory, np.frombuffer(event.vector), history, tried, chance)

    def forget(self) -> None:
        """Drop every copy of rows."""
        self._explainer = None
        self._model.forget()
        if self._view:
            self._view.forget()

    def size_bytes(self) -> int:
        return self._explainer.points.nbytes if self._explainer else 0

    def _ask(self, queries: Queries, history: np.ndarray | None) -> tuple[str, Answers]:
        """The name of the model that answered, and the answers with the ensemble's blended in."""
        memory = self._memory
        ensemble = self.ensemble
        if ensemble and history is not None:
            classes = memory.classes.values[: memory.context_classes]
            if not ensemble.runs_readouts:
                shares = ensemble.blend(history, None, classes)
                return self._model_name, Answers(shares, [b""] * len(shares))
            model, answers = self._model.predict(memory.context(), memory.fresh, queries)
            shares = ensemble.blend(history, answers.probabilities, classes)
            return model, Answers(shares, answers.notes, answers.failure)
        if self._view and history is not None:
            return self._model.predict(*self._view.with_history(queries, history))
        return self._model.predict(memory.context(), memory.fresh, queries)

    def _guess(self, seen: Seen) -> Prediction:
        """With an empty memory, the default label is the only class to go by."""
        (event_id, event, _) = seen
        classes = self._memory.classes
        label = None
        shares = {}
        if (default := classes.find(self._default)) is not None:
            event.predicted = default
            event.confidence = 1.0
            label = classes.values[default]
            shares = {classes.names[default]: 1.0}
        model = self._model_name
        return Prediction(
            self._stream, event_id, "warming_up", label, shares, model, event.labels_before
        )
