"""Joins one stream's events with their labels."""

from icsl_stream.engine.ledger import Allowance, Entry, Ledger, Stage, digest
from icsl_stream.engine.predictor import Predictor
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.labels import class_name
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.settings import StreamSettings

LEARNING_COST = 5  # of the allowance: a label takes as long to learn as so many ids to clear away


class Join:
    """With a `default_label`, the labels that come early are all of the other classes. So each
    is held until its event is ripe, and all classes are learned equally late."""

    def __init__(self, predictor: Predictor, ledger: Ledger, settings: StreamSettings) -> None:
        self._predictor, self._ledger = predictor, ledger
        self._learner, self._counts = predictor.learner, predictor.head.counts
        self._wait_ms = settings.label_wait_ms
        self._default, self._ripe_ms = settings.default_label, settings.default_after_ms

    def on_event(self, event: Event, now_ms: int, outputs: Outputs) -> None:
        key, counts, columns = str(event.id), self._counts, self._learner.columns
        entry = self._ledger.find(key, now_ms)
        if entry and entry.stage is not Stage.LABEL_ONLY:
            known = columns.encode(event.features)
            if known is None or digest(known) != entry.digest:
                raise BadRecordError(f"the id {key!r} was sent before with other features")
            counts.duplicates += 1
            return
        vector = columns.discover(event.features)
        entry = entry or self._ledger.add(key, Entry(Stage.WAITING), now_ms)
        entry.stage, entry.vector, entry.digest = Stage.WAITING, vector, digest(vector)
        entry.texts, entry.has_whole_id = columns.texts(event.features), type(event.id) is int
        if event.source and event.source.headers:
            outputs.traced[event.stream, event.id] = event.source
        self._predictor.watch.event_came(event.id, now_ms)
        self._predictor.ask(event.id, entry, now_ms, explain=event.explain)
        if early := entry.early:
            entry.early = None
            counts.early_labels -= 1
            try:
                self._label_waiting(key, entry, early, now_ms)
            except BadRecordError as error:
                outputs.dead_letters.append(DeadLetter(early.source, str(error)))

    def on_label(self, label: Label, now_ms: int) -> None:
        key = str(label.id)
        self._predictor.watch.label_came(label.id, now_ms)
        entry = self._ledger.find(key, now_ms)
        if entry is None or entry.stage is Stage.LABEL_ONLY:
            self._learner.classes.check(label.label)
            entry = entry or self._ledger.add(key, Entry(Stage.LABEL_ONLY), now_ms)
            self._counts.early_labels += self._hold(label, entry)
        elif entry.stage is Stage.WAITING:
            self._label_waiting(key, entry, label, now_ms)
        elif entry.stage is Stage.EXPIRED:
            self._counts.late_labels += 1
            self._predictor.alerts.labels_late(label.id, now_ms, self._wait_ms)
        else:
            self._predictor.correct(entry, label.label)

    def ripen(self, now_ms: int, allowance: Allowance, outputs: Outputs) -> bool:
        """Learn the events that are old enough. Returns whether the allowance sufficed."""
        queue = self._predictor.head.queue
        if not (self._ripe_ms or queue.unripe):
            return True
        unripe = self._ledger.unripe()
        while unripe.oldest_ms is not None and unripe.oldest_ms + self._ripe_ms <= now_ms:
            if allowance.ids <= 0:
                return False
            allowance.ids -= LEARNING_COST
            key, entry = self._ledger.pop_unripe()
            if entry and entry.stage is Stage.WAITING:
                self._learn_ripe(key, entry, outputs)
        if not self._ripe_ms:  # the setting is gone, and what it held has been learned
            queue.unripe = None
        return True

    def _label_waiting(self, key: str, entry: Entry, label: Label, now_ms: int) -> None:
        if entry.since_ms + self._ripe_ms <= now_ms:
            self._predictor.learn(entry.id(key), entry, label.label, now_ms)
        else:
            self._learner.classes.check(label.label)
            self._counts.held_labels += self._hold(label, entry)

    def _hold(self, label: Label, entry: Entry) -> bool:
        """Returns whether it is the id's first. Its class stays unknown until it is learned,
        as a new one would give the label away."""
        earlier = entry.early
        if earlier and class_name(earlier.label) == class_name(label.label):
            self._counts.duplicates += 1
        else:
            entry.early = label
        return earlier is None

    def _learn_ripe(self, key: str, entry: Entry, outputs: Outputs) -> None:
        held, entry.early = entry.early, None
        self._counts.held_labels -= held is not None
        if (label := held.label if held else self._default) is None:
            return
        try:
            self._predictor.learn(entry.id(key), entry, label, entry.since_ms + self._ripe_ms)
            self._counts.assumed_labels += held is None
        except BadRecordError as error:  # the event stays, and will be counted as expired
            outputs.dead_letters += [DeadLetter(held.source, str(error))] if held else []
