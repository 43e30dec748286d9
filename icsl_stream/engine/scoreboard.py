"""Keeps a stream's scores: the lifetime accuracy in its head, and the rest on a shelf."""

from msgspec import Raw

from icsl_stream.engine.head import Head
from icsl_stream.engine.learner import Learner
from icsl_stream.engine.ledger import Entry
from icsl_stream.engine.observer import Seen
from icsl_stream.engine.store import Draft, Section, Shelf, Store
from icsl_stream.errors import StoredFormatError
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.scores.history import History, Point
from icsl_stream.scores.rolling import FORMAT_VERSION, Rolling

_HISTORY = "history"


class Scoreboard:
    def __init__(self, draft: Draft, head: Head, learner: Learner) -> None:
        self._accuracy, self._learner = head.counts.accuracy, learner
        self._shelf = Shelf(draft, Section.SCORES, head.stream)
        self._rolling = _load(self._shelf, head.counts.labels_seen)
        self._history: History | None = None  # held only while it has changes to save
        self._has_changed = False

    def answered(self, events: list[Seen]) -> None:
        rolling = self._changing()
        rolling.add_predictions([entry for _, entry, _ in events])
        if rolling.first_event_ms is None:
            rolling.first_event_ms = events[0][2]
        rolling.last_event_ms = events[-1][2]

    def labelled(self, labels: list[Seen]) -> None:
        rolling, entries, start = self._changing(), [entry for _, entry, _ in labels], 0
        self._accuracy.extend([e.predicted == e.label for e in entries if e.position >= WARM_UP])
        while part := entries[start : start + (room := rolling.outcomes.room)]:
            rolling.add_labels(part)
            start += len(part)
            if len(part) == room:
                self._add_point(labels[start - 1][2])
        rolling.last_label_ms = labels[-1][2]

    def corrected(self, entry: Entry, old_label: int) -> None:
        self._accuracy.add(entry.position, entry.predicted == old_label, weight=-1)
        self._accuracy.add(entry.position, entry.predicted == entry.label)
        if entry.row < self._rolling.first_row:
            return
        for label, weight in (old_label, -1), (entry.label, 1):
            self._changing().amend(entry, label, weight)
            errors = weight * (label != entry.predicted), weight * (label != entry.last_label)
            self._open_history().amend(entry.row, *errors)

    def save(self) -> None:
        if self._has_changed:
            self._shelf.put(self._rolling)
        if self._history:
            self._shelf.put(self._history, _HISTORY)
        self._history, self._has_changed = None, False

    def _changing(self) -> Rolling:
        self._has_changed = True
        self._rolling.name_classes(self._learner.classes.names)
        return self._rolling

    def _open_history(self) -> History:
        self._history = self._history or self._shelf.get(History, _HISTORY) or History()
        return self._history

    def _add_point(self, now_ms: int) -> None:
        block = self._rolling.outcomes.blocks[-1]
        neither, model, baseline, *_ = *block.counts, 0, 0
        balanced = round(1000 * (self._rolling.balanced_accuracy() or 0))
        self._open_history().add(
            Point(block.until, now_ms, block.items, neither + baseline, neither + model, balanced)
        )


def stored_scores(store: Store, stream: str) -> tuple[Rolling, bytes]:
    """Without loading the stream. Its `History` stays packed, and is empty if it has none."""
    shelf = Shelf(Draft(store), Section.SCORES, stream)
    return _load(shelf, 0), bytes(shelf.get(Raw, _HISTORY) or b"")


def _load(shelf: Shelf, first_row: int) -> Rolling:
    rolling = shelf.get(Rolling) or Rolling(first_row=first_row)
    if rolling.version != FORMAT_VERSION:
        raise StoredFormatError("a stream's scores", rolling.version, FORMAT_VERSION)
    return rolling
