"""A few rows that have left a stream's memory, kept on disk in case they are needed again."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.memory.rows import Row, Rows, take_columns


def _no_rows() -> np.ndarray:
    return np.zeros(0, np.int64)


class ReserveState(Struct, array_like=True):
    """Which rows are in the reserve, and their labels."""

    index: np.ndarray = field(default_factory=_no_rows)
    y: np.ndarray = field(default_factory=_no_rows)


class Reserve:
    """Rows that wrong labels may have pushed out of the memory, to return after the corrections.

    A flood of wrong labels fills a rare class's share of the memory, and would fill any reserve
    that goes by class alone. But its rows follow each other closely, where the class's true rows
    lie far apart. So the rows that leave this one are those nearest to an earlier row of their
    class.
    """

    def __init__(
        self, transaction: StateTransaction, stream: str, state: ReserveState, size: int
    ) -> None:
        self._namespace = StateNamespace(transaction, Section.RESERVE, stream)
        self._state = state
        self._size = size

    @property
    def indexes(self) -> list[int]:
        return self._state.index.tolist()

    def offer(self, rows: Rows) -> list[int]:
        """Take in rows that have left the memory. Returns the indexes of those that are dropped."""
        held = len(self._state.index)
        index = np.append(self._state.index, rows.index)
        y = np.append(self._state.y, rows.y)
        order = np.lexsort((index, y))
        gaps = np.full(len(index), np.inf)
        gaps[order[1:]] = np.where(np.diff(y[order]), np.inf, np.diff(index[order]))
        stays = np.zeros(len(index), bool)
        stays[np.argsort(-gaps, kind="stable")[: self._size]] = True
        for dropped in index[:held][~stays[:held]].tolist():
            self._namespace.delete(dropped)
        self._write(rows[stays[held:]])
        self._state.index = index[stays]
        self._state.y = y[stays]
        return index[~stays].tolist()

    def put(self, row: Row) -> None:
        """Take in one row, whatever the room."""
        self._write(Rows.of([row]))
        self._state.index = np.append(self._state.index, row.index)
        self._state.y = np.append(self._state.y, row.label)

    def relabel(self, index: int, label: int) -> bool:
        """Returns whether the row is here."""
        is_it = self._state.index == index
        self._state.y = np.where(is_it, label, self._state.y)
        return bool(is_it.any())

    def read(self, indexes: list[int]) -> Rows:
        """Those of these rows that are here."""
        state = self._state
        rows = []
        taken = np.isin(state.index, indexes)
        for index, label in zip(state.index[taken].tolist(), state.y[taken].tolist(), strict=True):
            labels_before, vector = self._namespace.get(tuple[int, bytes], index) or (index, b"")
            rows.append(Row(index, labels_before, label, vector))
        return Rows.of(rows)

    def take(self, indexes: list[int]) -> Rows:
        """Remove and return them."""
        state = self._state
        rows = self.read(indexes)
        for index in rows.index.tolist():
            self._namespace.delete(index)
        stays = ~np.isin(state.index, indexes)
        state.index = state.index[stays]
        state.y = state.y[stays]
        return rows

    def keep_columns(self, kept: np.ndarray) -> None:
        rows = self.take(self.indexes)
        self._state.index = rows.index
        self._state.y = rows.y
        self._write(Rows(rows.index, rows.labels_before, rows.y, take_columns(rows.x, kept)))

    def keep_classes(self, kept: np.ndarray) -> None:
        self._state.y = kept.searchsorted(self._state.y)

    def _write(self, rows: Rows) -> None:
        for index, labels_before, x in zip(
            rows.index.tolist(), rows.labels_before.tolist(), rows.x, strict=True
        ):
            self._namespace.put((labels_before, x.tobytes()), index)
