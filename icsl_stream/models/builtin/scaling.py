"""Standardises the built-in model's inputs, on a log scale where they are skewed."""

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import compiled, inner
from icsl_stream.memory.sampling import quantiles, spread_sample
from icsl_stream.models.builtin.vector_math import ZERO, floats, writable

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


LARGEST = np.float32(12)  # standard deviations


class Scaling(Struct):
    """Each input's mean and standard deviation."""

    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, recent: np.ndarray, older: np.ndarray) -> "Scaling":
        """Scale by `recent`, but let no input look much steadier than it was in `older`."""
        sample = np.concatenate(
            [spread_sample(recent, SHAPE_ROWS // 2), spread_sample(older, SHAPE_ROWS // 4)]
        )
        low, high = quantiles(sample, 0.01, 0.99).astype(np.float64)
        reach = np.where(high > low, 3 * (high - low), np.inf)
        # A wild value must not set the scale.
        recent, older = (x.clip(low - reach, high + reach) for x in (recent, older))
        mean = _mean(recent, default=np.nan_to_num(low))
        variance = np.maximum(_mean((recent - mean) ** 2), 0.09 * _mean((older - mean) ** 2))
        spread = np.where(variance > 1e-60, np.sqrt(variance), 1e36)
        return cls(mean.astype(np.float32), spread.astype(np.float32))

    def only(self, chosen: np.ndarray) -> "Scaling":
        return Scaling(self.mean[chosen], self.spread[chosen])

    def array(self) -> np.ndarray:
        """[2, inputs], as compiled code takes it."""
        return floats(np.stack([self.mean, self.spread]))

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        z = np.empty(inputs.shape, np.float32)
        _standardise_all(self.array(), writable(inputs, np.float32), z)
        return z


@inner
def standardise(scaling: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Gaps land on the mean."""
    mean, spread = scaling[0], scaling[1]
    for at in range(len(out)):
        out[at] = _z(values[at], mean[at], spread[at])


@inner
def _z(value: np.float32, mean: np.float32, spread: np.float32) -> np.float32:
    z = (value - mean) / spread
    z = LARGEST if z > LARGEST else z
    z = -LARGEST if z < -LARGEST else z
    return ZERO if np.isnan(z) else z


@compiled
def _standardise_all(scaling: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(values)):
        standardise(scaling, values[row], out[row])


def _mean(values: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
    means = values.sum(0) / max(1, len(values))
    if len(patchy := np.flatnonzero(np.isnan(means))):
        counts = np.count_nonzero(~np.isnan(values[:, patchy]), axis=0)
        means[patchy] = np.nansum(values[:, patchy], 0) / np.where(counts, counts, np.nan)
    return np.where(np.isnan(means), default, means)
