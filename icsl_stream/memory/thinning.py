"""The memory strategies `prototypes` and `uncertainty`, which evict redundant long-term rows."""

from abc import abstractmethod

import numpy as np

from icsl_stream.memory.base import Memory
from icsl_stream.memory.by_age import overflow
from icsl_stream.memory.distances import DistanceSpace, near_duplicates, nearest, neighbour_errors


class ThinningMemory(Memory):
    """A memory that lets its long-term store fill up, and then frees a quarter of it at once.

    The largest classes lose the rows, and a subclass chooses which. Evicting in rounds means that
    rows are compared once for many labels, however often the model refreshes.
    """

    def __init__(self, short_size: int, long_size: int, space: DistanceSpace) -> None:
        super().__init__(short_size, long_size)
        self._space = space
        self._round_rows = max(1, long_size // 4)

    def _make_room(self) -> list[int]:
        if not self._long_size:
            return self._remove(list(range(self.long_rows)))
        evicted = []
        while self.long_rows > self._long_size:
            full = self.rows[: self._long_size + 1]
            one_of_each = min(self._long_size, len(np.unique(full.y)))
            classes = overflow(full.y, max(len(full) - self._round_rows, one_of_each))
            evicting = self._choose_evictions(self._space(full.x), full.y, classes)
            evicted += self._remove(np.concatenate(evicting).tolist())
        return evicted

    @abstractmethod
    def _choose_evictions(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        """The positions to evict, for each class in `classes`.

        `points` [rows, axes] and `y` [rows] are the long-term rows. `classes` gives the positions
        of each class's rows, and how many of them at least must go.
        """


KMEANS_ITERATIONS = 3  # clusters have only a few rows each, and settle at once


class PrototypeMemory(ThinningMemory):
    """Clusters each class by k-means, and keeps the real row that is nearest to each centroid."""

    def _choose_evictions(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        return [
            np.delete(positions, prototypes(points[positions], count))
            for positions, count in classes
        ]


def prototypes(points: np.ndarray, spare: int) -> np.ndarray:
    """The position of the most central point in each cluster. On a tie, it is the newest.

    There are `spare` fewer clusters than points, or fewer still if points coincide.

    >>> prototypes(np.array([[0.0], [2], [4], [50], [52]]), spare=3)
    array([1, 4])
    """
    centroids = np.delete(points, near_duplicates(points, spare), axis=0)
    if not len(centroids):
        return np.empty(0, int)
    for _ in range(KMEANS_ITERATIONS):
        assigned = nearest(points, np.rint(centroids))[0]
        _, clusters, sizes = np.unique(assigned, return_inverse=True, return_counts=True)
        starts = sizes.cumsum() - sizes
        sums = np.add.reduceat(points[clusters.argsort()], starts)
        centroids = sums / sizes[:, None].astype(points.dtype)
    to_centroid = np.square(points - centroids[clusters]).sum(1)
    return np.lexsort((-np.arange(len(points)), to_centroid, clusters))[starts]


VOTERS = 5  # the nearest neighbours that must all have a row's label for it to be predictable


class UncertaintyMemory(ThinningMemory):
    """Prefers the rows whose label their neighbours would not have predicted.

    A class that must lose rows first evicts its newest long-term rows whose nearest neighbours all
    have the same label. If that is not enough, it evicts the rows that lie closest to a newer one.
    """

    def _choose_evictions(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        is_predictable = np.zeros(len(y), bool)
        is_predictable[-self._round_rows :] = (
            neighbour_errors(points, y, self._round_rows, VOTERS) == 0
        )
        evicting = []
        for positions, count in classes:
            evicting.append(refused := positions[is_predictable[positions]][:count])
            if more := count - len(refused):
                admitted = positions[~is_predictable[positions]]
                evicting.append(admitted[near_duplicates(points[admitted], more)])
        return evicting
