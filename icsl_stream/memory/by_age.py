"""The strategies that choose rows by their age and class alone: window, dual and reservoir."""

import numpy as np

from icsl_stream.memory.base import Memory
from icsl_stream.memory.sampling import scrambled


def overflow(labels: np.ndarray, size: int) -> list[tuple[np.ndarray, int]]:
    """Per class that must lose rows, their places and how many are to go.

    Each row beyond `size` costs the largest class a row (on a tie, the class seen first).

    >>> overflow(np.array([0, 1, 0, 0, 2]), size=3)
    [(array([0, 2, 3]), 2)]
    """
    if len(labels) <= size:
        return []
    sizes = np.bincount(labels[:size], minlength=labels.max() + 1).tolist()
    for label in labels[size:].tolist():
        sizes[label] += 1
        sizes[sizes.index(max(sizes))] -= 1
    losses = np.bincount(labels) - sizes
    return [(np.flatnonzero(labels == y), int(losses[y])) for y in np.flatnonzero(losses)]


class WindowMemory(Memory):
    """The newest rows, in the room of both stores."""

    def __init__(self, short_size: int, long_size: int) -> None:
        super().__init__(short_size + long_size, 0)

    def _make_room(self) -> list[int]:
        return self._keep_newest(self._short_size)

    def _keep_newest(self, count: int) -> list[int]:
        return self._remove(list(range(len(self.rows) - count)))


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


class ReservoirMemory(DualMemory):
    """Each class's share of the long-term store is a uniform sample of its whole past.

    A row draws its lot from its index, and the highest lots stay.
    """

    def _in_leaving_order(self, places: np.ndarray) -> np.ndarray:
        return places[scrambled(self.rows.index[places]).argsort()]
