"""Standardises inputs, leaving no gaps and no outliers."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from icsl_stream.memory.samples import quantiles, spaced
from icsl_stream.models.builtin.shapes import SHAPE_ROWS

LARGEST = 12  # standard deviations


class Scaling(Struct, dict=True):
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, recent: np.ndarray, older: np.ndarray) -> "Scaling":
        """Scale by `recent`, but let no input look much steadier than it was in `older`."""
        sample = np.concatenate([spaced(recent, SHAPE_ROWS // 2), spaced(older, SHAPE_ROWS // 4)])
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

    def __call__(self, inputs: np.ndarray) -> np.ndarray:
        """Gaps land on the mean."""
        z, (low, high) = inputs - self.mean, self._bounds
        np.minimum(np.maximum(z, low, out=z), high, out=z)
        z /= self.spread
        np.copyto(z, 0, where=np.isnan(z))
        return z

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        return -LARGEST * self.spread, LARGEST * self.spread


def _mean(values: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
    means = values.sum(0) / max(1, len(values))
    if len(patchy := np.flatnonzero(np.isnan(means))):
        counts = np.count_nonzero(~np.isnan(values[:, patchy]), axis=0)
        means[patchy] = np.nansum(values[:, patchy], 0) / np.where(counts, counts, np.nan)
    return np.where(np.isnan(means), default, means)
