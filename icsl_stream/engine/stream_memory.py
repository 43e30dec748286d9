"""A stream's labelled rows and classes: which it remembers, and how they are stored."""

from collections.abc import Collection

import numpy as np
from msgspec import Struct, field

from icsl_stream.constants import LabelValue
from icsl_stream.engine.state.renumbering import Renumbering
from icsl_stream.engine.state.reserve import Reserve, ReserveState
from icsl_stream.engine.state.row_store import RowSource, RowSources, RowStore
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.classes import Classes
from icsl_stream.features.columns import Columns
from icsl_stream.memory.factory import Strategy, make_memory
from icsl_stream.memory.relevance import without_age_clues
from icsl_stream.memory.rows import Row, Rows, take_columns
from icsl_stream.models.protocol import Context

MEMORY = "memory"  # the name under which `MemoryState` is stored
RESERVE_FACTOR = 2  # the reserve's size, in long-term stores


class MemoryState(Struct, array_like=True):
    """What is stored of a memory besides its rows, as of the last refresh."""

    settled: int = 0  # how many labels came before the fresh rows
    revision: int = 0  # those, and the corrections
    classes: list[LabelValue] = []
    class_totals: list[int] = []  # of all settled rows, but those forgotten or replaced
    strategy: str = ""  # the strategy and sizes that `strategy_state` belongs to
    strategy_state: bytes = b""
    run_start: int = 0  # rows from this index on have been through no selection
    class_numbers: Renumbering = field(default_factory=Renumbering)
    reserve: ReserveState = field(default_factory=ReserveState)
    returning: list[int] = []  # the rows that come back from the reserve at the next refresh
    replaced: dict[int, int] = {}  # those that leave then, and their labels


