"""Running sums over the values of numeric columns, and the means and spreads that they give."""

from typing import Any, NamedTuple

import numpy as np

# The rows of the sums. The first four count the values that are present, within reach of the
# centre, other than 0, and negative. Then come the sums of the offsets from the centre and of the
# logarithms of the absolute values, and the sums of the squares of both.
PRESENT, COUNT, NONZERO, NEGATIVE, SUM, LOGS, SQUARES, LOG_SQUARES = range(SUMS := 8)


def added(sums: np.ndarray, x: np.ndarray, centre: np.ndarray, reach: np.ndarray) -> np.ndarray:
    """Returns `sums` [SUMS, columns] with the values `x` [events, columns] added.

    A value further than `reach` from its column's `centre` is left out of the mean and the spread.
    """
    terms = np.zeros((len(x) + 1, *sums.shape))
    terms[0] = sums
    new = terms[1:].swapaxes(0, 1)
    offset = x - centre
    size = np.abs(x)
    counted = np.abs(offset) <= reach
    nonzero = size > 0
    new[:SUM] = x == x, counted, nonzero, x < 0
    np.copyto(new[SUM], offset, where=counted)
    np.log(size, new[LOGS], where=nonzero)
    np.square(new[SUM:SQUARES], new[SQUARES:])
    return np.add.reduce(terms)  # row after row, so batches round alike wherever they are cut


class Level(NamedTuple):
    """The mean and spread of values: floats for one column, or arrays [columns] for many."""

    mean: Any
    sd: Any
    log_mean: Any  # of the logarithms of the absolute values other than 0
    log_sd: Any
    negative: Any  # the share of negative values

    @classmethod
    def of(cls, sums: np.ndarray, centre: np.ndarray) -> "Level":
        counts = np.maximum(sums[COUNT:NEGATIVE], 1)
        offset, log_mean = means = sums[SUM:SQUARES] / counts
        sd, log_sd = np.sqrt(np.maximum(sums[SQUARES:] / counts - means**2, 0))
        return cls(centre + offset, sd, log_mean, log_sd, sums[NEGATIVE] / counts[1])

    def at(self, column: int) -> "Level":
        return Level(*(values.item(column) for values in self))
