"""Separates a real loss of accuracy from a model's shifting bias between the classes.

A model that knows little favours now one class and now another, as its latest labels happen to
fall. That trades one class's recall for another's, and under a threshold it can move the overall
error a long way, although the stream has not changed. In the terms of signal detection theory, the
model's criterion shifts while its sensitivity (d') stays the same. This module works out how much
error such a shift explains.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from icsl_stream.drift.label_block import FALSE_ALARMS, LONG_SHOTS, RIGHT, WRONG

# The closer together the classes' scores lie, the further the same noise moves the criterion. It
# may shift by SHIFT_SCALE * (1 / d' - 1 / STEADY_SENSITIVITY) standard deviations. That covers how
# the built-in model varies on the steady streams of benchmarks/alerts/modelled.py.
SHIFT_SCALE = 0.5
STEADY_SENSITIVITY = 2
MAX_SHIFT = 6  # in standard deviations: from never predicting a class to always predicting it
SHIFTS = np.linspace(-1, 1, 201)[:, None]  # the shifts that are tried, as parts of the largest


class DetectionCounts(NamedTuple):
    """The one-against-the-rest confusion counts of each class. Each array is [classes]."""

    found: np.ndarray  # true positives
    labels: np.ndarray  # positives
    false_alarms: np.ndarray  # false positives
    other_labels: np.ndarray  # negatives

    @classmethod
    def of(cls, counts: np.ndarray) -> "DetectionCounts":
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
        """Recall minus the false alarm rate (Youden's J): 0 for any guess, and 1 for no error."""
        recall = self.found / np.maximum(self.labels, 1)
        return recall - self.false_alarms / np.maximum(self.other_labels, 1)

    @property
    def least_sensitivity(self) -> np.ndarray:
        """A lower bound on d', two standard errors below its estimate."""
        recall = self.recall
        false_alarm_rate = self.false_alarm_rate
        variance = _probit_variance(recall, self.labels)
        variance += _probit_variance(false_alarm_rate, self.other_labels)
        return ndtri(recall) - ndtri(false_alarm_rate) - 2 * np.sqrt(variance)


def error_from_criterion_shift(
    error: float, label: int | None, usual: DetectionCounts, counts: np.ndarray
) -> float:
    """What the usual `error` would be in these counts, if only the criterion had shifted.

    The error is that of the class `label`, or the overall error if that is None.
    """
    now = DetectionCounts.of(counts)
    # The share of the events that long shots have not taken, which they take from all classes
    # alike.
    remaining = 1 - counts[LONG_SHOTS].sum() / now.labels.sum()
    losses = usual.recall - _shifted_recall(usual, now, remaining)
    # The overall loss counts only the part of the class mix that has stayed, since it is a real
    # change if a hard class becomes more common.
    loss = np.minimum(usual.shares, now.shares) @ losses if label is None else losses[label]
    return float(1 - remaining * (1 - error - loss))


def _shifted_recall(usual: DetectionCounts, now: DetectionCounts, remaining: float) -> np.ndarray:
    """Each class's recall at the criterion that would predict it as often as `now` does."""
    sensitivity = usual.least_sensitivity.clip(1e-3, STEADY_SENSITIVITY)
    max_shift = np.minimum(SHIFT_SCALE * (1 / sensitivity - 1 / STEADY_SENSITIVITY), MAX_SHIFT)
    recalls = ndtr(ndtri(usual.recall) + SHIFTS * max_shift)
    false_alarm_rates = ndtr(ndtri(usual.false_alarm_rate) + SHIFTS * max_shift)
    predictions = remaining * (recalls * now.labels + false_alarm_rates * now.other_labels)
    best = np.abs(predictions - now.found - now.false_alarms).argmin(0)
    return recalls[best, np.arange(len(best))]


def _rate(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """A smoothed rate, which is never quite 0 or 1."""
    return (np.clip(hits, 0, trials) + 0.5) / (trials + 1)


def _probit_variance(rate: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """The sampling variance of the probit of a rate, by the delta method."""
    return 2 * np.pi * np.exp(ndtri(rate) ** 2) * rate * (1 - rate) / np.maximum(trials, 1e-3)
