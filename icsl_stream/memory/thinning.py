"""A long-term store that compares its rows with each other."""

from abc import abstractmethod

import numpy as np

from icsl_stream.memory.balance import overflow
from icsl_stream.memory.base import Memory
from icsl_stream.memory.space import Space


class ThinningMemory(Memory):
    """Fills up, and then frees a quarter of its room at the cost of the largest classes.

    So the comparing is done once for many rows, however often the model refreshes.
    """

    def __init__(self, short_size: int, long_size: int, space: Space) -> None:
        super().__init__(short_size, long_size)
        self._space = space
        self._round_rows = max(1, long_size // 4)

    def _make_room(self) -> list[int]:
        if not self._long_size:
            return self._remove(list(range(self.long_rows)))
        left = []
        while self.long_rows > self._long_size:
            full = self.rows[: self._long_size + 1]
            one_of_each = min(self._long_size, len(np.unique(full.y)))
            classes = overflow(full.y, max(len(full) - self._round_rows, one_of_each))
            leaving = self._leaving(self._space(full.x), full.y, classes)
            left += self._remove(np.concatenate(leaving).tolist())
        return left

    @abstractmethod
    def _leaving(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        """For each of `classes`, at least its count of its places."""
