"""One stream: joins its events with their labels."""

from datetime import timedelta
from hashlib import blake2b

from icsl_stream.engine.ledger import Entry, Ledger, Stage
from icsl_stream.engine.predictor import Predictor
from icsl_stream.engine.store import Draft
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.labels import class_name
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.protocol import Model
from icsl_stream.settings import StreamSettings


class Stream:
    def __init__(self, draft: Draft, name: str, settings: StreamSettings, model: Model) -> None:
        self._predictor = Predictor(draft, name, settings, model)
        self.head, self.learner = self._predictor.head, self._predictor.learner
        self._counts, self._alerts = self.head.counts, self._predictor.alerts
        self._ledger = Ledger(draft, name, self.head.queue)
        self._wait_ms = wait_ms(settings)
        self._max_ids = settings.max_ids
        self._dead_letters: list[DeadLetter] = []

    def handle(self, record: Event | Label, now_ms: int) -> None:
        self.expire(now_ms)
        try:
            if isinstance(record, Event):
                self._on_event(record, now_ms)
            else:
                self._on_label(record, now_ms)
        except BadRecordError as error:
            self._dead_letters.append(DeadLetter(record.source, str(error)))
        while len(self._ledger) > self._max_ids:
            if self._forget_oldest()[1].stage in (Stage.WAITING, Stage.LABEL_ONLY):
                self._alerts.waiting_cap(record.id, now_ms, self._max_ids)

    def expire(self, now_ms: int) -> None:
        queue = self._ledger.queue
        while queue.oldest_ms is not None and queue.oldest_ms + self._wait_ms < now_ms:
            key, entry = self._forget_oldest()
            if entry.stage is Stage.WAITING:
                self._ledger.add(key, Entry(Stage.EXPIRED, entry.digest), now_ms)

    def finish(self, outputs: Outputs) -> None:
        """Answer what is still open, and write the state."""
        outputs.predictions += self._predictor.take_predictions()
        outputs.alerts += self._alerts.take()
        outputs.dead_letters += self._dead_letters
        self._dead_letters.clear()
        self._ledger.save()
        self._predictor.save()

    def _on_event(self, event: Event, now_ms: int) -> None:
        key, counts = str(event.id), self._counts
        entry = self._ledger.get(key)
        if entry and entry.stage is not Stage.LABEL_ONLY:
            known = self.learner.columns.encode(event.features)
            if known is None or _digest(known) != entry.digest:
                raise BadRecordError(f"the id {key!r} was sent before with other features")
            counts.duplicates += 1
            return
        vector = self.learner.columns.discover(event.features)
        entry = entry or self._ledger.add(key, Entry(Stage.WAITING), now_ms)
        entry.stage, entry.vector, entry.digest = Stage.WAITING, vector, _digest(vector)
        self._predictor.ask(event.id, entry, now_ms)
        if early := entry.early:
            entry.early = None
            counts.early_labels -= 1
            self.handle(early, now_ms)

    def _on_label(self, label: Label, now_ms: int) -> None:
        key = str(label.id)
        entry = self._ledger.get(key)
        if entry is None or entry.stage is Stage.LABEL_ONLY:
            self._hold(label, entry, now_ms)
        elif entry.stage is Stage.EXPIRED:
            self._counts.late_labels += 1
            self._alerts.labels_late(label.id, now_ms, self._wait_ms)
        elif entry.stage is Stage.WAITING:
            self._predictor.learn(label.id, entry, label.label)
            entry.stage = Stage.LEARNED
        else:
            self._predictor.correct(entry, label.label)

    def _hold(self, label: Label, entry: Entry | None, now_ms: int) -> None:
        # Its class stays unknown until it is learned: a new one would give the label away.
        self.learner.classes.check(label.label)
        if entry is None:
            entry = self._ledger.add(str(label.id), Entry(Stage.LABEL_ONLY), now_ms)
            self._counts.early_labels += 1
        elif entry.early and class_name(entry.early.label) == class_name(label.label):
            self._counts.duplicates += 1
            return
        entry.early = label

    def _forget_oldest(self) -> tuple[str, Entry]:
        key, entry = self._ledger.pop_oldest()
        if entry.stage is Stage.WAITING:
            self._counts.pending -= 1
            self._counts.expired_events += 1
        elif entry.stage is Stage.LABEL_ONLY:
            self._counts.early_labels -= 1
            self._counts.expired_labels += 1
        return key, entry


def wait_ms(settings: StreamSettings) -> int:
    return settings.label_wait // timedelta(milliseconds=1)


def _digest(vector: bytes) -> bytes:
    return blake2b(vector, digest_size=8).digest()
