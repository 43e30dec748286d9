"""A table's leading singular directions, as extra columns."""

import numpy as np
from scipy.linalg import svd
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.preprocessing import StandardScaler
from tabpfn.preprocessing.steps.add_svd_features_step import get_svd_n_components

BLOCK_ROWS = 16


class Components:
    def __init__(self, x: np.ndarray, seed: int) -> None:
        x = np.asfortranarray(x)  # the layout sets the order of the sums
        self._means = np.nanmean(x, axis=0)
        self._scales = StandardScaler(with_mean=False).fit(self._filled(x)).scale_
        count = get_svd_n_components("svd", *x.shape)
        self._directions = _leading_directions(self._filled(x) / self._scales, count, seed)

    def of_context(self, x: np.ndarray) -> np.ndarray:
        return (self._filled(x) / self._scales) @ self._directions.T

    def of_queries(self, x: np.ndarray) -> np.ndarray:
        """In blocks of one size: BLAS rounds a lone or odd row differently, and a last bit can
        change that row's fingerprint."""
        padded = np.zeros((len(x) + -len(x) % BLOCK_ROWS, x.shape[1]))
        padded[: len(x)] = x
        blocks = padded.reshape(-1, BLOCK_ROWS, x.shape[1])
        return np.concatenate([self.of_context(block) for block in blocks])[: len(x)]

    def _filled(self, x: np.ndarray) -> np.ndarray:
        return np.asfortranarray(np.where(np.isnan(x), self._means, x))


def _leading_directions(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """[count, columns], as `TruncatedSVD` finds them with ARPACK. That leaves ARPACK's restarts
    unseeded, so two of its fits of a table of low rank can differ."""
    is_wide = len(x) < x.shape[1]
    tall = x.T if is_wide else x
    size = tall.shape[1]
    gram = LinearOperator((size, size), lambda v: tall.T.dot(tall.dot(v)), dtype=float)
    start = np.random.RandomState(seed).uniform(-1, 1, size)
    basis = np.linalg.qr(eigsh(gram, count, v0=start, rng=seed)[1]).Q
    left, _, right = svd(tall.dot(basis), full_matrices=False)
    directions = left.T if is_wide else (right[::-1] @ basis.T)[::-1]
    largest = np.take_along_axis(directions, np.abs(directions).argmax(1)[:, None], axis=1)
    return directions * np.sign(largest)