class StreamMemory:
    """The rows that a stream's model is shown.

    New rows stay `fresh` until `settle` hands them to the strategy, and rows enter or leave the
    context only then. So what is stored rebuilds the same context after a restart.
    """

    def __init__(
        self,
        transaction: StateTransaction,
        stream: str,
        strategy: Strategy,
        columns: Columns,
        max_classes: int,
    ) -> None:
        self._namespace = StateNamespace(transaction, Section.CONTEXT, stream)
        self._state = state = self._namespace.get(MemoryState, MEMORY) or MemoryState()
        self._strategy = strategy
        self._max_classes = max_classes
        self._context: Context | None = None
        self._has_changed = False
        self.columns = columns
        self.classes = Classes(list(state.classes), max_classes)

        self._row_store = RowStore(transaction, stream, state.settled)
        self._sources = RowSources(transaction, stream)
        self._reserve_size = RESERVE_FACTOR * strategy.selected_rows
        self._reserve = Reserve(transaction, stream, state.reserve, self._reserve_size)
        self._left: list[Rows] = []
        stored, self.fresh = self._row_store.load()
        if state.strategy != str(strategy):
            state.strategy = str(strategy)
            state.strategy_state = b""
            self._has_changed = bool(len(stored))
        self._rebuild(stored, state.strategy_state)

    @property
    def settled(self) -> int:
        return self._state.settled

    @property
    def revision(self) -> int:
        return self._state.revision

    @property
    def run_start(self) -> int:
        """The index from which the rows have been through no selection."""
        return self._state.run_start

    @property
    def class_numbers(self) -> Renumbering:
        return self._state.class_numbers

    @property
    def context_classes(self) -> int:
        """How many classes the context has: none while it has no rows."""
        return len(self._state.classes) if len(self._memory.rows) else 0

    @property
    def long_rows(self) -> int:
        return self._memory.long_rows

    @property
    def rows_in_ram(self) -> int:
        return self._memory.rows_in_ram + len(self.fresh)

    def rows(self) -> Rows:
        return self._memory.rows + Rows.of(self.fresh)

    def rows_per_class(self) -> np.ndarray:
        return np.bincount(self._memory.rows.y, minlength=len(self.classes.names))

    def has_learned(self, label: int) -> bool:
        """Whether the stream has learned a row of this class, and not taken it back."""
        totals = self._state.class_totals
        if label < len(totals) and totals[label] > 0:
            return True
        return any(row.label == label for row in self.fresh)

    def context(self) -> Context:
        if self._context is None:
            state = self._state
            rows = self._memory.context_rows()
            # A row that was once selected stays so, even if the window has grown since.
            long_rows = min(int(rows.index.searchsorted(state.run_start)), len(rows) - 1)
            is_as_stored = self._strategy.name == "paper" or not long_rows
            self._context = Context(
                rows=rows if is_as_stored else without_age_clues(rows, long_rows),
                long_rows=long_rows,
                is_text=np.array([is_text for _, is_text in self.columns.known], bool),
                class_names=self.classes.names[: len(state.classes)],
                class_totals=np.array(state.class_totals[: len(state.classes)]),
                revision=state.revision,
                removed_rows=state.settled - sum(state.class_totals),
            )
        return self._context

    def sources(self, indexes: list[int]) -> list[RowSource]:
        stored = iter(self._sources.of([index for index in indexes if index < self.settled]))
        fresh = {row.index: RowSource.of(row) for row in self.fresh}
        return [fresh.get(index) or next(stored) for index in indexes]

    def settle(self, revision: int) -> list[Row]:
        """Move the fresh rows into the context, and return them."""
        state = self._state
        learned = self.fresh
        self.fresh = []
        state.settled += len(learned)
        state.revision = revision
        state.classes = list(self.classes.values)
        self._count([row.label for row in learned], 1)
        self._sources.add(learned)
        self._memory.add(Rows.of(learned))
        self._note_departures()
        if state.replaced:
            self.remove(list(state.replaced))
            self.uncount(list(state.replaced.values()))
        if state.returning:
            self._readmit(state.returning)
        state.returning = []
        state.replaced = {}
        return learned

    def relabel(self, row: Row, old_label: int) -> None:
        """Give a learned row its new label. One that has left gets a new chance to be kept."""
        self._context = None
        if (place := row.index - self.settled) >= 0:
            self.fresh[place].label = row.label
            self._row_store.touch([row.index])
            return
        self._count([old_label], -1)
        self._count([row.label], 1)
        if self._memory.relabel(row.index, row.label):
            self._row_store.touch([row.index])
        elif self._reserve.relabel(row.index, row.label):
            self._state.returning.append(row.index)
        elif row.vector and self._reserve_size:
            self._reserve.put(row)
            self._sources.add([row])
            self._state.returning.append(row.index)

    def replace(self, index: int, label: int) -> None:
        """Have a row leave at the next refresh, since a newer version of it has been learned."""
        self._state.replaced[index] = label
        self._has_changed = True

    def find(self, keys: Collection[str]) -> dict[int, str]:
        """The rows that have these ids, by index."""
        indexes = self._memory.rows.index.tolist() + self._reserve.indexes
        indexes += [row.index for row in self.fresh]
        ids = zip(indexes, (source.id for source in self.sources(indexes)), strict=True)
        return {index: str(id) for index, id in ids if str(id) in keys}

    def ids_with(self, column: int, value: float) -> list[str]:
        """The ids of the rows that have this value."""
        rows = self.rows() + self._reserve.read(self._reserve.indexes)
        indexes = rows.index[take_columns(rows.x, np.array([column]))[:, 0] == value]
        return [str(source.id) for source in self.sources(indexes.tolist())]

    def remove(self, indexes: list[int]) -> Rows:
        """Remove and return those of these settled rows that are held. The totals stay."""
        self._memory.forget(indexes)
        removed = Rows.joined([*self._left, self._reserve.take(indexes)])
        self._left.clear()
        self._row_store.touch(indexes)
        self._sources.remove(removed.index.tolist())
        self._context = None
        return removed

    def uncount(self, labels: list[int]) -> None:
        self._count(labels, -1)

    def readmit_reserve(self) -> None:
        """Let the strategy choose anew among its rows and all of the reserve's."""
        self._readmit(self._reserve.indexes)

    def keep_columns(self, kept: list[int]) -> None:
        """There must be no fresh rows, here and in `keep_classes`."""
        rows = self._memory.rows
        columns = np.array(kept, int)
        self._reserve.keep_columns(columns)
        self._rewrite(Rows(rows.index, rows.labels_before, rows.y, take_columns(rows.x, columns)))

    def keep_classes(self, kept: list[int]) -> None:
        state = self._state
        rows = self._memory.rows
        classes = np.array(kept, int)
        state.classes = [state.classes[at] for at in kept]
        state.class_totals = [state.class_totals[at] for at in kept]
        state.class_numbers.keep(kept)
        self.classes = Classes(list(state.classes), self._max_classes)
        self._reserve.keep_classes(classes)
        self._rewrite(Rows(rows.index, rows.labels_before, classes.searchsorted(rows.y), rows.x))

    def save(self) -> None:
        self._row_store.save(self._memory.rows, self.settled, self.fresh)
        if self._has_changed:
            self._sources.save()
            self._state.strategy_state = self._memory.state()
            self._namespace.put(self._state, MEMORY)
            self._has_changed = False

    def _readmit(self, indexes: list[int]) -> None:
        if len(returning := self._reserve.take(indexes)):
            rows = returning + self._memory.rows
            self._row_store.touch(returning.index.tolist())
            self._rebuild(rows[rows.index.argsort()], self._memory.state())

    def _rewrite(self, rows: Rows) -> None:
        self._row_store.touch(rows.index.tolist())
        self._has_changed = True
        self._rebuild(rows, self._memory.state())

    def _rebuild(self, rows: Rows, strategy_state: bytes) -> None:
        self._memory = make_memory(*self._strategy, self.columns)
        self._memory.on_evict = self._left.append
        self._memory.restore(rows, strategy_state)
        self._note_departures()

    def _note_departures(self) -> None:
        """Pass the rows that the strategy has let go on to the reserve."""
        self._context = None
        if self._left:
            left = Rows.joined(self._left)
            self._left.clear()
            self._row_store.touch(left.index.tolist())
            self._sources.remove(self._reserve.offer(left))
            self._has_changed = True
        if long_rows := self._memory.long_rows:
            start = int(self._memory.rows.index[long_rows])
            self._state.run_start = max(self._state.run_start, start)

    def _count(self, labels: list[int], change: int) -> None:
        totals = self._state.class_totals
        totals += [0] * (len(self.classes.names) - len(totals))
        for label in labels:
            totals[label] += change
        self._has_changed = True
