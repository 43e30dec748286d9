"""Two classifiers that see only the labels."""

import numpy as np
from numpy.typing import NDArray

from icsl_stream.scores.tally import Codes, Tally


class Baselines:
    """`last_label` is sure of the label that came last. `majority` gives each class its share
    of the labels so far."""

    def __init__(self) -> None:
        self.last_label, self.majority = Tally(), Tally()
        self._last, self._seen = 0, 0
        self._totals = np.zeros(1, np.int64)

    def add(
        self, truth: Codes, labels_seen: NDArray[np.intp], arrived: Codes, ranked: list[int]
    ) -> None:
        """The next rows, how many labels had come before each, and the labels that are new."""
        known = labels_seen - self._seen
        history = np.concatenate([[self._last], arrived])
        last = history[known]
        self.last_label.add(truth, last, lambda codes: 1.0 * ((codes == last) & (last > 0)), ranked)

        width = 1 + max(len(self._totals) - 1, history.max(), truth.max(initial=0), *ranked)
        totals = np.zeros((len(history), width), np.int64)
        totals[0, : len(self._totals)] = self._totals
        totals[np.arange(1, len(history)), arrived] = 1
        totals.cumsum(0, out=totals)
        commonest, divisor = totals.argmax(1)[known], labels_seen.clip(1)
        self.majority.add(truth, commonest, lambda codes: totals[known, codes] / divisor, ranked)
        self._last, self._totals = history[-1], totals[-1].copy()
        self._seen += len(arrived)
