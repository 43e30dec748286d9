"""The dual memory of the paper's Algorithm 1."""

from dataclasses import replace

import numpy as np

from icsl_stream.memory.rows import Rows


class DualMemory:
    """A FIFO of recent rows, whose overflow feeds a class-balanced long-term store.

    When that store is over its size, the oldest row of its largest class leaves (on a tie,
    of the class that was seen first). `rows` holds the long-term rows, then the recent ones.

    >>> from icsl_stream.memory.rows import Row
    >>> memory = DualMemory(short_size=2, long_size=2)
    >>> memory.add(Rows.of([Row(i, i, label, b"") for i, label in enumerate([1, 0, 0, 0, 0, 0])]))
    [1, 2]
    >>> memory.rows.index.tolist(), memory.long_rows
    ([0, 3, 4, 5], 2)
    """

    def __init__(self, short_size: int, long_size: int) -> None:
        self._short_size = short_size
        self._long_size = long_size
        self.rows = Rows.of([])

    @property
    def long_rows(self) -> int:
        return max(0, len(self.rows) - self._short_size)

    def add(self, new: Rows) -> list[int]:
        """Take rows in, as if one by one, and return the indexes of those that left."""
        self.rows += new
        labels = self.rows.y[: self.long_rows].tolist()
        places: list[list[int]] = [[] for _ in range(max(labels, default=0) + 1)]
        left = []
        for place, label in enumerate(labels):
            places[label].append(place)
            if place >= self._long_size:
                left.append(max(places, key=len).pop(0))
        indexes = self.rows.index[left].tolist()
        if left:
            self.rows = self.rows[np.delete(np.arange(len(self.rows)), left)]
        return indexes

    def relabel(self, index: int, label: int) -> None:
        self.rows = replace(self.rows, y=np.where(self.rows.index == index, label, self.rows.y))
