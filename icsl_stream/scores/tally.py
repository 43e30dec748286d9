"""The running sums behind a backtest's scores. Their size does not grow with the stream."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

MAX_POINTS = 160
FIRST_WIDTH = 50


class AccuracyCurve:
    """Accuracy along a stream, in at most `MAX_POINTS` windows of equal width.

    The windows double in width whenever the stream outgrows them.
    """

    def __init__(self) -> None:
        self.width = FIRST_WIDTH
        self.first_row: int | None = None  # the first row that was scored
        self._counts = np.zeros((MAX_POINTS, 2), np.int64)  # wrong, right

    def add(self, rows: NDArray[np.intp], right: NDArray[np.bool_]) -> None:
        if self.first_row is None:
            self.first_row = int(rows[0])
        while rows[-1] >= self.width * MAX_POINTS:
            merged = self._counts.reshape(-1, 2, 2).sum(1)
            self._counts = np.concatenate([merged, np.zeros_like(merged)])
            self.width *= 2
        np.add.at(self._counts.ravel(), 2 * (rows // self.width) + right, 1)

    def points(self) -> list[tuple[int, float]]:
        """The first row and the accuracy of each window that has a scored row."""
        return [
            (window * self.width, right / (wrong + right))
            for window, (wrong, right) in enumerate(self._counts.tolist())
            if wrong + right
        ]


MIN_PROBABILITY = 1e-7  # probabilities are published to seven decimals
LOGIT_BINS = 1 << 14
_MAX_LOGIT = np.log(2 / MIN_PROBABILITY) + 0.01


class ProbabilityHistogram:
    """A histogram of one class's predicted probabilities, from which PR-AUC is computed.

    The bins are equal in logits, which keeps apart the small probabilities of a rare class.
    """

    def __init__(self) -> None:
        self._counts = np.zeros((LOGIT_BINS, 2), np.int64)  # other classes, this class
        self.probability_sum = 0.0

    def add(self, probabilities: NDArray[np.float64], is_positive: NDArray[np.bool_]) -> None:
        clipped = probabilities.clip(MIN_PROBABILITY / 2, 1 - MIN_PROBABILITY / 2)
        logits = np.log(clipped / (1 - clipped))
        bins = ((logits + _MAX_LOGIT) * (LOGIT_BINS / 2 / _MAX_LOGIT)).astype(np.intp)
        np.add.at(self._counts.ravel(), 2 * bins + is_positive, 1)
        self.probability_sum += float(probabilities.sum())

    def average_precision(self) -> float | None:
        counts = self._counts[self._counts.any(1)][::-1]
        positives = counts[:, 1]
        if not positives.any():
            return None
        return float(positives @ (positives.cumsum() / counts.sum(1).cumsum()) / positives.sum())


Codes = NDArray[np.intp]  # classes count from 1; 0 is no label, or a null prediction
# Given a class for each row, returns the probability that was predicted for it.
ProbabilityOf = Callable[[Codes], NDArray[np.float64]]
CALIBRATION_BINS = 15


class Tally:
    """The sums from which all scores of one classifier are computed."""

    def __init__(self) -> None:
        self.confusion = np.zeros((1, 1), np.int64)  # truth x prediction
        self.calibration = np.zeros((3, CALIBRATION_BINS))  # rows, confidence, right answers
        self.loss = 0.0
        self.curve = AccuracyCurve()
        self.histograms = ProbabilityHistogram(), ProbabilityHistogram()
        self.rows = 0

    def add(
        self, truth: Codes, predicted: Codes, probability_of: ProbabilityOf, ranked: list[int]
    ) -> None:
        """Add the next rows of the stream. A row without a true class is not scored.

        `truth` and `predicted` are [rows]. `ranked` names the classes that `histograms` follow.
        """
        rows = np.arange(self.rows, self.rows + len(truth))
        self.rows += len(truth)
        scored = truth > 0
        if not scored.any():
            return
        likelihood = probability_of(truth)[scored]
        confidence = probability_of(predicted)[scored]
        for histogram, code in zip(self.histograms, ranked, strict=False):
            histogram.add(probability_of(np.full_like(truth, code))[scored], truth[scored] == code)
        truth = truth[scored]
        predicted = predicted[scored]
        right = truth == predicted
        self.curve.add(rows[scored], right)
        self.loss -= float(np.log(likelihood.clip(MIN_PROBABILITY, 1)).sum())

        if (missing := max(truth.max(), predicted.max()) + 1 - len(self.confusion)) > 0:
            self.confusion = np.pad(self.confusion, (0, missing))
        np.add.at(self.confusion.ravel(), truth * len(self.confusion) + predicted, 1)

        bins = (confidence * CALIBRATION_BINS).astype(np.intp).clip(0, CALIBRATION_BINS - 1)
        for sums, weights in zip(self.calibration, (None, confidence, right), strict=True):
            sums += np.bincount(bins, weights, CALIBRATION_BINS)

    @property
    def scored(self) -> int:
        return int(self.confusion.sum())

    @property
    def accuracy(self) -> float | None:
        return int(self.confusion.trace()) / scored if (scored := self.scored) else None
