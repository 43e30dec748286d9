"""What the learner asks of a context strategy."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from icsl_stream.memory.rows import Growing, Rows, widened


class Memory(ABC):
    """Stores `rows` in index order. The newest `short_size` are short-term, and a strategy says
    which of the older ones stay.

    What stays depends on the rows alone, and not on how they were divided among calls of `add`,
    which is the model's choice.
    """

    def __init__(self, short_size: int, long_size: int) -> None:
        self._short_size, self._long_size = short_size, long_size
        self.rows = Rows.of([])
        self.on_leaving: Callable[[Rows], None] | None = None  # is given a copy of those that go
        self._index, self._born, self._y = (Growing(np.empty(0, np.int64)) for _ in range(3))
        self._x = Growing(np.empty((0, 0)))

    @property
    def long_rows(self) -> int:
        return max(0, len(self.rows) - self._short_size)

    @property
    def rows_in_ram(self) -> int:
        return len(self.rows)

    def add(self, new: Rows) -> list[int]:
        """Take rows in, as if one by one, and return the indexes of those that left."""
        width = max(self._x.all.shape[1], new.x.shape[1])
        if width > self._x.all.shape[1]:
            self._x = Growing(widened(self._x.all, width))
        self.rows = Rows(
            self._index.append(new.index),
            self._born.append(new.labels_before),
            self._y.append(new.y),
            self._x.append(widened(new.x, width)),
        )
        return self._make_room()

    def relabel(self, index: int, label: int) -> bool:
        """Returns whether the row is here."""
        is_it = self.rows.index == index
        self.rows.y[is_it] = label
        return bool(is_it.any())

    def forget(self, indexes: list[int]) -> None:
        self._remove(np.flatnonzero(np.isin(self.rows.index, indexes)).tolist())

    def shown(self) -> Rows:
        """The model's context: all short-term rows, after at most `long_size` older ones."""
        return self.rows

    def state(self) -> bytes:
        """All that is not a function of `rows`."""
        return b""

    def restore(self, stored: Rows, state: bytes) -> list[int]:
        """Like `add`, for an empty memory. `state` is empty after a change of strategy or size."""
        return self.add(stored)

    @abstractmethod
    def _make_room(self) -> list[int]:
        """Remove the rows that do not fit, and return their indexes."""

    def _remove(self, places: list[int]) -> list[int]:
        indexes = self.rows.index[places].tolist()
        if places:
            if self.on_leaving:
                self.on_leaving(self.rows[np.array(places)])
            fields = self._index, self._born, self._y, self._x
            for field in fields:
                field.remove(places)
            self.rows = Rows(*(field.all for field in fields))
        return indexes
