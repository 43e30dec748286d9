"""The column transforms of TabPFN v2's preprocessing, in NumPy."""

from hashlib import sha256

import numpy as np
from scipy.linalg import svd
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.preprocessing import StandardScaler
from tabpfn.preprocessing.steps.add_svd_features_step import get_svd_n_components

FEWEST_ROWS = 10  # that every category needs, for its column's codes to be shuffled


class Numbering:
    """An ordinal encoder for one column, which numbers its values in sorted or random order.

    If the context has missing values, they stay missing. A value that the context lacks becomes
    `unknown`.
    """

    def __init__(
        self, column: np.ndarray, unknown: float, shuffler: np.random.Generator | None = None
    ) -> None:
        self._values = np.unique(column)
        self._unknown = unknown
        count = len(self._values)
        numbers = shuffler.permutation(count) if shuffler else np.arange(count)
        self._numbers = np.where(np.isnan(self._values), np.nan, numbers)

    def __call__(self, column: np.ndarray) -> np.ndarray:
        places = np.searchsorted(self._values, column).clip(max=len(self._values) - 1)
        found = self._values[places]
        known = (found == column) | (np.isnan(found) & np.isnan(column))
        return np.where(known, self._numbers[places], self._unknown)


def renumbered(x: np.ndarray, numberings: dict[int, Numbering]) -> np.ndarray:
    x = x.copy()
    for column, numbering in numberings.items():
        x[:, column] = numbering(x[:, column])
    return x


def has_common_categories(column: np.ndarray) -> bool:
    counts = np.unique(column, return_counts=True)[1]
    return bool(counts.min() >= FEWEST_ROWS and len(counts) < len(column) // FEWEST_ROWS)


BLOCK_ROWS = 16


class Components:
    """Projects rows [rows, columns] onto the context's leading singular vectors."""

    def __init__(self, x: np.ndarray, seed: int) -> None:
        x = np.asfortranarray(x)  # the layout sets the order of the sums
        self._means = np.nanmean(x, axis=0)
        self._scales = StandardScaler(with_mean=False).fit(self._filled(x)).scale_
        count = get_svd_n_components("svd", *x.shape)
        self._directions = _leading_directions(self._filled(x) / self._scales, count, seed)

    def of_context(self, x: np.ndarray) -> np.ndarray:
        return (self._filled(x) / self._scales) @ self._directions.T

    def of_queries(self, x: np.ndarray) -> np.ndarray:
        """Like `of_context`, but in blocks of one size.

        BLAS rounds a single or odd row differently, and one changed bit would change that row's
        fingerprint.
        """
        padded = np.zeros((len(x) + -len(x) % BLOCK_ROWS, x.shape[1]))
        padded[: len(x)] = x
        blocks = padded.reshape(-1, BLOCK_ROWS, x.shape[1])
        return np.concatenate([self.of_context(block) for block in blocks])[: len(x)]

    def _filled(self, x: np.ndarray) -> np.ndarray:
        return np.asfortranarray(np.where(np.isnan(x), self._means, x))


def _leading_directions(x: np.ndarray, count: int, seed: int) -> np.ndarray:
    """The right singular vectors [count, columns], as `TruncatedSVD` finds them with ARPACK.

    That class leaves ARPACK's restarts unseeded, so two of its fits of a table of low rank can
    differ. Here they are seeded.
    """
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


DECIMALS = 12


def fingerprints(x: np.ndarray, salt: int, *, count_repeats: bool) -> np.ndarray:
    """A hash of each row as a number from 0 to 1, [rows, 1].

    With `count_repeats`, equal rows get different ones.
    """
    rounded = np.ascontiguousarray(x.round(DECIMALS))
    repeats: dict[bytes, int] = {}
    digests = []
    for row in rounded.view(f"V{rounded[0].nbytes}").ravel().tolist():
        earlier = repeats.get(row, 0)
        digests.append(sha256(row + (salt + earlier).to_bytes(8, "little")).digest())
        if count_repeats:
            repeats[row] = earlier + 1
    return np.frombuffer(b"".join(digests), ">u8").reshape(len(x), -1)[:, -1:] / 2.0**64


ROWS_PER_STEP = 10


class Quantiles:
    """Maps each column of [rows, columns] to its quantile in the context, from 0 to 1."""

    def __init__(self, x: np.ndarray) -> None:
        self._levels = np.linspace(0, 1, max(2, len(x) // ROWS_PER_STEP))
        percentile = np.nanpercentile if np.isnan(x).any() else np.percentile  # the same, faster
        self._steps = percentile(x, self._levels * 100, axis=0).T.copy()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        places = np.empty(x.shape)
        levels = self._levels
        for column, (values, steps) in enumerate(zip(x.T, self._steps, strict=True)):
            # From both ends, so that a value which spans several steps lands in their middle.
            upward = np.interp(values, steps, levels)
            downward = np.interp(-values, -steps[::-1], -levels[::-1])
            places[:, column] = (upward - downward) / 2
        places[x == self._steps[:, -1]] = 1
        places[x == self._steps[:, 0]] = 0
        places[np.isnan(x)] = np.nan
        return places
