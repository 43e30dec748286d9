"""How well the predictions tell the classes apart, whichever class the model leans towards.

A model that knows little leans now towards one class and now towards another, as its latest labels
happen to fall. That trades one class's recall for another's, and under a threshold it can move the
whole error a long way, though the stream has not changed. In the terms of signal detection theory
the model's criterion moves, and its sensitivity (d') does not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from icsl_stream.drift.label_block import FALSE_ALARMS, LONG_SHOTS, RIGHT, WRONG

# The closer together the classes' scores lie, the further the same noise moves the criterion. It
# may move by LEAN * (1 / d' - 1 / STEADY_SENSITIVITY) standard deviations. That covers how the
# built-in model wavers on the steady streams of benchmarks/alerts/modelled.py.
LEAN, STEADY_SENSITIVITY = 0.5, 2
MOST_LEAN = 6  # from never predicting a class to always
LEANS = np.linspace(-1, 1, 201)[:, None]  # the parts of its reach that are tried


class Detection(NamedTuple):
    """For each class, how it was told from all the others."""

    found: np.ndarray  # the labels of the class that were predicted rightly
    labels: np.ndarray
    false_alarms: np.ndarray
    other_labels: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> "Detection":
        right, wrong, false_alarms = counts[[RIGHT, WRONG, FALSE_ALARMS]].astype(float)
        labels = right + wrong
        return cls(right, labels, false_alarms + counts[LONG_SHOTS], labels.sum() - labels)

    @property
    def shares(self) -> np.ndarray:
        return self.labels / np.maximum(self.labels + self.other_labels, 1)

    @property
    def recall(self) -> np.ndarray:
        return _rate(self.found, self.labels)

    @property
    def false_alarm_rate(self) -> np.ndarray:
        return _rate(self.false_alarms, self.other_labels)

    @property
    def informedness(self) -> np.ndarray:
        """Recall beyond what guessing would give: 0 for any guess, and 1 if there is no error."""
        recall = self.found / np.maximum(self.labels, 1)
        return recall - self.false_alarms / np.maximum(self.other_labels, 1)

    @property
    def least_sensitivity(self) -> np.ndarray:
        """d', less two standard errors."""
        recall, false_alarm_rate = self.recall, self.false_alarm_rate
        variance = _probit_variance(recall, self.labels)
        variance += _probit_variance(false_alarm_rate, self.other_labels)
        return ndtri(recall) - ndtri(false_alarm_rate) - 2 * np.sqrt(variance)


def error_by_leaning(
    error: float, label: int | None, usual: Detection, counts: np.ndarray
) -> float:
    """What the usual `error` would be in these counts, had the model only leant another way.

    The error is that of the class `label`, or if that is None the whole error.
    """
    now = Detection.of(counts)
    left = 1 - counts[LONG_SHOTS].sum() / now.labels.sum()  # they take events from all classes
    losses = usual.recall - _leant_recall(usual, now, left)
    # Only of the part of the mix that has stayed, since a hard class that spreads is real news.
    loss = np.minimum(usual.shares, now.shares) @ losses if label is None else losses[label]
    return float(1 - left * (1 - error - loss))


def _leant_recall(usual: Detection, now: Detection, left: float) -> np.ndarray:
    """Each class's recall at the criterion that predicts it as often as it is predicted `now`."""
    sensitivity = usual.least_sensitivity.clip(1e-3, STEADY_SENSITIVITY)
    reach = np.minimum(LEAN * (1 / sensitivity - 1 / STEADY_SENSITIVITY), MOST_LEAN)
    recalls = ndtr(ndtri(usual.recall) + LEANS * reach)
    false_alarm_rates = ndtr(ndtri(usual.false_alarm_rate) + LEANS * reach)
    predictions = left * (recalls * now.labels + false_alarm_rates * now.other_labels)
    best = np.abs(predictions - now.found - now.false_alarms).argmin(0)
    return recalls[best, np.arange(len(best))]


def _rate(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Never quite 0 or 1."""
    return (np.clip(hits, 0, trials) + 0.5) / (trials + 1)


def _probit_variance(rate: np.ndarray, trials: np.ndarray) -> np.ndarray:
    return 2 * np.pi * np.exp(ndtri(rate) ** 2) * rate * (1 - rate) / np.maximum(trials, 1e-3)
