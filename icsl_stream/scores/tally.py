"""The running sums behind all scores. Their size does not grow with the stream."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from icsl_stream.scores.curve import Curve
from icsl_stream.scores.ranking import SMALLEST, Ranking

Codes = NDArray[np.intp]  # classes count from 1; 0 is no label, or a null prediction
ProbabilityOf = Callable[[Codes], NDArray[np.float64]]  # each row's, of the class given for it
CALIBRATION_BINS = 15


class Tally:
    def __init__(self) -> None:
        self.confusion = np.zeros((1, 1), np.int64)  # truth x prediction
        self.calibration = np.zeros((3, CALIBRATION_BINS))  # rows, confidence, right answers
        self.loss = 0.0
        self.curve = Curve()
        self.rankings = Ranking(), Ranking()
        self.rows = 0

    def add(
        self, truth: Codes, predicted: Codes, probability_of: ProbabilityOf, ranked: list[int]
    ) -> None:
        """The next rows of the stream; those without a truth are not scored. `ranked` are the
        classes that `rankings` follow."""
        rows = np.arange(self.rows, self.rows + len(truth))
        self.rows += len(truth)
        scored = truth > 0
        if not scored.any():
            return
        likelihood, confidence = probability_of(truth)[scored], probability_of(predicted)[scored]
        for ranking, code in zip(self.rankings, ranked, strict=False):
            ranking.add(probability_of(np.full_like(truth, code))[scored], truth[scored] == code)
        truth, predicted = truth[scored], predicted[scored]
        right = truth == predicted
        self.curve.add(rows[scored], right)
        self.loss -= float(np.log(likelihood.clip(SMALLEST, 1)).sum())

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
