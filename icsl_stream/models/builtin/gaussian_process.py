"""Gaussian-process regression on one-hot labels, growing by a row for each label."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import cholesky, solve_triangular

from icsl_stream.models.builtin.geometry import distances
from icsl_stream.models.builtin.metric import Points

Kernel = Callable[[Points, Points], np.ndarray]
PROBE_ROWS = 192


def feature_kernel(a: Points, b: Points) -> np.ndarray:
    return np.exp(-distances(a.weighted, b.weighted))


def recency_kernel(delay: float) -> Kernel:
    """Rows are alike when they are close in both spaces and in time."""

    def both_spaces(points: Points) -> np.ndarray:
        return np.hstack([0.8 * points.weighted, 0.6 * points.rotated])

    def kernel(a: Points, b: Points) -> np.ndarray:
        apart = np.abs(a.born[:, None] - b.born).astype(np.float32)
        in_time = 0.3 + 0.7 * np.exp(apart / -(80 + 2 * delay))
        return in_time * np.exp(-distances(both_spaces(a), both_spaces(b)))

    return kernel


class GaussianProcess:
    """Posterior means given the base rows and any prefix of the fresh ones.

    With K = L L', the mean at q given the first m rows is (L^-1 k_q)[:m] . (L^-1 y)[:m].
    L is kept in blocks, [[base, 0], [cross', corner]], so fresh rows never touch the large one.
    """

    def __init__(self, kernel: Kernel, noise: float, points: Points, targets: np.ndarray) -> None:
        self._kernel, self._noise, self._points = kernel, noise, points
        self._prior = targets.mean(0)
        self._base = _factor(self._covariance(points))
        self._white = _solve(self._base, targets - self._prior)
        self._fresh = points[:0]
        self._cross = np.empty((len(points), 0))

    def extend(self, fresh: Points, targets: np.ndarray) -> None:
        """`fresh` starts with the rows of the last call."""
        self._cross = np.hstack([self._cross, self._project(fresh[len(self._fresh) :])])
        self._fresh = fresh
        self._corner = _factor(self._covariance(fresh) - self._cross.T @ self._cross)
        surprise = targets - self._prior - self._cross.T @ self._white
        self._fresh_white = _solve(self._corner, surprise)

    def predict(self, queries: Points, visible: np.ndarray) -> np.ndarray:
        projected = self._project(queries)
        means = self._prior + projected.T @ self._white
        if len(self._fresh):
            unexplained = self._kernel(self._fresh, queries) - self._cross.T @ projected
            seen = np.arange(len(self._fresh))[:, None] < visible
            means += (_solve(self._corner, unexplained) * seen).T @ self._fresh_white
        return means

    def squared_slopes(self) -> np.ndarray:
        """Per weighted input, the mean's squared gradient, summed over the newest base rows.

        This holds for `feature_kernel` alone.
        """
        rows = self._points.weighted
        probes = rows[-PROBE_ROWS:]
        apart = distances(probes, rows)
        pull = np.where(apart < 1e-3, 0, np.exp(-apart) / (apart + 1e-3))
        coefficients = solve_triangular(self._base, self._white, lower=True, trans="T")
        slopes = np.zeros(rows.shape[1])
        for of_class in coefficients.T[coefficients.any(0)]:
            gradient = pull @ (of_class[:, None] * rows) - (pull @ of_class)[:, None] * probes
            slopes += (gradient**2).sum(0)
        return slopes

    def _covariance(self, points: Points) -> np.ndarray:
        covariance = self._kernel(points, points).astype(np.float64)
        np.fill_diagonal(covariance, 1 + self._noise)
        return covariance

    def _project(self, points: Points) -> np.ndarray:
        return _solve(self._base, self._kernel(points, self._points).T.astype(np.float64))


def _factor(covariance: np.ndarray) -> np.ndarray:
    # The transpose is the same matrix in the order that LAPACK works on without a copy.
    return cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)


def _solve(factor: np.ndarray, right: np.ndarray) -> np.ndarray:
    return solve_triangular(factor, right, lower=True, check_finite=False)
