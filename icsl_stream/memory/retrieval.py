"""Retrieval from a larger memory."""

import numpy as np
from msgspec import Struct

from icsl_stream.memory.by_age import DualMemory
from icsl_stream.memory.distances import Space, nearest
from icsl_stream.memory.rows import Rows, stacked
from icsl_stream.messages.binary import pack, unpack

POOL_FACTOR = 8
RECENT_ROWS = 100
SEARCHES_PER_TURNOVER = 16  # at most, while `long_size` rows are learned


class Search(Struct, array_like=True):
    due: int  # the index of the row that brings the next one
    found: np.ndarray  # indexes


class RetrievalMemory(DualMemory):
    """The long-term store is a larger pool, of which the model sees the rows that are nearest
    to the newest labelled events."""

    def __init__(self, short_size: int, long_size: int, space: Space) -> None:
        super().__init__(short_size, POOL_FACTOR * long_size)
        self._space, self._wanted = space, long_size
        self._search = Search(0, np.empty(0, np.int64))

    @property
    def rows_in_ram(self) -> int:
        """The rows that are shown are a copy."""
        return len(self.rows) + min(len(self.rows), self._short_size + self._wanted)

    def add(self, new: Rows) -> list[int]:
        left = super().add(new)
        if self.long_rows <= self._wanted:
            self._search = Search(0, self.rows.index[: self.long_rows].copy())
        elif (newest := int(self.rows.index[-1])) >= self._search.due:
            due = newest + 1 + self._wanted // SEARCHES_PER_TURNOVER
            self._search = Search(due, self._nearest_to_recent())
        return left

    def shown(self) -> Rows:
        found = np.flatnonzero(np.isin(self.rows.index[: self.long_rows], self._search.found))
        return self.rows[np.r_[found, self.long_rows : len(self.rows)]]

    def state(self) -> bytes:
        return pack(self._search)

    def restore(self, stored: Rows, state: bytes) -> list[int]:
        if state:
            self._search = unpack(state, Search)
        return self.add(stored)

    def _nearest_to_recent(self) -> np.ndarray:
        pool = self.rows[: self.long_rows][::-1]  # so that ties go to the newest
        recent = self.rows[self.long_rows :][-RECENT_ROWS:]
        points = self._space(stacked(pool.x, recent.x))
        distances = nearest(points[: len(pool)], points[len(pool) :])[1]
        return pool.index[distances.argsort(kind="stable")[: self._wanted]]
