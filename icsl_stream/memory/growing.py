"""An array that rows are appended to cheaply."""

import numpy as np


class Growing:
    """
    >>> numbers = Growing(np.arange(4))
    >>> numbers.append(np.array([7]))
    array([0, 1, 2, 3, 7])
    >>> numbers.remove([1, 2])
    >>> numbers.all
    array([0, 3, 7])
    """

    def __init__(self, first: np.ndarray) -> None:
        self.all = self._room = first

    def append(self, rows: np.ndarray) -> np.ndarray:
        size, end = len(self.all), len(self.all) + len(rows)
        if end > len(self._room):
            self._room = np.empty((end + end // 4 + 8, *self.all.shape[1:]), self.all.dtype)
            self._room[:size] = self.all
        self._room[size:end] = rows
        self.all = self._room[:end]
        return self.all

    def remove(self, places: list[int]) -> None:
        """Moves only the rows before the last of `places`, and so spoils earlier views."""
        count, end = len(places), max(places) + 1
        self.all[count:end] = np.delete(self.all[:end], places, axis=0)
        self.all, self._room = self.all[count:], self._room[count:]
