"""The memory strategies that look only at a row's age and class: window, dual and reservoir."""

import numpy as np

from icsl_stream.memory.base import Memory
from icsl_stream.memory.sampling import scrambled


def overflow(labels: np.ndarray, size: int) -> list[tuple[np.ndarray, int]]:
    """Decides how many rows each class loses, so that `size` rows remain.

    Returns, for each class that loses any, the positions of its rows and the number to evict. Rows
    are taken in order, and each one beyond `size` evicts a row of the class that is then the
    largest. On a tie, that is the class with the lowest number.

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
    """A sliding window of the newest `short_size + long_size` rows."""

    def __init__(self, short_size: int, long_size: int) -> None:
        super().__init__(short_size + long_size, 0)

    def _make_room(self) -> list[int]:
        return self._keep_newest(self._short_size)

    def _keep_newest(self, count: int) -> list[int]:
        return self._remove(list(range(len(self.rows) - count)))


class DualMemory(Memory):
    """A FIFO queue of recent rows, whose overflow feeds a class-balanced long-term store.

    When that store is full, the oldest row of its largest class is evicted. This is Algorithm 1 of
    Lourenço, Gama, Xing and Marreiros, "In-context Learning of Evolving Data Streams with Tabular
    Foundational Models".

    >>> from icsl_stream.memory.rows import Row, Rows
    >>> memory = DualMemory(short_size=2, long_size=2)
    >>> memory.add(Rows.of([Row(i, i, label, b"") for i, label in enumerate([1, 0, 0, 0, 0, 0])]))
    [1, 2]
    >>> memory.rows.index.tolist(), memory.long_rows
    ([0, 3, 4, 5], 2)
    """

    def _make_room(self) -> list[int]:
        evicting = []
        for positions, count in overflow(self.rows.y[: self.long_rows], self._long_size):
            evicting += self._in_eviction_order(positions)[:count].tolist()
        return self._remove(evicting)

    def _in_eviction_order(self, positions: np.ndarray) -> np.ndarray:
        """The positions of one class's rows, starting with the first to evict."""
        return positions


class ReservoirMemory(DualMemory):
    """A dual memory whose long-term rows are a uniform sample of each class's whole past.

    It is reservoir sampling by random priorities: the rows with the highest stay. A row's priority
    is a hash of its index, so there is no random state to store.
    """

    def _in_eviction_order(self, positions: np.ndarray) -> np.ndarray:
        return positions[scrambled(self.rows.index[positions]).argsort()]
