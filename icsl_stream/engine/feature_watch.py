"""Cuts a stream's events into blocks for its feature monitor, and stores both."""

from icsl_stream.drift.block import FeatureBlock, BinLayout
from icsl_stream.drift.features import FeatureMonitor
from icsl_stream.drift.notice import EventMark
from icsl_stream.drift.version_1 import StoredMonitor, upgraded_features
from icsl_stream.engine.alerts import AlertCollector
from icsl_stream.engine.event_state import EventState, Seen
from icsl_stream.engine.store import StateNamespace
from icsl_stream.memory.rows import as_matrix, widened
from icsl_stream.messages.columns import Columns

# The names end in their format's version.
MONITOR, OLD_MONITOR, BLOCK = "features.2", "features.1", "block.1"


def mark_of(event_id: str | int | None, entry: EventState) -> EventMark:
    """An event is dated by its own time, never by its label's."""
    return EventMark(event_id, entry.time_ms, entry.position)


class FeatureObserver:
    """Vectors wait in RAM until the block is full or must be stored: counting is cheaper in bulk.

    Columns count from the first vector that has them, since `columns` may be ahead.
    """

    def __init__(self, shelf: StateNamespace, columns: Columns, alerts: AlertCollector) -> None:
        self._shelf, self._columns, self._alerts = shelf, columns, alerts
        if old := shelf.get(StoredMonitor, OLD_MONITOR):
            shelf.update({MONITOR: upgraded_features(old, columns.known), OLD_MONITOR: None})
        self.monitor = shelf.get(FeatureMonitor, MONITOR) or FeatureMonitor()
        self._block = shelf.get(FeatureBlock, BLOCK) or FeatureBlock()
        self._vectors: list[bytes] = []
        self._unsaved: dict[str, object] = {}
        self._plan: BinLayout | None = None
        self._grow(len(self._block.last))  # the block is stored more often than the bins

    def add(self, events: list[Seen]) -> None:
        block = self._block
        self._unsaved[BLOCK] = block
        while events:
            room = FeatureMonitor.BLOCK - block.events
            taken, events = events[:room], events[room:]
            if not block.events:
                block.first = mark_of(*taken[0][:2])
            block.events += len(taken)
            self._vectors += [entry.vector for _, entry, _ in taken]
            if len(taken) == room:
                self._close(*taken[-1])

    def forget(self, event_id: str) -> None:
        self._count()
        self.monitor.forget(event_id)
        self._block.forget(event_id)
        self._unsaved = {MONITOR: self.monitor, BLOCK: self._block}

    def keep(self, kept: list[int]) -> None:
        self._count()
        block, monitor = self._block, self.monitor
        block.keep([column for column in kept if column < len(block.last)], monitor.bins.texts)
        for notice in monitor.keep(kept, self._columns.known):
            self._alerts.drift(None, notice)
        self._unsaved = {MONITOR: monitor, BLOCK: block}

    def save(self) -> None:
        self._count()
        self._shelf.update(self._unsaved)
        self._unsaved = {}

    def _count(self) -> None:
        if not self._vectors:
            return
        x, self._vectors = widened(as_matrix(self._vectors), len(self._block.last)), []
        self._grow(x.shape[1])
        self._block.add(x, self._current_plan())

    def _grow(self, width: int) -> None:
        if width > len((bins := self.monitor.bins).round):
            self._block.grow(width)
            bins.grow([is_text for _, is_text in self._columns.known[:width]])

    def _current_plan(self) -> BinLayout:
        if not self._plan or self._plan.revision != self.monitor.bins.revision:
            self._plan = BinLayout(self.monitor.bins)
        return self._plan

    def _close(self, event_id: str | int, entry: EventState, now_ms: int) -> None:
        self._count()
        block, monitor = self._block, self.monitor
        time_ms = entry.time_ms or now_ms  # a backlog has its nights too
        for notice in monitor.read(block, self._current_plan(), self._columns.known, time_ms):
            self._alerts.drift(event_id, notice, (entry.born, entry.position))
        self._unsaved[MONITOR] = monitor
