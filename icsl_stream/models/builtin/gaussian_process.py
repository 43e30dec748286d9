"""Gaussian-process regression on one-hot labels, growing by a row for each label."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import spotrf, strtrs

from icsl_stream.memory.rows import GrowingArray
from icsl_stream.models.builtin.spaces import RADIUS, Points, distances
from icsl_stream.models.protocol import Queries

PROBE_ROWS = 128
SLOPE_CLASSES = 5
SPARE_ROWS = 32


@dataclass(frozen=True)
class Kernel:
    """Likeness falls off exponentially with distance, and slowly with time."""

    space: slice
    falloff: float
    noise: float
    memory: float  # in labels

    def __call__(self, points: Points, keys: np.ndarray, labels_before: np.ndarray) -> np.ndarray:
        likeness = distances(points.probes[:, self.space], keys, -self.falloff)
        np.exp(likeness, out=likeness)
        in_time = np.subtract.outer(points.labels_before, labels_before)
        np.abs(in_time, out=in_time)
        in_time += self.memory
        np.divide(0.7 * self.memory, in_time, out=in_time)
        in_time += 0.3
        likeness *= in_time
        return likeness


class GaussianProcess:
    """Posteriors given the base rows and any prefix of the fresh ones.

    With K = L L', the mean at q given the first m rows is (L^-1 k_q)[:m] . (L^-1 y)[:m].
    """

    def __init__(self, kernel: Kernel, points: Points, targets: np.ndarray) -> None:
        self._kernel, self._base = kernel, len(points)
        self._prior = targets.mean(0)
        self._keys, self._born = (
            GrowingArray(points.keys[:, kernel.space]),
            GrowingArray(points.labels_before),
        )
        self._factor = self._cholesky(kernel(points, self._keys.all, points.labels_before))
        self._white = GrowingArray(_solve(self._factor, targets - self._prior))
        self._last: tuple[bytes, np.ndarray, np.ndarray] | None = None

    def extend(self, points: Points, targets: np.ndarray) -> None:
        old, new = len(self._born.all), len(self._born.all) + len(points)
        keys = self._keys.append(points.keys[:, self._kernel.space])
        labels_before = self._born.append(points.labels_before)
        if self._last and new == old + 1 and self._last[0] == points.identity():
            _, cross, unexplained = self._last  # the label of the one event just predicted
            corner = np.sqrt(unexplained + self._kernel.noise)[None]
        else:
            likeness = self._kernel(points, keys, labels_before)
            cross = _solve(self._factor[:, :old], likeness[:, :old].T).T
            corner = self._cholesky(likeness[:, old:] - cross @ cross.T)
        if new > len(self._factor):
            room = np.zeros((new + SPARE_ROWS,) * 2, np.float32, order="F")
            room[:old, :old], self._factor = self._factor[:old, :old], room
        self._factor[old:new, :old], self._factor[old:new, old:new] = cross, corner
        self._white.append(_solve(corner, targets - self._prior - cross @ self._white.all))
        self._last = None

    def predict(self, points: Points, queries: Queries) -> tuple[np.ndarray, np.ndarray]:
        """Class scores, and the share of each query's variance that is left unexplained."""
        size, base = len(self._born.all), self._base
        if queries.any_learned:  # such a query is a row of the factor
            projected = self._factor[base + queries.learned_as.clip(0), :size]
            if len(others := np.flatnonzero(queries.learned_as < 0)):
                projected[others] = self._project(points[others])
        else:
            projected = self._project(points)
        if hides_rows := base + queries.visible[0] < size:
            projected[:, base:] *= np.arange(size - base) < queries.visible[:, None]
        unexplained = 1 - np.vecdot(projected, projected)
        if len(points) == 1 and not hides_rows:
            self._last = points.identity(), projected, unexplained
        return projected @ self._white.all + self._prior, unexplained

    def squared_slopes(self, base: Points) -> np.ndarray:
        """Per axis, the mean's squared gradient over the newest rows, before any fresh ones."""
        keys, newest = self._keys.all, base[-PROBE_ROWS:]
        apart = distances(newest.probes[:, self._kernel.space], keys, 1)
        pull = self._kernel(newest, keys, base.labels_before) / (apart + 2e-3) * (apart > 0)
        weights = strtrs(self._factor, self._white.all, lower=True, trans=1)[0]
        # The busiest classes stay apart, and the others are merged into them.
        ranks = np.argsort(np.argsort(-(weights**2).sum(0), kind="stable"))
        groups = np.eye(min(SLOPE_CLASSES, len(ranks)), dtype=np.float32)
        weights = weights @ groups[ranks % len(groups)]
        rows = keys[:, :-2] / RADIUS
        slopes = np.zeros(rows.shape[1])
        for of_class in weights.T[: 1 if weights.shape[1] == 2 else None]:  # two mirror each other
            pulled = (
                pull @ (of_class[:, None] * rows) - (pull @ of_class)[:, None] * rows[-PROBE_ROWS:]
            )
            slopes += (pulled * pulled).sum(0)
        return slopes

    def _project(self, points: Points) -> np.ndarray:
        likeness = self._kernel(points, self._keys.all, self._born.all)
        return _solve(self._factor[:, : likeness.shape[1]], likeness.T).T

    def _cholesky(self, covariance: np.ndarray) -> np.ndarray:
        covariance.ravel()[:: len(covariance) + 1] += self._kernel.noise
        # The transpose is the same matrix in the order that LAPACK works on without a copy.
        return spotrf(covariance.T, lower=True, overwrite_a=True)[0]


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`factor` may have spare rows below it."""
    return strtrs(factor, right, lower=True, overwrite_b=True)[0]
