"""Corrects the gate's probabilities by how its past ones turned out on this stream."""

import numpy as np
from msgspec import Struct, field

HALF_LIFE = 4000  # labels; longer where a rare class makes that too little to go by
# These are in units of Fisher information: for the power, then for each class's factor.
MEMORY = (1000, 100)
DOUBT = (60, 30)
LARGEST_STEP = 0.2


class Calibration(Struct):
    """A power for all probabilities and a factor for each class, as running estimates."""

    power: float = 1.0
    factors: np.ndarray = field(default_factory=lambda: np.ones(0))
    information: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def __call__(self, gated: np.ndarray) -> np.ndarray:
        odds = np.power(gated, self.power, dtype=np.float64) * self.factors
        return odds / odds.sum(1, keepdims=True)

    def review(self, gated: np.ndarray, truth: np.ndarray) -> None:
        """One Newton step on the log loss, for each figure on its own."""
        classes = truth.shape[1]
        if more := classes - len(self.factors):
            self.factors = np.append(self.factors, np.ones(more))
            self.information = np.append(self.information, np.zeros(more))
        gated = np.maximum(gated, 1e-9)
        shares, logs = self(gated), np.log(gated)
        logs = logs - np.vecdot(shares, logs)[:, None]
        # One label that was thought impossible must not flatten all the rest.
        slopes = np.append(np.vecdot(truth, logs).clip(min=-8).sum(), (truth - shares).sum(0))
        gained = np.append((shares * logs**2).sum(), 2 * (shares * (1 - shares)).sum(0))
        # Errors that come in runs say less than their number suggests.
        gained[1:] += 2 * slopes[1:] ** 2
        memory, doubt = (np.repeat(pair, [1, classes]) for pair in (MEMORY, DOUBT))
        kept = 0.5 ** np.minimum(gained / memory, len(truth) / HALF_LIFE)
        self.information = kept * self.information + gained
        steps = (slopes / (self.information + doubt)).clip(-LARGEST_STEP, LARGEST_STEP)
        self.power = float(np.clip(self.power + steps[0], 0.5, 2))
        self.factors = (self.factors * np.exp(steps[1:])).clip(0.1, 10)
