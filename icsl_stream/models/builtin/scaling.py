"""Turns stored rows into standardised inputs with no gaps and no outliers."""

import numpy as np
from msgspec import Struct

from icsl_stream.memory.rows import take_columns, varying_columns
from icsl_stream.models.categories import common_categories
from icsl_stream.models.protocol import Context

MAX_CATEGORIES = 30  # for one text column
MAX_INDICATORS = 600  # for all of them
HISTORY_ROWS = 1000
HEAVY_TAIL = 100  # a 99th percentile this many times the median calls for logarithms


class Inputs(Struct):
    """One input per numeric column, then one indicator per common category."""

    column: np.ndarray  # per input
    category: np.ndarray  # per indicator
    log_unit: np.ndarray  # per number; 0 for a linear scale

    @classmethod
    def choose(cls, x: np.ndarray, is_text: np.ndarray) -> "Inputs":
        is_text = is_text[: x.shape[1]]
        varies = varying_columns(x)
        numbers, texts = np.flatnonzero(varies & ~is_text), np.flatnonzero(is_text)
        held = texts[~np.isnan(x[:, texts]).all(0)]
        most = min(MAX_CATEGORIES, max(2, MAX_INDICATORS // max(1, len(held))))
        found = [common_categories(x[:, column], most, fewest_rows=2) for column in held]
        column = np.concatenate([numbers, np.repeat(held, [len(values) for values in found])])
        return cls(column, np.concatenate([[], *found]), _log_units(x[:, numbers]))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        values = take_columns(x, self.column)
        numbers = len(self.log_unit)
        values[:, numbers:] = values[:, numbers:] == self.category
        if len(heavy := np.flatnonzero(self.log_unit)):
            values[:, heavy] = np.arcsinh(values[:, heavy] / self.log_unit[heavy])
        return values


class Scaling(Struct):
    inputs: Inputs
    mean: np.ndarray
    spread: np.ndarray

    @classmethod
    def fit(cls, context: Context, window: int) -> "Scaling":
        """Scale by the newest rows, but let no input look much steadier than it has been."""
        recent = context.newest(window).x
        older = context.rows.x[: -len(recent)]
        history = older[:: len(older) // HISTORY_ROWS + 1]
        sample = np.concatenate([recent, history])
        inputs = Inputs.choose(sample, context.is_text)
        values = inputs(sample)
        low, high = _fences(values)
        values = np.clip(values, low, high)
        mean = _mean(values[: len(recent)], default=_mean(values))
        squares = (values - mean) ** 2
        variance = np.maximum(_mean(squares[: len(recent)]), 0.09 * _mean(squares[len(recent) :]))
        return cls(inputs, mean, np.where(variance > 0, np.sqrt(variance), np.inf))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Gaps land on the mean, and outliers within 10 of it."""
        z = np.clip(self.inputs(x) - self.mean, -1e6 * self.spread, 1e6 * self.spread)
        z /= self.spread
        z[np.isnan(z)] = 0
        z /= 1 + 0.1 * np.abs(z)
        return z


def _mean(values: np.ndarray, default: np.ndarray | float = 0.0) -> np.ndarray:
    present = ~np.isnan(values)
    counts = present.sum(0)
    return np.where(counts, np.where(present, values, 0).sum(0) / np.maximum(counts, 1), default)


def _quantiles(values: np.ndarray, *shares: float) -> np.ndarray:
    """Per column, skipping gaps and, given enough rows, the two most extreme at each end."""
    ordered = np.sort(np.ascontiguousarray(values.T))
    last = np.maximum((~np.isnan(ordered)).sum(1) - 1, 0)
    margin = np.minimum(2, last // 4)
    places = np.clip(np.outer(shares, last).round().astype(int), margin, last - margin)
    return ordered[np.arange(len(ordered)), places]


def _fences(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Bounds that keep a wild value from setting an input's scale."""
    low, high = _quantiles(values, 0.01, 0.99)
    reach = np.where(high > low, 3 * (high - low), np.inf)
    return low - reach, high + reach


def _log_units(numbers: np.ndarray) -> np.ndarray:
    small, median, large = _quantiles(np.where(numbers == 0, np.nan, abs(numbers)), 0.05, 0.5, 0.99)
    return np.where(large > HEAVY_TAIL * median, np.maximum(small, 1e-30), 0)
