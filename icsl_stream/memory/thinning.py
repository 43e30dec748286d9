"""The strategies that thin the long-term rows by comparing them: prototypes and uncertainty."""

from abc import abstractmethod

import numpy as np

from icsl_stream.memory.base import Memory
from icsl_stream.memory.by_age import overflow
from icsl_stream.memory.distances import Space, doubts, near_duplicates, nearest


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


ITERATIONS = 3  # clusters have only a few rows each, and settle at once


class PrototypeMemory(ThinningMemory):
    """Clusters each class, and keeps the real row that is nearest to each centroid."""

    def _leaving(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        return [np.delete(places, prototypes(points[places], count)) for places, count in classes]


def prototypes(points: np.ndarray, spare: int) -> np.ndarray:
    """Places of one point for each cluster, of which there are `spare` fewer than points, or
    fewer still if points coincide. On a tie the newest is taken.

    >>> prototypes(np.array([[0.0], [2], [4], [50], [52]]), spare=3)
    array([1, 4])
    """
    centroids = np.delete(points, near_duplicates(points, spare), axis=0)
    if not len(centroids):
        return np.empty(0, int)
    for _ in range(ITERATIONS):
        assigned = nearest(points, np.rint(centroids))[0]
        _, clusters, sizes = np.unique(assigned, return_inverse=True, return_counts=True)
        starts = sizes.cumsum() - sizes
        sums = np.add.reduceat(points[clusters.argsort()], starts)
        centroids = sums / sizes[:, None].astype(points.dtype)
    apart = np.square(points - centroids[clusters]).sum(1)
    return np.lexsort((-np.arange(len(points)), apart, clusters))[starts]


VOTERS = 5


class UncertaintyMemory(ThinningMemory):
    """A class that must lose rows first turns away the newcomers whose nearest stored rows all
    foretold their label. Then it drops the rows that a newer one most nearly repeats."""

    def _leaving(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        foretold = np.zeros(len(y), bool)
        foretold[-self._round_rows :] = doubts(points, y, self._round_rows, VOTERS) == 0
        leaving = []
        for places, count in classes:
            leaving.append(refused := places[foretold[places]][:count])
            if more := count - len(refused):
                admitted = places[~foretold[places]]
                leaving.append(admitted[near_duplicates(points[admitted], more)])
        return leaving
