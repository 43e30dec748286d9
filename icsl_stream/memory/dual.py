"""The dual memory of the paper's Algorithm 1."""

import numpy as np

from icsl_stream.memory.growing import Growing
from icsl_stream.memory.rows import Rows, widened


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
        self._index, self._born, self._y = (Growing(np.empty(0, np.int64)) for _ in range(3))
        self._x = Growing(np.empty((0, 0)))

    @property
    def long_rows(self) -> int:
        return max(0, len(self.rows) - self._short_size)

    def add(self, new: Rows) -> list[int]:
        """Take rows in, as if one by one, and return the indexes of those that left."""
        width = max(self._x.all.shape[1], new.x.shape[1])
        if width > self._x.all.shape[1]:
            self._x = Growing(widened(self._x.all, width))
        fields = self._index, self._born, self._y, self._x
        for field, values in zip(
            fields, (new.index, new.born, new.y, widened(new.x, width)), strict=True
        ):
            field.append(values)
        leaving = self._leaving(self._y.all[: -self._short_size])
        indexes = self._index.all[leaving].tolist()
        for field in fields if leaving else ():
            field.remove(leaving)
        self.rows = Rows(*(field.all for field in fields))
        return indexes

    def relabel(self, index: int, label: int) -> None:
        self.rows.y[self.rows.index == index] = label

    def _leaving(self, labels: np.ndarray) -> list[int]:
        """Places among the rows that have passed through the short-term memory."""
        if len(labels) <= self._long_size:
            return []
        sizes = np.bincount(labels[: self._long_size], minlength=labels.max() + 1).tolist()
        for label in labels[self._long_size :].tolist():
            sizes[label] += 1
            sizes[sizes.index(max(sizes))] -= 1
        losses = np.bincount(labels) - sizes
        oldest = [np.flatnonzero(labels == y)[: losses[y]] for y in np.flatnonzero(losses)]
        return np.concatenate(oldest).tolist()
