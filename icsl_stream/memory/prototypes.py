"""K-means prototypes."""

import numpy as np

from icsl_stream.memory.neighbours import near_duplicates, nearest
from icsl_stream.memory.thinning import ThinningMemory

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
