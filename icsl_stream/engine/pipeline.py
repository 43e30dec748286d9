"""One stream's pipeline: features, then memory and model, then monitors.

Every caller enters here: the worker's join and memory commands, a backtest, `StreamClassifier` and
the training of the gate.
"""

from collections.abc import Collection, Iterable

from icsl_stream.constants import LabelValue
from icsl_stream.engine.feature_stage import FeatureStage
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.engine.monitoring.scores import ScoreObserver
from icsl_stream.engine.prediction_stage import PredictionStage
from icsl_stream.engine.state.event_state import REMOVED_CLASS, EventId, EventState, Observer, Seen
from icsl_stream.engine.state.migration import load_stream_state, vector_digest
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.features.classes import Classes
from icsl_stream.features.reader import Features
from icsl_stream.memory.factory import Strategy
from icsl_stream.memory.rows import Row
from icsl_stream.messages.outputs import Alert, Prediction
from icsl_stream.models.protocol import MAX_QUERIES, Model
from icsl_stream.settings import StreamSettings

HISTORY_DELAY = 200  # the most rows of an import that are predicted before any of them is learned

# Roughly what the costly kinds of work take, in labels learned. See `StreamPipeline.extra_work`.
EXPLANATION_WORK = 150
CONTEXT_WORK = 60  # to prepare the model's context again after a correction
REFIT_WORK = 800


