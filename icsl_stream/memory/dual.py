"""The dual memory of the paper's Algorithm 1."""

import numpy as np

from icsl_stream.memory.balance import overflow
from icsl_stream.memory.base import Memory


class DualMemory(Memory):
    """A FIFO of recent rows, whose overflow feeds a class-balanced long-term store.

    When that store is over its size, the oldest row of its largest class leaves.

    >>> from icsl_stream.memory.rows import Row, Rows
    >>> memory = DualMemory(short_size=2, long_size=2)
    >>> memory.add(Rows.of([Row(i, i, label, b"") for i, label in enumerate([1, 0, 0, 0, 0, 0])]))
    [1, 2]
    >>> memory.rows.index.tolist(), memory.long_rows
    ([0, 3, 4, 5], 2)
    """

    def _make_room(self) -> list[int]:
        leaving = []
        for places, count in overflow(self.rows.y[: self.long_rows], self._long_size):
            leaving += self._in_leaving_order(places)[:count].tolist()
        return self._remove(leaving)

    def _in_leaving_order(self, places: np.ndarray) -> np.ndarray:
        return places
