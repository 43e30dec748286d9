"""Which class is published, given the probabilities."""

from collections.abc import Mapping

import numpy as np

from icsl_stream.messages.labels import class_name


class Thresholds:
    """A class with a threshold wins if it reaches it, and only then. Of several that do, the one
    that is the most times over wins; if none does, the likeliest class without a threshold.

    >>> shares = np.array([[0.9, 0.1], [0.7, 0.3]])
    >>> Thresholds({"fraud": 0.2}).choose(shares, ["genuine", "fraud"]).tolist()
    [0, 1]
    """

    def __init__(self, by_class: Mapping[str, float]) -> None:
        self._by_class = {class_name(name): least for name, least in by_class.items()}

    def choose(self, shares: np.ndarray, names: list[str]) -> np.ndarray:
        if not self._by_class:
            return shares.argmax(1)
        least = np.array([self._by_class.get(name, np.nan) for name in names[: shares.shape[1]]])
        times = shares / least
        ranks = np.where(times >= 1, times + 1, times - 1)  # above, or below, any probability
        return np.where(np.isnan(least), shares, ranks).argmax(1)
