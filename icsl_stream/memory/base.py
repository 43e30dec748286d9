"""The base class of all memory strategies."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from icsl_stream.memory.rows import GrowingArray, Rows, widened


class Memory(ABC):
    """A bounded set of labelled rows, kept in `rows` in the order in which they were learned.

    The newest `short_size` rows are the short-term store, and always stay. The older rows are the
    long-term store, of at most `long_size` rows. A subclass chooses those in `_make_room`.

    Which rows stay must depend on the rows alone, and not on how they were divided among calls of
    `add`, because each model refreshes its memory at its own interval.

    A row's "index" is its number in the whole stream. Its "position" is its number in `rows`.
    """

    def __init__(self, short_size: int, long_size: int) -> None:
        self._short_size = short_size
        self._long_size = long_size
        self.rows = Rows.of([])
        # If set, this is called with a copy of the rows that are removed.
        self.on_evict: Callable[[Rows], None] | None = None
        self._index = GrowingArray(np.empty(0, np.int64))
        self._labels_before = GrowingArray(np.empty(0, np.int64))
        self._y = GrowingArray(np.empty(0, np.int64))
        self._x = GrowingArray(np.empty((0, 0)))

    @property
    def long_rows(self) -> int:
        """How many rows the long-term store holds now."""
        return max(0, len(self.rows) - self._short_size)

    @property
    def rows_in_ram(self) -> int:
        return len(self.rows)

    def add(self, new: Rows) -> list[int]:
        """Add rows as if one by one, and return the indexes of the rows that were evicted."""
        width = max(self._x.all.shape[1], new.x.shape[1])
        if width > self._x.all.shape[1]:
            self._x = GrowingArray(widened(self._x.all, width))
        self.rows = Rows(
            self._index.append(new.index),
            self._labels_before.append(new.labels_before),
            self._y.append(new.y),
            self._x.append(widened(new.x, width)),
        )
        return self._make_room()

    def relabel(self, index: int, label: int) -> bool:
        """Change the label of the row with this index. Returns whether the memory has that row."""
        is_row = self.rows.index == index
        self.rows.y[is_row] = label
        return bool(is_row.any())

    def forget(self, indexes: list[int]) -> None:
        self._remove(np.flatnonzero(np.isin(self.rows.index, indexes)).tolist())

    def context_rows(self) -> Rows:
        """The model's context: at most `long_size` older rows, and then all short-term rows."""
        return self.rows

    def state(self) -> bytes:
        """What must be stored besides `rows`, for `restore` to continue from here."""
        return b""

    def restore(self, stored: Rows, state: bytes) -> list[int]:
        """Fill an empty memory from storage, and return the indexes of the rows that do not fit.

        `state` is empty after a change of the strategy or its sizes.
        """
        return self.add(stored)

    @abstractmethod
    def _make_room(self) -> list[int]:
        """Remove the rows that do not fit, and return their indexes."""

    def _remove(self, positions: list[int]) -> list[int]:
        """Remove the rows at these positions, and return their indexes."""
        indexes = self.rows.index[positions].tolist()
        if positions:
            if self.on_evict:
                self.on_evict(self.rows[np.array(positions)])
            fields = self._index, self._labels_before, self._y, self._x
            for field in fields:
                field.remove(positions)
            self.rows = Rows(*(field.all for field in fields))
        return indexes
