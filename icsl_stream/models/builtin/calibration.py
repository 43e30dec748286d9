"""Corrects the gate's probabilities by how its past ones turned out on this stream."""

import numpy as np
from msgspec import Struct, field

from icsl_stream.compiled import compiled, inner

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
    # Per class, the labels that corrections have added. They are counted in bit by bit, since a
    # night's batch of corrections stands for a whole day of labels.
    owed: dict[int, float] = {}

    def __call__(self, gated: np.ndarray) -> np.ndarray:
        probabilities = np.array(gated, float, order="C")
        _calibrate_all(probabilities, self.power, np.array(self.factors))
        return probabilities

    def amend(self, old_label: int, new_label: int) -> None:
        for label, change in (old_label, -1), (new_label, 1):
            self.owed[label] = self.owed.get(label, 0.0) + change

    def keep_classes(self, classes: list[int]) -> None:
        kept = np.array([label for label in classes if label < len(self.factors)], int)
        self.factors = self.factors[kept]
        self.information = self.information[np.append(0, 1 + kept)]
        self.owed = {new: self.owed[old] for new, old in enumerate(classes) if old in self.owed}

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
        for label, owed in self.owed.items() if len(truth) else ():
            self.owed[label] = owed * 0.5 ** (len(truth) / HALF_LIFE)
            paid = owed - self.owed[label]
            slopes[1 + label] += paid
            # Their rows are not known here, so they are spread as the class's probabilities are.
            slopes[0] += paid * np.average(logs[:, label], weights=shares[:, label])
        memory, doubt = (np.repeat(pair, [1, classes]) for pair in (MEMORY, DOUBT))
        kept = 0.5 ** np.minimum(gained / memory, len(truth) / HALF_LIFE)
        self.information = kept * self.information + gained
        steps = (slopes / (self.information + doubt)).clip(-LARGEST_STEP, LARGEST_STEP)
        self.power = float(np.clip(self.power + steps[0], 0.5, 2))
        self.factors = (self.factors * np.exp(steps[1:])).clip(0.1, 10)


@inner
def calibrate(probabilities: np.ndarray, power: float, factors: np.ndarray) -> None:
    """Change one event's probabilities in place."""
    total = 0.0
    for label in range(len(probabilities)):
        probabilities[label] = probabilities[label] ** power * factors[label]
        total += probabilities[label]
    for label in range(len(probabilities)):
        probabilities[label] /= total


@compiled
def _calibrate_all(probabilities: np.ndarray, power: float, factors: np.ndarray) -> None:
    for row in range(len(probabilities)):
        calibrate(probabilities[row], power, factors)
