"""How well one class's probability ranks the rows of that class first."""

import numpy as np
from numpy.typing import NDArray

SMALLEST = 1e-7  # probabilities are published to seven decimals
BINS = 1 << 14
_FURTHEST_LOGIT = np.log(2 / SMALLEST) + 0.01


class Ranking:
    """A histogram over logits, which keeps apart the small probabilities of a rare class."""

    def __init__(self) -> None:
        self._counts = np.zeros((BINS, 2), np.int64)  # other classes, this class
        self.probability_sum = 0.0

    def add(self, probabilities: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> None:
        clipped = probabilities.clip(SMALLEST / 2, 1 - SMALLEST / 2)
        logits = np.log(clipped / (1 - clipped))
        bins = ((logits + _FURTHEST_LOGIT) * (BINS / 2 / _FURTHEST_LOGIT)).astype(np.intp)
        np.add.at(self._counts.ravel(), 2 * bins + is_positive, 1)
        self.probability_sum += float(probabilities.sum())

    def average_precision(self) -> float | None:
        counts = self._counts[self._counts.any(1)][::-1]
        positives = counts[:, 1]
        if not positives.any():
            return None
        return float(positives @ (positives.cumsum() / counts.sum(1).cumsum()) / positives.sum())
