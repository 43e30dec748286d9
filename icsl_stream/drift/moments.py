"""Sums over a numeric feature's values, from which its level and spread follow."""

from math import sqrt
from typing import NamedTuple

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
    mean: float
    sd: float
    log_mean: float  # of the sizes of the values other than 0
    log_sd: float
    negative: float  # their share

    @classmethod
    def of(cls, sums: np.ndarray, centre: float) -> "Level":
        _, count, nonzero, negative, total, logs, squares, log_squares = sums.tolist()
        offset, sd = _mean_and_sd(count, total, squares)
        log_mean, log_sd = _mean_and_sd(nonzero, logs, log_squares)
        return cls(centre + offset, sd, log_mean, log_sd, negative / max(nonzero, 1))


def _mean_and_sd(count: float, total: float, squares: float) -> tuple[float, float]:
    mean = total / max(count, 1)
    return mean, sqrt(max(0, squares / max(count, 1) - mean * mean))
