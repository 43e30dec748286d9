"""One stream's pipeline: features, then memory and model, then monitors.

Every caller enters here: the worker's join and memory commands, a backtest, `StreamClassifier` and
the training of the gate.
"""

from collections.abc import Collection, Iterable
from itertools import compress

import numpy as np

from icsl_stream.constants import LabelValue
from icsl_stream.engine.ensemble_stage import EnsembleStage, delete_ensemble
from icsl_stream.engine.feature_stage import FeatureStage
from icsl_stream.engine.history_stage import HistoryStage
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.monitoring.alerts import AlertCollector
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.engine.monitoring.scores import ScoreObserver
from icsl_stream.engine.prediction_stage import PredictionStage
from icsl_stream.engine.state.event_state import (
    NEVER_COUNTED,
    NOT_COUNTED,
    REMOVED_CLASS,
    EventId,
    EventState,
    Observer,
    Seen,
)
from icsl_stream.engine.state.migration import load_stream_state, vector_digest
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.features.classes import Classes
from icsl_stream.features.dates import with_dates_as_numbers
from icsl_stream.features.history.layout import MAX_CLASSES, NO_SLOT
from icsl_stream.features.names import name_matcher
from icsl_stream.features.reader import Features
from icsl_stream.memory.factory import Strategy
from icsl_stream.memory.rows import Row
from icsl_stream.messages.outputs import Alert, Prediction
from icsl_stream.models.protocol import MAX_QUERIES, Model
from icsl_stream.settings import StreamSettings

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
        categories: Collection[str] = (),
    ) -> None:
        """`categories` are the patterns of `events.categories`, whose text is never a date."""
        self._is_category = name_matcher(categories)
        self._states = StateNamespace(transaction, Section.STREAM, stream)
        self.state = state = load_stream_state(transaction, stream)
        self.counts = state.counts
        self.alerts = AlertCollector(state)
        self.model_name = model.name
        # The work done beyond plain predictions and labels, by which streams take turns.
        self.extra_work = 0
        self._settings = settings
        self._assumed = settings.default_label if settings.default_after else None

        self._features = FeatureStage(transaction, state, settings.max_features)
        strategy = Strategy.of(settings, model.short_term_rows, model.long_term_rows)
        columns = self._features.columns
        self.memory = memory = StreamMemory(
            transaction, stream, strategy, columns, settings.max_classes
        )
        self.history = history = HistoryStage(transaction, state, columns, settings)
        self._prediction_stage = PredictionStage(
            stream, memory, model, self.alerts, settings, history
        )
        self._transaction = transaction
        self.ensemble: EnsembleStage | None = None
        had_ensemble = False
        if not settings.has_long_memory:
            had_ensemble = delete_ensemble(transaction, stream)
        elif history.layout.version:
            self._open_ensemble()
        is_resting = bool(self.ensemble and not self.ensemble.runs_readouts)
        self._learner = Learner(
            transaction, stream, memory, model, self.counts, settings.refresh_labels, is_resting
        )
        self._drift = DriftObserver(transaction, state, self._learner, settings, self.alerts)
        self.observers: list[Observer] = [self._drift]
        if keeps_scores:
            self.observers.append(ScoreObserver(transaction, state, memory))
        self._add_default_class()

        self._asked: list[Seen] = []
        self._labelled: list[Seen] = []
        self._new_rows: list[Row] = []
        self._predictions: list[Prediction] = []
        self._shows_history = settings.shows_history
        if had_ensemble:  # the read-outs may have been resting
            self._refresh()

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
        has_time: bool = True,
    ) -> EventState:
        """`time_ms` is the event's own time, and `now_ms` the stream's clock if that is later.

        Without `has_time`, `time_ms` only says when the event was sent.
        """
        now_ms = max(time_ms, now_ms)
        event = self._encode(event_id, features, time_ms, has_time and time_ms != 0, now_ms)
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
            self.anticipate(event_id, replaces, None, now_ms)
            self._update(replaces)
            self._features.uncount(replaces.vector)
            self.memory.replace(replaces.row, replaces.label)
        if event.long_row == NOT_COUNTED:
            self._add_class(label)
            self.history.add_label(event_id, event, label)
        elif event.long_row >= 0:
            self._relabel(event_id, event, label, now_ms)
        event.label = self.state.last_label = number
        event.row = counts.labels_seen
        counts.labels_seen += 1
        counts.pending -= 1
        self.memory.fresh.append(row := self._row(event_id, event))
        self._new_rows.append(row)
        self._labelled.append((event_id, event, now_ms))
        if learner.is_due(number):
            self._refresh()

    def learn_unpredicted(self, features: Features, label: LabelValue, time_ms: int = 0) -> None:
        """Learn a row that comes with its label. A network need not predict it first."""
        if self._settings.uses_builtin:  # its track record needs a prediction for every label
            event = self.predict(0, features, time_ms)
        else:
            event = self._encode(0, features, time_ms, bool(time_ms), time_ms)
        self.learn(0, event, label)

    def import_event(
        self, event_id: EventId, features: Features, time_ms: int, now_ms: int, is_selected: bool
    ) -> EventState:
        """Take an event from before the deployment, which is not published, scored or monitored.

        The built-in model predicts it for its track record. `time_ms` is 0 if it has no time. A row
        that `is_selected` by its class stays out of the label rates and the long memory.
        """
        event = self._encode(event_id, features, time_ms, bool(time_ms), now_ms, is_selected)
        event.position = -1
        self.extra_work += 2
        if self._settings.uses_builtin:
            self._asked.append((event_id, event, now_ms))
            if len(self._asked) >= MAX_QUERIES:
                self._flush()
        return event

    def anticipate(
        self, event_id: EventId, event: EventState, label: LabelValue | None, time_ms: int
    ) -> None:
        """Under a default label, count a waiting event's true label at once, or with None no label.

        Each such event is counted with the default label when it comes. So the history and the
        long memory have all classes equally early, and need not wait for `learn`.
        """
        if event.long_row >= 0:
            self._update(event)
            self._relabel(event_id, event, label, time_ms)

    def correct(
        self, event_id: EventId, event: EventState, label: LabelValue, time_ms: int = 0
    ) -> None:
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
        is_mishap = self._learner.correct(self._row(event_id, event), old)
        if event.long_row >= 0:
            self._relabel(event_id, event, label, time_ms, is_habit=not is_mishap)
        for observer in self.observers if event.position >= 0 else []:
            observer.corrected(event, old)
        if self._learner.is_due(number) or self._is_empty(old):
            self._refresh()

    def has_label(self, event: EventState, label: LabelValue | None) -> bool:
        self._update(event)
        return event.label == self.classes.find(label)

    def withdraw(self, event_id: EventId, event: EventState) -> None:
        """Take back a waiting event, because a newer version of it has come."""
        self.anticipate(event_id, event, None, 0)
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
            self.history.forget(event)
        in_long_memory = set()
        if self.ensemble:
            counted = {event.long_row for event in events if event.long_row >= 0}
            in_long_memory = self.ensemble.forget(keys, counted)
            self.extra_work += 2 * REFIT_WORK * bool(counted or in_long_memory)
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
        self._free_class_slots()
        return in_long_memory.union(found.values())

    def flushed_ensemble(self) -> EnsembleStage | None:
        """The ensemble, once it has all the labels so far."""
        self._flush()
        return self.ensemble

    def has_value(self, event: EventState, column: int, value: float) -> bool:
        self._update(event)
        return value in memoryview(event.vector).cast("d")[column : column + 1]

    def forget_key(self, name: str, vectors: list[bytes], own: bytes | None) -> None:
        """Erase the history of these vectors' values, for each key that has the feature `name`.

        With the feature's `own` vector, all rows that have its value leave the long memory too.
        """
        self._flush()
        if own and self.ensemble:
            vectors = vectors + self.ensemble.forget_where(own)
        for vector in filter(None, [*vectors, own]):
            self.history.erase(name, vector)

    def reset(self) -> bool:
        """Prepare for the deletion of the stream's state: drop caches, and close open alerts.

        Returns False if there is more to clear away in the next step first.
        """
        self._flush()
        if not self.history.drop_records():
            return False
        self._learner.forget(set())
        self._drift.close()
        return True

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
        for observer in self.observers:
            observer.save()
        self._features.save()
        self.history.save()
        if self.ensemble:
            self.ensemble.save()
        self._learner.save()
        self.state.has_rows = self.memory.rows_in_ram > 0
        self._states.put(self.state)

    def size_bytes(self) -> int:
        """A generous figure for RAM."""
        return (
            self._learner.size_bytes()
            + self._drift.size_bytes()
            + self._prediction_stage.size_bytes()
            + (self.ensemble.size_bytes() if self.ensemble else 0)
        )

    def _encode(
        self,
        event_id: EventId,
        features: Features,
        time_ms: int,
        has_time: bool,
        now_ms: int,
        is_selected: bool = False,
    ) -> EventState:
        """The state of a new event, which is pending from now on."""
        if self._learner.needs_repair:
            self._refresh()
            self.extra_work += 2 * REFIT_WORK
        if self.history.is_survey_over:
            self._end_survey()
        if self.ensemble and self.ensemble.is_due():
            self._flush()
            self.ensemble.advance(time_ms)
        features = with_dates_as_numbers(features, time_ms * has_time, self._is_category)
        if not (event := self._features.encode(features)):
            event = self._features.encode(self._make_room(event_id, features, now_ms))
            assert event, "all features that are left have columns"
        if self._learner.is_resting and self.ensemble and self.ensemble.needs_readouts:
            self._refresh()
        event.labels_before = self.counts.labels_seen
        event.last_label = self.state.last_label
        event.classes_version = self.memory.class_numbers.version
        event.time_ms = time_ms
        event.has_time = has_time
        if is_selected:
            event.long_row = NEVER_COUNTED
        self.history.add_event(event_id, event, None if is_selected else self._assumed)
        self.counts.pending += 1
        return event

    def _row(self, event_id: EventId, event: EventState) -> Row:
        return Row(
            event.row,
            event.labels_before,
            event.label,
            event.vector,
            event.note,
            event_id,
            event.texts,
            event.time_ms * event.has_time,
            event.history * self._shows_history,
        )

    def _relabel(
        self,
        event_id: EventId,
        event: EventState,
        label: LabelValue | None,
        time_ms: int,
        *,
        is_habit: bool = True,
    ) -> None:
        """Replace the label that the history and the long memory have for the event."""
        if label is not None:
            self._add_class(label)
        if event.class_slot == (NO_SLOT if label is None else self.history.plan.slot_of(label)):
            return
        self._flush()
        self.history.relabel(event, label)
        if self.ensemble:
            self.ensemble.amend(event_id, event, time_ms, is_habit)

    def _add_class(self, label: LabelValue) -> None:
        if self.history.plan.lacks_class(label):
            self._flush()
            self.history.plan.add_class(label)
            self._follow_layout()

    def _end_survey(self) -> None:
        self._flush()
        is_first = not self.history.layout.version
        worth = self.ensemble.key_worth if self.ensemble else {}
        by_size = np.argsort(-self.memory.rows_per_class(), kind="stable")
        labels = [self.classes.values[at] for at in by_size.tolist()]
        self.history.end_survey(
            worth, labels if self._assumed is None else [self._assumed, *labels]
        )
        if is_first and self._settings.has_long_memory:
            self._open_ensemble()
        self._follow_layout()
        self._free_class_slots()

    def _open_ensemble(self) -> None:
        self.ensemble = EnsembleStage(self._transaction, self.state, self.history, self._settings)
        self._prediction_stage.ensemble = self.ensemble

    def _follow_layout(self) -> None:
        if self.ensemble:
            self.ensemble.follow_layout()

    def _free_class_slots(self) -> None:
        """Of the classes that the stream no longer has, unless a held label may be of one."""
        if self.ensemble:
            in_use = self.ensemble.slots_in_use()
        else:
            in_use = set(range(MAX_CLASSES)) if self.counts.held_labels else set()
        labels = self.classes.values + ([] if self._assumed is None else [self._assumed])
        self.history.plan.keep_classes(in_use.union(self.history.plan.slots_of(labels).tolist()))
        self._follow_layout()

    def _make_room(self, event_id: EventId, features: Features, now_ms: int) -> Features:
        """Give new features their columns. Returns the features that have one."""
        if removed := self._features.giving_way(features):
            self._refresh(removed)
            self.extra_work += REFIT_WORK
        fitting = self._features.add_columns(features)
        self.history.survey_soon()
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
            if index not in learned:
                self.history.forget_vector(x.tobytes())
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
        batch = self.history.count()
        if batch and self.ensemble:
            self.ensemble.consult(batch)
        if self._shows_history:  # a row may have been learned in the same batch as its event
            for (_, event, _), row in zip(self._labelled, self._new_rows, strict=True):
                row.history = event.history
        if asked := self._asked:
            self._asked = []
            answers = self._prediction_stage.answer(asked, batch.history if batch else None)
            is_live = [event.position >= 0 for _, event, _ in asked]  # and not imported
            self._predictions += compress(answers, is_live)
            for observer in self.observers if any(is_live) else ():
                observer.answered(list(compress(asked, is_live)))
        if batch and self.ensemble:
            self.ensemble.remember(batch)
        if labelled := self._labelled:
            self._labelled = []
            live = [seen for seen in labelled if seen[1].position >= 0]
            for observer in self.observers if live else ():
                observer.labelled(live)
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
            self.history.keep_columns(kept)
            self._learner.keep_columns(kept)
        classes = range(len(self.classes.names))
        if len(kept := [label for label in classes if not self._is_empty(label)]) < len(classes):
            for observer in self.observers:
                observer.keep_classes(kept)
            self._learner.keep_classes(kept)
            self.state.last_label = _renumbered(self.state.last_label, kept)
            self._add_default_class()
            self.extra_work += REFIT_WORK
        self._fit()

    def _fit(self) -> None:
        learner = self._learner
        if ensemble := self.ensemble:
            ensemble.follow_layout()
            if ensemble.is_full():
                ensemble.merge()
            ensemble.review(self.history.plan.slots_of(self.classes.values))
            learner.is_resting = not ensemble.runs_readouts
        if (repair := learner.fit()) and ensemble:
            ensemble.repair(repair)

    def _is_empty(self, label: int) -> bool:
        """Whether all of a class's rows have been corrected, replaced or forgotten."""
        if self.memory.has_learned(label):
            return False
        return label != self.classes.find(self._settings.default_label)

    def _add_default_class(self) -> None:
        """So that it can be predicted before any label has come."""
        if (default := self._settings.default_label) is not None and not self.classes.names:
            self.classes.number(default)


def _renumbered(label: int, kept: list[int]) -> int:
    if label < 0:
        return label
    return kept.index(label) if label in kept else REMOVED_CLASS
