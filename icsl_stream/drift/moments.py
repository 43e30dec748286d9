"""Sums over a numeric feature's values, from which its level and spread follow."""

from typing import Any, NamedTuple

import numpy as np

PRESENT, COUNT, NONZERO, NEGATIVE, SUM, LOGS, SQUARES, LOG_SQUARES = range(SUMS := 8)


def added(sums: np.ndarray, x: np.ndarray, centre: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """`sums` [SUMS, columns] with the rows of `x`, but for values beyond `reach` of the centre."""
    terms = np.zeros((len(x) + 1, *sums.shape))
    terms[0], new = sums, terms[1:].swapaxes(0, 1)
    offset, size = x - centre, np.abs(x)
    counted, nonzero = np.abs(offset) <= reach, size > 0
    new[:SUM] = x == x, counted, nonzero, x < 0
    np.copyto(new[SUM], offset, where=counted)
    np.log(size, new[LOGS], where=nonzero)
    np.square(new[SUM:SQUARES], new[SQUARES:])
    return np.add.reduce(terms)  # row after row, so batches round alike wherever they are cut


class Level(NamedTuple):
    """Of one column, in floats, or of many, in arrays."""

    mean: Any
    sd: Any
    log_mean: Any  # of the sizes of the values other than 0
    log_sd: Any
    negative: Any  # their share

    @classmethod
    def of(cls, sums: np.ndarray, centre: np.ndarray) -> "Level":
        counts = np.maximum(sums[COUNT:NEGATIVE], 1)
        offset, log_mean = means = sums[SUM:SQUARES] / counts
        sd, log_sd = np.sqrt(np.maximum(sums[SQUARES:] / counts - means**2, 0))
        return cls(centre + offset, sd, log_mean, log_sd, sums[NEGATIVE] / counts[1])

    def at(self, column: int) -> "Level":
        return Level(*(values.item(column) for values in self))
