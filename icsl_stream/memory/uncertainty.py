"""Admission by uncertainty, with eviction of near-duplicates."""

import numpy as np

from icsl_stream.memory.neighbours import doubts, near_duplicates
from icsl_stream.memory.thinning import ThinningMemory

VOTERS = 5


class UncertaintyMemory(ThinningMemory):
    """A class that must lose rows first turns away the newcomers whose nearest stored rows all
    foretold their label. Then it drops the rows that a newer one most nearly repeats."""

    def _leaving(
        self, points: np.ndarray, y: np.ndarray, classes: list[tuple[np.ndarray, int]]
    ) -> list[np.ndarray]:
        foretold = np.zeros(len(y), bool)
        foretold[-self._round_rows :] = doubts(points, y, self._round_rows, VOTERS) == 0
        leaving = []
        for places, count in classes:
            leaving.append(refused := places[foretold[places]][:count])
            if more := count - len(refused):
                admitted = places[~foretold[places]]
                leaving.append(admitted[near_duplicates(points[admitted], more)])
        return leaving
