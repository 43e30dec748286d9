"""Which class is published, given the probabilities."""

from collections.abc import Mapping

import numpy as np

from icsl_stream.messages.labels import Classes


class Thresholds:
    """A class with a threshold wins if it reaches it, and only then. Of several that do, the one
    that is the most times over wins; if none does, the likeliest class without a threshold.

    >>> shares = np.array([[0.9, 0.1], [0.7, 0.3]])
    >>> Thresholds({"fraud": 0.2}).choose(shares, ["genuine", "fraud"]).tolist()
    [0, 1]
    """

    def __init__(self, by_class: Mapping[str, float]) -> None:
        self._by_class = by_class
        self._names: list[str] = []
        self._least = np.empty(0)  # for each of `_names`; NaN without a threshold

    def choose(self, shares: np.ndarray, names: list[str]) -> np.ndarray:
        if not self._by_class:
            return shares.argmax(1)
        if names != self._names:
            self._match(names)
        least = self._least[: shares.shape[1]]
        times = shares / least
        ranks = np.where(times >= 1, times + 1, times - 1)  # above, or below, any probability
        return np.where(np.isnan(least), shares, ranks).argmax(1)

    def _match(self, names: list[str]) -> None:
        """A threshold finds its class as a label does, in any spelling."""
        classes = Classes(list(names), len(names))
        self._names, self._least = list(names), np.full(len(names), np.nan)
        for name, least in self._by_class.items():
            if (number := classes.find(name)) is not None:
                self._least[number] = least
