"""Repeatable samples of rows, and the quantiles and common categories of their columns."""

import numpy as np


def spaced(x: np.ndarray, most: int) -> np.ndarray:
    """Rows from all over `x`, at steps that follow no period of the stream."""
    if len(x) <= most:
        return x
    return x[np.sort((np.arange(most) * (5**0.5 - 1) / 2 % 1 * len(x)).astype(int))]


def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Per column, skipping gaps and, given enough rows, the two most extreme at each end."""
    ordered = np.sort(np.ascontiguousarray(values.T))
    last = np.maximum((~np.isnan(ordered)).sum(1) - 1, 0)
    margin = np.minimum(2, last // 4)
    places = np.clip(np.outer(shares, last).round().astype(int), margin, last - margin)
    return ordered[np.arange(len(ordered)), places]


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """64 bits that look random and depend on the whole number alone (the SplitMix mixer)."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return bits ^ (bits >> 31)


def common_categories(column: np.ndarray, most: int, fewest_rows: int) -> np.ndarray:
    """The commonest values first. A column of ids has none.

    Ties go by first appearance, so that the spelling of a category does not matter.

    >>> common_categories(np.array([7, 9, 5, 9, 7, np.nan, np.nan, 9]), most=5, fewest_rows=2)
    array([9., 7.])
    """
    values, first, counts = np.unique(
        column[~np.isnan(column)], return_index=True, return_counts=True
    )
    order = np.lexsort((first, -counts))[:most]
    return values[order[counts[order] >= fewest_rows]]
