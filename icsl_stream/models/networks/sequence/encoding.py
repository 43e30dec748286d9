"""Turns a table into a sequence network's inputs, in one order for each ensemble member."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from icsl_stream.memory.sampling import common_categories
from icsl_stream.models.networks.sequence.config import MAX_FEATURES

MAX_CATEGORIES = 12
TAIL_SHARE = 0.01  # at each end, the values that do not count towards a column's scale
FARTHEST = 30  # spreads from the centre


class Encoding:
    """Fitted on a context, and then fixed. `x` has NaN for gaps.

    A number is centred, scaled and softly clipped, and its gaps sit at the centre. Each common
    category is an input of its own, and so is having a gap, while there is room. Categories go by
    their counts and first appearances, so their numbering changes nothing.

    >>> encoding = Encoding(np.array([[1, 70], [2, 5], [3, 70], [4, 5.0]]), categorical=[1])
    >>> encoding.width, encoding(np.array([[2.5, 70]])).shape
    (3, (1, 100))
    """

    def __init__(self, x: np.ndarray, categorical: Sequence[int] = ()) -> None:
        gaps = np.isnan(x)
        varies = np.fmax.reduce(x) > np.fmin.reduce(x)
        self._numbers = np.setdiff1d(np.flatnonzero(varies), categorical).astype(int)[:MAX_FEATURES]
        common = [
            [(column, value) for value in common_categories(x[:, column], MAX_CATEGORIES, 2)]
            for column in categorical
            if varies[column]
        ]
        flags = [flag for alike in zip_longest(*common) for flag in alike if flag]
        gappy = (gaps.sum(0) >= 2) & ~gaps.all(0)
        flags += [(column, np.nan) for column in np.flatnonzero(gappy)]
        flags = flags[: MAX_FEATURES - len(self._numbers)]
        self._flagged = np.array([column for column, _ in flags], int)
        self._values = np.array([value for _, value in flags], float)
        self.width = len(self._numbers) + len(flags)  # the inputs in use; the others are 0
        self._centre, self._spread = _scales(self._unscaled(x))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[rows, MAX_FEATURES] in float32, each row about 1 long."""
        inputs = np.zeros((len(x), MAX_FEATURES), np.float32)
        scaled = ((self._unscaled(x) - self._centre) / self._spread).clip(-FARTHEST, FARTHEST)
        scaled = np.where(np.isnan(scaled), 0, scaled).astype(np.float32)
        inputs[:, : self.width] = np.arcsinh(scaled / 2) * (2 / max(1, self.width) ** 0.5)
        return inputs

    def _unscaled(self, x: np.ndarray) -> np.ndarray:
        cells = x[:, self._flagged]
        flags = (cells == self._values) | (np.isnan(cells) & np.isnan(self._values))
        return np.hstack([x[:, self._numbers], flags])


def _scales(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means and deviations without the tails, unless the tails are all that varies."""
    ordered, known = np.sort(x.T), (~np.isnan(x)).sum(0)
    columns, tail = np.arange(x.shape[1]), np.ceil(TAIL_SHARE * known).astype(int)
    low, high = ordered[columns, tail], ordered[columns, known - 1 - tail]
    clipped = ordered.T.clip(np.where(low < high, low, -np.inf), np.where(low < high, high, np.inf))
    spread = np.nanstd(clipped, 0)
    return np.nanmean(clipped, 0), np.where(spread > 0, spread, 1)


@dataclass(frozen=True, eq=False)
class MemberOrder:
    """It reads `inputs[rows][:, features]` and `classes[y[rows]]`. Then `logits[..., classes]`
    are in the table's own order of classes."""

    features: np.ndarray  # [MAX_FEATURES]; the unused inputs stay last
    classes: np.ndarray
    rows: np.ndarray


def members(
    count: int, width: int, classes: int, rows: int, *, shuffles_rows: bool
) -> list[MemberOrder]:
    """`width` is the encoding's. The first member changes nothing, and the classes take turns at
    each place, so that a bias towards one place cancels.

    >>> [each.classes.tolist() for each in members(3, 4, 2, 10, shuffles_rows=False)]
    [[0, 1], [1, 0], [0, 1]]
    """

    def member(number: int) -> MemberOrder:
        random = np.random.default_rng(number)
        features, order = np.arange(MAX_FEATURES), np.arange(rows)
        turn, shift = divmod(number, classes)
        places = np.random.default_rng(turn).permutation(classes) if turn else np.arange(classes)
        if number:
            random.shuffle(features[:width])
            if shuffles_rows:
                random.shuffle(order)
        return MemberOrder(features, (places + shift) % classes, order)

    return [member(number) for number in range(count)]
