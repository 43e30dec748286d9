"""Columns of category codes, numbered the way TabPFN numbers them."""

import numpy as np

FEWEST_ROWS = 10  # of every category, for its column's numbers to be shuffled


class Numbering:
    """Numbers a column's values in sorted order, or in a random one. A gap in the context stays a
    gap, and a value that the context lacks becomes `unknown`."""

    def __init__(
        self, column: np.ndarray, unknown: float, shuffler: np.random.Generator | None = None
    ) -> None:
        self._values, self._unknown = np.unique(column), unknown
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
