"""Finds the numeric columns that are better read on a log scale."""

import numpy as np

from icsl_stream.memory.samples import quantiles

SHAPE_ROWS = 192
HEAVY_TAIL = 300  # a 99th percentile this many times the median spans orders of magnitude
UNITS = np.array([100, 0.4, 0.1, 0.025, 0.008], np.float32)  # of the range; the first is linear
UNIT_PENALTY = 0.06  # skewness that each step towards a pure logarithm must remove


def log_scales(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column, the origin and unit that make arcsinh((x - origin) / unit) least skewed.

    A unit of 0 means that the column is best left as it is.

    >>> even = np.linspace(0, 5, 200)
    >>> (log_scales(np.column_stack([even, np.exp(even)]))[1] > 0).tolist()
    [False, True]
    """
    low, median, high = np.nan_to_num(quantiles(x, 0.01, 0.5, 0.99))
    span = np.maximum(high - low, 1e-30)
    shares = ((np.where(np.isnan(x), median, x).clip(low, high) - low) / span).astype(np.float32)
    graded = np.flatnonzero(((shares > 0) & (shares < 1)).any(0))  # two values have no shape
    bent = np.arcsinh(np.ascontiguousarray(shares.T[graded]) / UNITS[:, None, None])
    bent -= bent.mean(2, keepdims=True)
    squares = bent * bent
    skewness = np.abs((squares * bent).mean(2)) / (squares.mean(2) + 1e-20) ** 1.5
    best = (skewness + UNIT_PENALTY * np.arange(len(UNITS))[:, None]).argmin(0)
    unit = np.zeros(len(span))
    unit[graded] = np.where(best, UNITS[best] * span[graded], 0)

    small, usual, large = quantiles(np.where(x == 0, np.nan, abs(x)), 0.05, 0.5, 0.99)
    heavy = large > HEAVY_TAIL * usual
    return np.where(heavy, 0, low), np.where(heavy, np.maximum(small, 1e-30), unit)
