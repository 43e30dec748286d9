"""Numbers as their places in the context's distribution."""

import numpy as np

ROWS_PER_STEP = 10


class Quantiles:
    def __init__(self, x: np.ndarray) -> None:
        self._levels = np.linspace(0, 1, max(2, len(x) // ROWS_PER_STEP))
        percentile = np.nanpercentile if np.isnan(x).any() else np.percentile  # the same, faster
        self._steps = percentile(x, self._levels * 100, axis=0).T.copy()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        places, levels = np.empty(x.shape), self._levels
        for column, (values, steps) in enumerate(zip(x.T, self._steps, strict=True)):
            # From both ends, so that a value which spans several steps lands in their middle.
            upward = np.interp(values, steps, levels)
            downward = np.interp(-values, -steps[::-1], -levels[::-1])
            places[:, column] = (upward - downward) / 2
        places[x == self._steps[:, -1]] = 1
        places[x == self._steps[:, 0]] = 0
        places[np.isnan(x)] = np.nan
        return places
