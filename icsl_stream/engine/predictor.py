"""One stream, once its events are joined with their labels."""

from icsl_stream.engine.alerts import Alerts
from icsl_stream.engine.answerer import Answerer
from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry, Stage
from icsl_stream.engine.observer import Observer, Seen
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.engine.watch import Watch
from icsl_stream.memory.rows import Row
from icsl_stream.messages.labels import LabelValue
from icsl_stream.messages.outputs import Prediction
from icsl_stream.models.protocol import Model
from icsl_stream.settings import StreamSettings

MAX_QUERIES = 384
HISTORY_DELAY = 200  # the most rows of an import that are predicted before any of them is learned


class Predictor:
    """Gathers events into micro-batches, and tells observers of answers and labels.

    The caller keeps each event's entry, and hands it back with the label.
    """

    def __init__(self, draft: Draft, stream: str, settings: StreamSettings, model: Model) -> None:
        self._heads = Shelf(draft, Section.HEAD, stream)
        self.head = self._heads.get(Head) or Head(stream)
        self.learner = Learner(draft, stream, settings, model)
        self.alerts = Alerts(self.head)
        self._answerer = Answerer(stream, self.learner, self.alerts, settings)
        self.watch = Watch(draft, self.head, self.learner, settings, self.alerts)
        self.observers: list[Observer] = [self.watch]
        self._counts, self._settings = self.head.counts, settings
        self._asked: list[Seen] = []
        self._labelled: list[Seen] = []
        self._new_rows: list[Row] = []
        self._predictions: list[Prediction] = []

    def ask(
        self, event_id: str | int, entry: Entry, now_ms: int = 0, *, explain: bool = False
    ) -> None:
        counts = self._counts
        entry.position, entry.born = counts.events, counts.labels_seen
        entry.last_label, entry.time_ms = self.head.last_label, now_ms
        counts.events += 1
        counts.pending += 1
        self._asked.append((event_id, entry, now_ms))
        if explain or self._settings.reasons:
            self.flush()
            self._predictions[-1].reasons = self._answerer.explain(entry.vector, entry.predicted)
        elif len(self._asked) >= MAX_QUERIES:
            self.flush()

    def learn(self, event_id: str | int, entry: Entry, label: LabelValue, now_ms: int = 0) -> None:
        counts, learner = self._counts, self.learner
        entry.label = self.head.last_label = learner.classes.number(label)
        if entry.label >= learner.context_classes:
            self.flush()  # the open queries were asked among fewer classes
        entry.stage, entry.row = Stage.LEARNED, counts.labels_seen
        row = Row(
            entry.row, entry.born, entry.label, entry.vector, entry.note, event_id, entry.texts
        )
        learner.fresh.append(row)
        self._labelled.append((event_id, entry, now_ms))
        self._new_rows.append(row)
        counts.labels_seen += 1
        counts.pending -= 1
        self._refresh_if_due(entry.label)

    def correct(self, entry: Entry, label: LabelValue) -> None:
        counts, learner = self._counts, self.learner
        number = learner.classes.number(label)
        if number == entry.label:
            counts.duplicates += 1
            return
        self.flush()
        counts.corrections += 1
        learner.relabel(entry.row, entry.label, number)
        old, entry.label = entry.label, number
        for observer in self.observers if entry.position >= 0 else []:
            observer.corrected(entry, old)
        self._refresh_if_due(number)

    def learn_history(self, rows: list[tuple[str | int, Entry, LabelValue]]) -> None:
        """Nothing is published or scored. The built-in model predicts the rows for its track
        record, in runs, so that it does not come to count on labels that come at once."""
        self.flush()
        counts, observers, self.observers = self._counts, self.observers, []
        published, start = len(self._predictions), 0
        while run := rows[start : start + min(HISTORY_DELAY, counts.labels_seen // 4 + 1)]:
            start += len(run)
            counts.pending += len(run)
            for _, entry, _ in run:
                entry.position, entry.born = -1, counts.labels_seen
            if self._settings.uses_builtin:
                self._asked = [(row_id, entry, 0) for row_id, entry, _ in run]
                self.flush()
            for row_id, entry, label in run:
                self.learn(row_id, entry, label)
        self.flush()
        del self._predictions[published:]
        self.observers = observers
        counts.imported += len(rows)

    def forget(self, keys: list[str], rows: list[int]) -> None:
        """`rows` may have left the memory already, since a model's fits can outlast them."""
        self.flush()
        for key in keys:
            self.watch.forget(key)
        if rows:
            self._answerer.forget()
            self.learner.forget(rows, self._revision)

    def take_predictions(self) -> list[Prediction]:
        """Answer what is still open. Predictions come in the order of their events."""
        self.flush()
        predictions, self._predictions = self._predictions, []
        return predictions

    def size_bytes(self) -> int:
        """A generous figure for RAM."""
        return self.learner.size_bytes() + self.watch.size_bytes() + self._answerer.size_bytes()

    def save(self) -> None:
        self.flush()
        for observer in self.observers:
            observer.save()
        self.learner.save()
        self._heads.put(self.head)

    def flush(self) -> None:
        """Work is put off until here, which must come before the context changes."""
        if asked := self._asked:
            self._asked = []
            self._predictions += self._answerer.answer(asked)
            for observer in self.observers:
                observer.answered(asked)
        if labelled := self._labelled:
            self._labelled = []
            for observer in self.observers:
                observer.labelled(labelled)
            for (_, entry, _), row in zip(labelled, self._new_rows, strict=True):
                row.note, entry.note, entry.vector, entry.texts = entry.note, b"", b"", ()
            self._new_rows.clear()

    @property
    def _revision(self) -> int:
        return self._counts.labels_seen + self._counts.corrections

    def _refresh_if_due(self, label: int) -> None:
        revision, learner = self._revision, self.learner
        if revision >= learner.due_at or label >= learner.context_classes:
            self.flush()
            learner.refresh(revision)