class StreamPipeline:
    """Predicts a stream's events, and learns, corrects and forgets their labels.

    The caller joins labels to events: it keeps the `EventState` that `predict` returns, and hands
    it back with the label. Events gather into micro-batches, so a prediction is complete only
    when `take_predictions` returns it.

    >>> from icsl_stream.engine.state.transaction import MemoryStore
    >>> from icsl_stream.models.majority import MajorityModel
    >>> transaction = StateTransaction(MemoryStore())
    >>> pipeline = StreamPipeline(transaction, "s", StreamSettings(), MajorityModel())
    >>> first = pipeline.predict(1, {"amount": 980})
    >>> pipeline.learn(1, first, "fraud")
    >>> second = pipeline.predict(2, {"amount": 950})
    >>> [prediction.label for prediction in pipeline.take_predictions()]
    [None, 'fraud']
    """

    def __init__(
        self,
        transaction: StateTransaction,
        stream: str,
        settings: StreamSettings,
        model: Model,
        *,
        keeps_scores: bool = False,
    ) -> None:
        self._states = StateNamespace(transaction, Section.STREAM, stream)
        self.state = state = load_stream_state(transaction, stream)
        self.counts = state.counts
        self.alerts = AlertCollector(state)
        self.model_name = model.name
        # The work done beyond plain predictions and labels, by which streams take turns.
        self.extra_work = 0
        self._settings = settings

        self._features = FeatureStage(transaction, state, settings.max_features)
        strategy = Strategy.of(settings, model.short_term_rows, model.long_term_rows)
        columns = self._features.columns
        self.memory = memory = StreamMemory(
            transaction, stream, strategy, columns, settings.max_classes
        )
        self._learner = Learner(
            transaction, stream, memory, model, self.counts, settings.refresh_labels
        )
        self._prediction_stage = PredictionStage(stream, memory, model, self.alerts, settings)
        self._drift = DriftObserver(transaction, state, self._learner, settings, self.alerts)
        self._observers: list[Observer] = [self._drift]
        if keeps_scores:
            self._observers.append(ScoreObserver(transaction, state, memory))
        self._add_default_class()

        self._asked: list[Seen] = []
        self._labelled: list[Seen] = []
        self._new_rows: list[Row] = []
        self._predictions: list[Prediction] = []
        self._is_importing = False

    @property
    def classes(self) -> Classes:
        return self.memory.classes

    def predict(
        self,
        event_id: EventId,
        features: Features,
        time_ms: int = 0,
        now_ms: int = 0,
        *,
        explain: bool = False,
    ) -> EventState:
        """`time_ms` is the event's own time, and `now_ms` the stream's clock if that is later."""
        now_ms = max(time_ms, now_ms)
        event = self._encode(event_id, features, now_ms)
        event.time_ms = time_ms
        event.position = self.counts.events
        self.counts.events += 1
        self._asked.append((event_id, event, now_ms))
        if explain or self._settings.reasons:
            self._flush()
            self._predictions[-1].reasons = self._prediction_stage.explain(event)
            self.extra_work += EXPLANATION_WORK
        elif len(self._asked) >= MAX_QUERIES:
            self._flush()
        return event

    def learn(
        self,
        event_id: EventId,
        event: EventState,
        label: LabelValue,
        now_ms: int = 0,
        *,
        replaces: EventState | None = None,
    ) -> None:
        """Learn an event's label. Its row can replace that of an earlier version of the event."""
        counts = self.counts
        learner = self._learner
        number = self.classes.number(label)
        if number >= learner.context_classes:
            self._flush()  # the open events were asked among fewer classes
        self._update(event)
        if learner.was_misled(event):
            event.note = b""
        if replaces:
            self._update(replaces)
            self._features.uncount(replaces.vector)
            self.memory.replace(replaces.row, replaces.label)
        event.label = self.state.last_label = number
        event.row = counts.labels_seen
        counts.labels_seen += 1
        counts.pending -= 1
        self.memory.fresh.append(row := _row(event_id, event))
        self._new_rows.append(row)
        self._labelled.append((event_id, event, now_ms))
        if learner.is_due(number):
            self._refresh()

    def learn_unpredicted(self, features: Features, label: LabelValue) -> None:
        """Learn a row that comes with its label. A network need not predict it first."""
        if self._settings.uses_builtin:  # its track record needs a prediction for every label
            event = self.predict(0, features)
        else:
            event = self._encode(0, features, 0)
        self.learn(0, event, label)

    def learn_history(
        self, rows: list[tuple[EventId, Features, LabelValue]], now_ms: int
    ) -> list[EventState]:
        """Learn rows from before the deployment. Nothing is published, scored or monitored.

        The built-in model predicts them for its track record. It does so in runs, so that it
        does not come to count on labels that come at once. If a label cannot be learned, no row is.
        """
        labels = [label for _, _, label in rows]
        trial = Classes(list(self.classes.values), self._settings.max_classes)
        trial.admit(labels)
        trial.check_all(labels)
        self._flush()
        self._is_importing = True
        published = len(self._predictions)
        events: list[EventState] = []
        while run := rows[len(events) :][: min(HISTORY_DELAY, self.counts.labels_seen // 4 + 1)]:
            for row_id, features, _ in run:
                events.append(event := self._encode(row_id, features, now_ms))
                event.position = -1
                if self._settings.uses_builtin:
                    self._asked.append((row_id, event, now_ms))
            self._flush()
            for (row_id, _, label), event in zip(run, events[-len(run) :], strict=True):
                self.classes.admit([label])
                self.learn(row_id, event, label)
        self._flush()
        del self._predictions[published:]
        self._is_importing = False
        self.counts.imported += len(rows)
        self.extra_work += 2 * len(rows)
        return events

    def correct(self, event_id: EventId, event: EventState, label: LabelValue) -> None:
        """Give a learned event another label. The same one again counts as a duplicate."""
        self._update(event)
        old = event.label
        number = self.classes.number(label)
        if number == old:
            self.counts.duplicates += 1
            return
        self.extra_work += CONTEXT_WORK if self._asked else 1
        self._flush()
        self.counts.corrections += 1
        event.label = number
        self._learner.correct(_row(event_id, event), old)
        for observer in self._observers if event.position >= 0 else []:
            observer.corrected(event, old)
        if self._learner.is_due(number) or self._is_empty(old):
            self._refresh()

    def has_label(self, event: EventState, label: LabelValue | None) -> bool:
        self._update(event)
        return event.label == self.classes.find(label)

    def withdraw(self, event: EventState) -> None:
        """Take back a waiting event, because a newer version of it has come."""
        self._update(event)
        self._features.uncount(event.vector)
        self.counts.pending -= 1

    def forget(self, keys: Collection[str], events: Iterable[EventState]) -> set[str]:
        """Erase the events with these ids, and the features and classes that only they had.

        `events` are the states that the caller had of them. Returns the ids of the rows that were
        remembered, which can outlast those.
        """
        self._flush()
        for key in keys:
            self._drift.forget(key)
        self._prediction_stage.forget()
        for event in (events := list(events)):
            self._update(event)
        found = self.memory.find(keys)
        learned = {event.row: event for event in events if event.row >= 0}
        vectors = [event.vector for event in events if event.row < 0]
        if has_rows := bool(found or learned):
            self._learner.settle()
            vectors += self._remove_rows(set(found), learned)
        unused = self._features.forget(vectors, self.memory.rows().x) if vectors else []
        if has_rows or unused:
            self._refresh(unused)
            self.extra_work += REFIT_WORK
        return set(found.values())

    def reset(self) -> None:
        """Prepare for the deletion of the stream's state: drop caches, and close open alerts."""
        self._flush()
        self._learner.forget(set())
        self._drift.close()

    def event_came(self, event_id: EventId, now_ms: int) -> None:
        """Tell the monitor of stalled labels of a new event."""
        self._drift.event_came(event_id, now_ms)

    def label_came(self, event_id: EventId, now_ms: int) -> None:
        """Tell it of a producer's label, whether or not that is learned now."""
        self._drift.label_came(event_id, now_ms)

    def released_digest(self, features: Features) -> bytes:
        """The digest under which table format 2 stored an event with these features."""
        return vector_digest(features, self.memory.columns, self._features.sources(0))

    def take_predictions(self) -> list[Prediction]:
        """Answer what is still open. Predictions come in the order of their events."""
        self._flush()
        predictions = self._predictions
        self._predictions = []
        return predictions

    def take_alerts(self) -> list[Alert]:
        self._flush()
        return self.alerts.take()

    def save(self) -> None:
        self._flush()
        for observer in self._observers:
            observer.save()
        self._features.save()
        self._learner.save()
        self.state.has_rows = self.memory.rows_in_ram > 0
        self._states.put(self.state)

    def size_bytes(self) -> int:
        """A generous figure for RAM."""
        return (
            self._learner.size_bytes()
            + self._drift.size_bytes()
            + self._prediction_stage.size_bytes()
        )

    def _encode(self, event_id: EventId, features: Features, now_ms: int) -> EventState:
        """The state of a new event, which is pending from now on."""
        if self._learner.needs_repair:
            self._refresh()
            self.extra_work += 2 * REFIT_WORK
        if not (event := self._features.encode(features)):
            event = self._features.encode(self._make_room(event_id, features, now_ms))
            assert event, "all features that are left have columns"
        event.labels_before = self.counts.labels_seen
        event.last_label = self.state.last_label
        event.classes_version = self.memory.class_numbers.version
        self.counts.pending += 1
        return event

    def _make_room(self, event_id: EventId, features: Features, now_ms: int) -> Features:
        """Give new features their columns. Returns the features that have one."""
        if removed := self._features.giving_way(features):
            self._refresh(removed)
            self.extra_work += REFIT_WORK
        fitting = self._features.add_columns(features)
        if dropped := len(removed) + len(features) - len(fitting):
            self.counts.dropped_features += dropped
            self.alerts.feature_cap(event_id, now_ms, self._settings.max_features)
        return fitting

    def _remove_rows(self, found: set[int], learned: dict[int, EventState]) -> list[bytes]:
        """Remove rows by index, and return their vectors. An event's row may have left the memory,
        and a row's event may have expired."""
        indexes = found.union(learned)
        known = {index: (event.label, event.vector) for index, event in learned.items()}
        rows = self.memory.remove(sorted(indexes))
        for index, label, x in zip(rows.index.tolist(), rows.y.tolist(), rows.x, strict=True):
            known[index] = label, x.tobytes()
        self.memory.uncount([label for label, _ in known.values()])
        self._learner.forget(indexes)
        return [vector for _, vector in known.values()]

    def _update(self, event: EventState) -> None:
        """Bring an event up to the present columns and classes."""
        self._features.update(event)
        numbers = self.memory.class_numbers
        if event.classes_version != numbers.version:
            kept = numbers.sources(event.classes_version)
            event.label = _renumbered(event.label, kept)
            event.predicted = _renumbered(event.predicted, kept)
            event.last_label = _renumbered(event.last_label, kept)
            event.note = b""
            event.classes_version = numbers.version

    def _flush(self) -> None:
        """Work is put off until here, which must come before the context changes."""
        observers = [] if self._is_importing else self._observers
        if asked := self._asked:
            self._asked = []
            self._predictions += self._prediction_stage.answer(asked)
            for observer in observers:
                observer.answered(asked)
        if labelled := self._labelled:
            self._labelled = []
            for observer in observers:
                observer.labelled(labelled)
            for (_, event, _), row in zip(labelled, self._new_rows, strict=True):
                row.note = event.note
                event.note = b""
            self._new_rows.clear()

    def _refresh(self, removed_columns: Collection[int] = ()) -> None:
        """Show the model the fresh rows, without these columns and the classes that are empty."""
        self._flush()
        self._learner.settle()
        if removed_columns:
            kept = sorted(set(range(len(self.memory.columns.known))).difference(removed_columns))
            self._drift.keep_columns(kept)
            self._features.keep(kept)
            self._learner.keep_columns(kept)
        classes = range(len(self.classes.names))
        if len(kept := [label for label in classes if not self._is_empty(label)]) < len(classes):
            for observer in self._observers:
                observer.keep_classes(kept)
            self._learner.keep_classes(kept)
            self.state.last_label = _renumbered(self.state.last_label, kept)
            self._add_default_class()
            self.extra_work += REFIT_WORK
        self._learner.fit()

    def _is_empty(self, label: int) -> bool:
        """Whether all of a class's rows have been corrected, replaced or forgotten."""
        if self.memory.has_learned(label):
            return False
        return label != self.classes.find(self._settings.default_label)

    def _add_default_class(self) -> None:
        """So that it can be predicted before any label has come."""
        if (default := self._settings.default_label) is not None and not self.classes.names:
            self.classes.number(default)


def _row(event_id: EventId, event: EventState) -> Row:
    return Row(
        event.row, event.labels_before, event.label, event.vector, event.note, event_id, event.texts
    )


def _renumbered(label: int, kept: list[int]) -> int:
    if label < 0:
        return label
    return kept.index(label) if label in kept else REMOVED_CLASS
