"""Keeps a stream's scores: the lifetime accuracy in its counts, and the rest in the table."""

from msgspec import Raw

from icsl_stream.engine.state.event_state import EventState, Seen
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction, Store
from icsl_stream.engine.stream_memory import StreamMemory
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned
from icsl_stream.scores.history import Point, ScoreHistory
from icsl_stream.scores.rolling import FORMAT_VERSION, RollingScores

_HISTORY = "history"


class ScoreObserver:
    """Scores a stream's published predictions as their labels come.

    A prediction that was `warming_up` is counted, and is in no score.
    """

    def __init__(
        self, transaction: StateTransaction, state: StreamState, memory: StreamMemory
    ) -> None:
        self._counts = state.counts
        self._memory = memory
        self._namespace = StateNamespace(transaction, Section.SCORES, state.stream)
        self._rolling = _load(self._namespace)
        self._history: ScoreHistory | None = None  # held only while it has changes to save
        self._has_changed = False

    def answered(self, events: list[Seen]) -> None:
        rolling = self._changing()
        states = [event for _, event, _ in events]
        rolling.add_predictions(states)
        self._counts.warming_up += [event.is_scored for event in states].count(False)
        if rolling.first_event_ms is None:
            rolling.first_event_ms = events[0][2]
        rolling.last_event_ms = events[-1][2]

    def labelled(self, labels: list[Seen]) -> None:
        rolling = self._changing()
        rolling.add_to_mix([event for _, event, _ in labels])
        rolling.last_label_ms = labels[-1][2]
        scored = [seen for seen in labels if seen[1].is_scored]
        events = [event for _, event, _ in scored]
        start = 0
        self._counts.accuracy.extend([event.predicted == event.label for event in events])
        while part := events[start : start + (room := rolling.outcomes.room)]:
            rolling.add_labels(part)
            start += len(part)
            if len(part) == room:
                self._add_point(scored[start - 1][2])

    def corrected(self, event: EventState, old_label: int) -> None:
        for label, weight in (old_label, -1), (event.label, 1):
            if event.is_scored:
                self._counts.accuracy.add(event.predicted == label, weight)
            self._changing().amend(event, label, weight)
            if event.is_scored:
                errors = weight * (label != event.predicted), weight * (label != event.last_label)
                self._open_history().amend(event.row, *errors)

    def keep_classes(self, kept: list[int]) -> None:
        self._changing().keep_classes(kept)

    def save(self) -> None:
        if self._has_changed:
            self._namespace.put(self._rolling)
        if self._history:
            self._namespace.put(self._history, _HISTORY)
        self._history = None
        self._has_changed = False

    def _changing(self) -> RollingScores:
        self._has_changed = True
        self._rolling.name_classes(self._memory.classes.names)
        return self._rolling

    def _open_history(self) -> ScoreHistory:
        self._history = (
            self._history or self._namespace.get(ScoreHistory, _HISTORY) or ScoreHistory()
        )
        return self._history

    def _add_point(self, now_ms: int) -> None:
        block = self._rolling.outcomes.blocks[-1]
        neither, model, baseline, *_ = *block.counts, 0, 0
        balanced = round(1000 * (self._rolling.balanced_accuracy() or 0))
        self._open_history().add(
            Point(block.until, now_ms, block.items, neither + baseline, neither + model, balanced)
        )


def stored_scores(store: Store, stream: str) -> tuple[RollingScores, bytes]:
    """Without loading the stream. Its `ScoreHistory` stays packed, and is empty if it has none."""
    namespace = StateNamespace(StateTransaction(store), Section.SCORES, stream)
    return _load(namespace), bytes(namespace.get(Raw, _HISTORY) or b"")


def _load(namespace: StateNamespace) -> RollingScores:
    if not (stored := namespace.get_packed()):
        return RollingScores()
    if unpack(stored, Versioned).version == 1:  # its second field was always 0
        stored = pack([FORMAT_VERSION, *unpack(stored, list[Raw])[2:]])
    return unpack_versioned(stored, RollingScores, FORMAT_VERSION, "a stream's scores")
