"""Accuracy along a stream, in a bounded number of points."""

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 160
FIRST_WIDTH = 50


class Curve:
    """Windows of rows, which double in width whenever the stream outgrows them."""

    def __init__(self) -> None:
        self.width = FIRST_WIDTH
        self.first_row: int | None = None  # that was scored
        self._counts = np.zeros((MAX_POINTS, 2), np.int64)  # wrong, right

    def add(self, rows: NDArray[np.intp], right: NDArray[np.bool_]) -> None:
        if self.first_row is None:
            self.first_row = int(rows[0])
        while rows[-1] >= self.width * MAX_POINTS:
            merged = self._counts.reshape(-1, 2, 2).sum(1)
            self._counts = np.concatenate([merged, np.zeros_like(merged)])
            self.width *= 2
        np.add.at(self._counts.ravel(), 2 * (rows // self.width) + right, 1)

    def points(self) -> list[tuple[int, float]]:
        """The first row and the accuracy of each window that has a scored row."""
        return [
            (window * self.width, right / (wrong + right))
            for window, (wrong, right) in enumerate(self._counts.tolist())
            if wrong + right
        ]
