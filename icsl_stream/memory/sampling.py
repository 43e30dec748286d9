"""Deterministic sampling and hashing of rows, and robust statistics of their columns."""

import numpy as np


def spread_sample(x: np.ndarray, most: int) -> np.ndarray:
    """At most `most` rows from all over `x`, in their order.

    They lie at multiples of the golden ratio, which unlike a fixed stride cannot fall in step with
    a period of the stream.
    """
    if len(x) <= most:
        return x
    return x[np.sort((np.arange(most) * (5**0.5 - 1) / 2 % 1 * len(x)).astype(int))]


def quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """The quantiles [shares, columns] of `values` [rows, columns].

    NaN is skipped. Given enough rows, so are the two most extreme values at each end.
    """
    ordered = np.sort(np.ascontiguousarray(values.T))
    last = np.maximum((~np.isnan(ordered)).sum(1) - 1, 0)
    margin = np.minimum(2, last // 4)
    positions = np.clip(np.outer(shares, last).round().astype(int), margin, last - margin)
    return ordered[np.arange(len(ordered)), positions]


def scrambled(numbers: np.ndarray) -> np.ndarray:
    """Hashes integers to 64 bits that look random, with the mixing function of SplitMix64."""
    bits = numbers.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> shift)) * np.uint64(factor)
    return bits ^ (bits >> 31)


def common_categories(column: np.ndarray, most: int, fewest_rows: int) -> np.ndarray:
    """Up to `most` values that occur `fewest_rows` times or more, the commonest first.

    A column of ids has none. Ties go by first appearance, so that the hash of a category's spelling
    does not matter.

    >>> common_categories(np.array([7, 9, 5, 9, 7, np.nan, np.nan, 9]), most=5, fewest_rows=2)
    array([9., 7.])
    """
    values, first, counts = np.unique(
        column[~np.isnan(column)], return_index=True, return_counts=True
    )
    order = np.lexsort((first, -counts))[:most]
    return values[order[counts[order] >= fewest_rows]]
