"""The memory strategy `retrieval`, which picks the context from a larger pool of old rows."""

import numpy as np
from msgspec import Struct

from icsl_stream.memory.by_age import DualMemory
from icsl_stream.memory.distances import DistanceSpace, nearest
from icsl_stream.memory.rows import Rows, stacked
from icsl_stream.messages.binary import pack, unpack

POOL_FACTOR = 8  # the pool holds so many times the rows that the model sees of it
RECENT_ROWS = 100  # the newest rows, which are the queries of a search
# The most searches while `long_size` rows are learned, to bound the cost.
SEARCHES_PER_TURNOVER = 16


class Search(Struct, array_like=True):
    """The result of the last search of the pool, which is stored with the memory."""

    due: int  # the next search runs when the row with this index is learned
    found: np.ndarray  # the indexes of the rows that were found


class RetrievalMemory(DualMemory):
    """A dual memory with a large long-term pool, of which the model sees only `long_size` rows.

    Those are the rows that lie nearest to the newest labelled rows.
    """

    def __init__(self, short_size: int, long_size: int, space: DistanceSpace) -> None:
        super().__init__(short_size, POOL_FACTOR * long_size)
        self._space = space
        self._retrieved_rows = long_size
        self._search = Search(0, np.empty(0, np.int64))

    @property
    def rows_in_ram(self) -> int:
        """The context counts too, since it is a copy."""
        return len(self.rows) + min(len(self.rows), self._short_size + self._retrieved_rows)

    def add(self, new: Rows) -> list[int]:
        evicted = super().add(new)
        if self.long_rows <= self._retrieved_rows:
            self._search = Search(0, self.rows.index[: self.long_rows].copy())
        elif (newest := int(self.rows.index[-1])) >= self._search.due:
            due = newest + 1 + self._retrieved_rows // SEARCHES_PER_TURNOVER
            self._search = Search(due, self._nearest_to_recent())
        return evicted

    def context_rows(self) -> Rows:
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
        return pool.index[distances.argsort(kind="stable")[: self._retrieved_rows]]
