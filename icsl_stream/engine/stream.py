"""One stream: joins its events with their labels."""

from collections.abc import Iterable
from hashlib import blake2b

from icsl_stream.engine.ledger import Allowance, Entry, Ledger, Stage
from icsl_stream.engine.predictor import Predictor
from icsl_stream.engine.scoreboard import Scoreboard
from icsl_stream.engine.store import Draft
from icsl_stream.errors import BadRecordError
from icsl_stream.messages.inputs import Event, Label, Source
from icsl_stream.messages.labels import class_name
from icsl_stream.messages.outputs import DeadLetter, Outputs
from icsl_stream.models.protocol import Model
from icsl_stream.settings import StreamSettings


class Stream:
    def __init__(self, draft: Draft, name: str, settings: StreamSettings, model: Model) -> None:
        self._predictor = Predictor(draft, name, settings, model)
        self.head, self.learner = self._predictor.head, self._predictor.learner
        self._predictor.observers.append(Scoreboard(draft, self.head, self.learner))
        self._counts, self._alerts = self.head.counts, self._predictor.alerts
        self._wait_ms, self._max_ids = settings.label_wait_ms, settings.max_ids
        self._ledger = Ledger(draft, self.head, self._wait_ms)
        self._dead_letters: list[DeadLetter] = []
        self._traced: dict[tuple[str, str | int], Source] = {}

    def handle(self, records: Iterable[Event | Label], allowance: Allowance) -> None:
        head, queue, ledger = self.head, self.head.queue, self._ledger
        for record in records:
            if record.time_ms > head.clock_ms:
                head.clock_ms = record.time_ms
                ledger.clear_expired(head.clock_ms, allowance)
            self._handle(record, head.clock_ms)
            while queue.size > self._max_ids:
                if ledger.drop_oldest():
                    self._alerts.waiting_cap(record.id, head.clock_ms, self._max_ids)

    def finish(self, now_ms: int, allowance: Allowance, outputs: Outputs) -> None:
        """Answer what is still open, and write the state."""
        outputs.predictions += self._predictor.take_predictions()
        outputs.alerts += self._alerts.take()
        outputs.dead_letters += self._dead_letters
        outputs.traced |= self._traced
        self._dead_letters, self._traced = [], {}
        self._ledger.clear_expired(max(now_ms, self.head.clock_ms), allowance)
        self._ledger.save()
        self._predictor.save()

    def _handle(self, record: Event | Label, now_ms: int) -> None:
        try:
            if isinstance(record, Event):
                self._on_event(record, now_ms)
            else:
                self._on_label(record, now_ms)
        except BadRecordError as error:
            self._dead_letters.append(DeadLetter(record.source, str(error)))

    def _on_event(self, event: Event, now_ms: int) -> None:
        key, counts = str(event.id), self._counts
        entry = self._ledger.find(key, now_ms)
        if entry and entry.stage is not Stage.LABEL_ONLY:
            known = self.learner.columns.encode(event.features)
            if known is None or _digest(known) != entry.digest:
                raise BadRecordError(f"the id {key!r} was sent before with other features")
            counts.duplicates += 1
            return
        vector = self.learner.columns.discover(event.features)
        entry = entry or self._ledger.add(key, Entry(Stage.WAITING), now_ms)
        entry.stage, entry.vector, entry.digest = Stage.WAITING, vector, _digest(vector)
        if event.source and event.source.headers:
            self._traced[event.stream, event.id] = event.source
        self._predictor.watch.event_came(event.id, now_ms)
        self._predictor.ask(event.id, entry, now_ms)
        if early := entry.early:
            entry.early = None
            counts.early_labels -= 1
            self._handle(early, now_ms)

    def _on_label(self, label: Label, now_ms: int) -> None:
        key = str(label.id)
        self._predictor.watch.label_came(label.id, now_ms)
        entry = self._ledger.find(key, now_ms)
        if entry is None or entry.stage is Stage.LABEL_ONLY:
            self._hold(label, entry, now_ms)
        elif entry.stage is Stage.EXPIRED:
            self._counts.late_labels += 1
            self._alerts.labels_late(label.id, now_ms, self._wait_ms)
        elif entry.stage is Stage.WAITING:
            self._predictor.learn(label.id, entry, label.label, now_ms)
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


def _digest(vector: bytes) -> bytes:
    return blake2b(vector, digest_size=8).digest()
