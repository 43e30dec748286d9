"""Joins one stream's events with their labels."""

from icsl_stream.constants import LabelValue
from icsl_stream.engine.join.entry import JoinEntry, JoinStage, digest, features_digest
from icsl_stream.engine.join.store import JoinStore, WorkBudget
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.errors import BadRecordError
from icsl_stream.features.classes import class_key
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.messages.released import released_features
from icsl_stream.settings import Settings

LEARNING_COST = 5  # of the budget: a label takes as long to learn as so many ids to clear away


class Join:
    """Hands a stream's events to its pipeline, and each label with the event that has its id.

    With a `default_label`, the labels that come early are all of the other classes. So each is
    held until its event is ripe, and all classes are learned equally late. The history and the long
    memory count it at once; see `StreamPipeline.anticipate`.
    """

    def __init__(self, pipeline: StreamPipeline, store: JoinStore, settings: Settings) -> None:
        self._pipeline = pipeline
        self._store = store
        self._settings = settings
        self._state = pipeline.state
        self._counts = pipeline.counts
        own = settings.of_stream(self._state.stream)
        self._wait_ms = own.label_wait_ms
        self._default = own.default_label
        self._after_ms = own.default_after_ms

    def on_event(self, event: Event, outputs: Outputs) -> None:
        key = str(event.id)
        state = self._state
        pipeline = self._pipeline
        record_digest = digest(event.source.value or b"") if event.source else b""
        own_digest = features_digest(event.features)
        entry = self._store.find(key, state.clock_ms)
        unripe_since_ms = None
        if entry is None:
            entry = self._store.add(key, JoinEntry(JoinStage.WAITING), state.arrived_ms)
        elif entry.stage is JoinStage.LABEL_ONLY:
            self._counts.early_labels -= 1
            if self._after_ms:  # or the id could expire before its event is ripe
                entry.renewed_ms = state.arrived_ms
        elif self._is_duplicate(entry, event, record_digest, own_digest):
            self._counts.duplicates += 1
            return
        elif self._settings.events.repeats == "replace":
            unripe_since_ms = self._set_aside(key, entry)
        else:
            entry.is_reused = True
            pipeline.alerts.ids_reused(event.id, state.clock_ms)
            raise BadRecordError(f"the id {key!r} was sent before with other features")

        if event.source and event.source.headers:
            outputs.traced[event.stream, event.id] = event.source
        pipeline.event_came(event.id, state.clock_ms)
        time_ms = event.time_ms if unripe_since_ms is None else unripe_since_ms
        entry.event = pipeline.predict(
            event.id,
            event.features,
            time_ms,
            state.clock_ms,
            explain=event.explain,
            has_time=event.has_time,
        )
        entry.stage = JoinStage.WAITING
        entry.has_whole_id = type(event.id) is int
        entry.record_digest = record_digest
        entry.features_digest = own_digest
        if self._after_ms and unripe_since_ms is None:
            self._store.add_to_ripening(key, entry, state.arrived_ms)
        if not entry.takes_default:
            pipeline.anticipate(event.id, entry.event, None, 0)
        if held := entry.held:
            entry.held = None
            try:
                self._label_waiting(key, entry, held)
            except BadRecordError as error:
                outputs.dead_letters.append(DeadLetter(held.source, str(error)))

    def on_label(self, label: Label) -> None:
        key = str(label.id)
        state = self._state
        pipeline = self._pipeline
        pipeline.label_came(label.id, state.clock_ms)
        entry = self._store.find(key, state.clock_ms)
        if entry is None or entry.stage is JoinStage.LABEL_ONLY:
            pipeline.classes.check(label.label)
            entry = entry or self._store.add(key, JoinEntry(JoinStage.LABEL_ONLY), state.arrived_ms)
            self._counts.early_labels += self._hold(label, entry)
        elif entry.is_reused:
            entry.takes_default = False  # this label may have been the first event's
            raise BadRecordError(
                f"the id {key!r} was sent twice with different features, so this label could be "
                "for either event"
            )
        elif entry.stage is JoinStage.WAITING:
            self._label_waiting(key, entry, label)
        elif entry.event:
            pipeline.correct(entry.id(key), entry.event, label.label, label.time_ms)
        else:
            self._counts.late_labels += 1
            pipeline.alerts.labels_late(label.id, state.clock_ms, self._wait_ms)

    def ripen(self, record_ms: int, tick_ms: int, budget: WorkBudget, outputs: Outputs) -> bool:
        """Learn the events that are ripe, given the time of the next record and of the last tick.
        Returns whether the budget sufficed."""
        if not (self._after_ms or self._state.ripening):
            return True
        if not self._store.start_ripening(budget):
            return False
        if not self._after_ms:  # the setting is gone, so the labels that it held are due now
            record_ms = self._state.arrived_ms
        while (band := self._store.first_ripe(record_ms, tick_ms)) is not None:
            if budget.ids <= 0:
                return False
            budget.ids -= LEARNING_COST
            key, entry = self._store.pop_ripe(band)
            if entry:
                self._learn_ripe(key, entry, outputs)
        if not self._after_ms:
            self._state.ripening = None
        return True

    def _is_duplicate(
        self, entry: JoinEntry, event: Event, record_digest: bytes, own_digest: bytes
    ) -> bool:
        if not entry.features_digest:  # table format 2 had a digest of the vector
            features = released_features(event, self._settings)
            return entry.record_digest == self._pipeline.released_digest(features)
        is_same_record = bool(record_digest) and record_digest == entry.record_digest
        return is_same_record or own_digest == entry.features_digest

    def _set_aside(self, key: str, entry: JoinEntry) -> int | None:
        """Make way for a new version of an event. If the old one was waiting to ripen, the new one
        takes its turn, and this returns its time."""
        old = entry.event
        unripe_since_ms = None
        if old and entry.stage is JoinStage.WAITING:
            self._pipeline.withdraw(entry.id(key), old)
            self._counts.held_labels -= entry.held is not None
            if entry.is_ripening:
                unripe_since_ms = old.time_ms
        elif old:
            entry.earlier = old
            # An update of a fraud is not genuine for lack of a second chargeback.
            entry.takes_default = self._pipeline.has_label(old, self._default)
        entry.is_reused = False  # so that labels which were refused can be sent again
        entry.renewed_ms = self._state.arrived_ms
        self._counts.replaced += 1
        return unripe_since_ms

    def _label_waiting(self, key: str, entry: JoinEntry, label: Label) -> None:
        if entry.is_ripening and entry.event:
            self._pipeline.classes.check(label.label)
            self._counts.held_labels += self._hold(label, entry)
            self._pipeline.anticipate(entry.id(key), entry.event, label.label, label.time_ms)
        else:
            self._learn(key, entry, label.label, self._state.clock_ms)

    def _hold(self, label: Label, entry: JoinEntry) -> bool:
        """Returns whether it is the id's first. Its class stays unknown until it is learned,
        as a new one would give the label away."""
        earlier = entry.held
        if earlier and class_key(earlier.label) == class_key(label.label):
            self._counts.duplicates += 1
        else:
            self._counts.replaced_labels += earlier is not None
            entry.held = label
        return earlier is None

    def _learn_ripe(self, key: str, entry: JoinEntry, outputs: Outputs) -> None:
        assert entry.event, "a waiting entry has its event"
        held = entry.held
        entry.held = None
        entry.ripening_page = -1
        self._counts.held_labels -= held is not None
        label = held.label if held else self._default if entry.takes_default else None
        if label is None:
            self._pipeline.anticipate(entry.id(key), entry.event, None, 0)
            return
        ripe_ms = max(self._state.clock_ms, entry.event.time_ms + self._after_ms)
        try:
            self._learn(key, entry, label, ripe_ms)
            self._counts.assumed_labels += held is None
        except BadRecordError as error:  # the event stays, and will be counted as expired
            outputs.dead_letters += [DeadLetter(held.source, str(error))] if held else []

    def _learn(self, key: str, entry: JoinEntry, label: LabelValue, now_ms: int) -> None:
        assert entry.event, "a waiting entry has its event"
        self._pipeline.learn(entry.id(key), entry.event, label, now_ms, replaces=entry.earlier)
        entry.stage = JoinStage.LEARNED
        entry.earlier = None
