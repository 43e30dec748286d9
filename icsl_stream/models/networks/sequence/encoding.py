"""Turns a table into a sequence network's inputs, and permutes them for each ensemble member."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from icsl_stream.memory.sampling import common_categories
from icsl_stream.models.networks.sequence.config import MAX_FEATURES

MAX_CATEGORIES = 12  # of a text column, that get an input of their own
TAIL_SHARE = 0.01  # at each end, the values that do not count towards a column's scale
MAX_DEVIATIONS = 30  # values are clipped at so many standard deviations from the centre


class Encoding:
    """Maps rows to the network's fixed number of inputs. It is fitted once, on a context.

    A number is centred, scaled and softly clipped, and a missing one sits at the centre. While
    there is room, each common category gets a one-hot input, and so does being missing. Categories
    are ordered by their counts and first appearances, so their codes do not matter.

    >>> encoding = Encoding(np.array([[1, 70], [2, 5], [3, 70], [4, 5.0]]), categorical=[1])
    >>> encoding.width, encoding(np.array([[2.5, 70]])).shape
    (3, (1, 100))
    """

    def __init__(self, x: np.ndarray, categorical: Sequence[int] = ()) -> None:
        missing = np.isnan(x)
        varies = np.fmax.reduce(x) > np.fmin.reduce(x)
        self._numbers = np.setdiff1d(np.flatnonzero(varies), categorical).astype(int)[:MAX_FEATURES]
        common = [
            [(column, value) for value in common_categories(x[:, column], MAX_CATEGORIES, 2)]
            for column in categorical
            if varies[column]
        ]
        flags = [flag for alike in zip_longest(*common) for flag in alike if flag]
        is_often_missing = (missing.sum(0) >= 2) & ~missing.all(0)
        flags += [(column, np.nan) for column in np.flatnonzero(is_often_missing)]
        flags = flags[: MAX_FEATURES - len(self._numbers)]
        self._flagged = np.array([column for column, _ in flags], int)
        self._values = np.array([value for _, value in flags], float)
        self.width = len(self._numbers) + len(flags)  # the inputs in use; the others are 0
        self._centre, self._spread = _scales(self._unscaled(x))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """From [rows, columns] to [rows, MAX_FEATURES] in float32. A row's norm is about 1."""
        inputs = np.zeros((len(x), MAX_FEATURES), np.float32)
        scaled = ((self._unscaled(x) - self._centre) / self._spread).clip(
            -MAX_DEVIATIONS, MAX_DEVIATIONS
        )
        scaled = np.where(np.isnan(scaled), 0, scaled).astype(np.float32)
        inputs[:, : self.width] = np.arcsinh(scaled / 2) * (2 / max(1, self.width) ** 0.5)
        return inputs

    def _unscaled(self, x: np.ndarray) -> np.ndarray:
        cells = x[:, self._flagged]
        flags = (cells == self._values) | (np.isnan(cells) & np.isnan(self._values))
        return np.hstack([x[:, self._numbers], flags])


def _scales(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's winsorised mean and deviation, or the plain ones if only its tails vary."""
    ordered = np.sort(x.T)
    known = (~np.isnan(x)).sum(0)
    columns = np.arange(x.shape[1])
    tail = np.ceil(TAIL_SHARE * known).astype(int)
    low = ordered[columns, tail]
    high = ordered[columns, known - 1 - tail]
    clipped = ordered.T.clip(np.where(low < high, low, -np.inf), np.where(low < high, high, np.inf))
    spread = np.nanstd(clipped, 0)
    return np.nanmean(clipped, 0), np.where(spread > 0, spread, 1)


@dataclass(frozen=True, eq=False)
class MemberOrder:
    """The order in which one ensemble member sees the features, the classes and the rows.

    It reads `inputs[rows][:, features]` and `classes[y[rows]]`. Its `logits[..., classes]` are then
    in the table's own order of classes.
    """

    features: np.ndarray  # [MAX_FEATURES]; the unused inputs stay last
    classes: np.ndarray
    rows: np.ndarray


def members(
    count: int, width: int, classes: int, rows: int, *, shuffles_rows: bool
) -> list[MemberOrder]:
    """The orders of `count` members. `width` is that of the encoding.

    The first member changes nothing. The classes take turns at each output, so that a bias towards
    one output cancels.

    >>> [each.classes.tolist() for each in members(3, 4, 2, 10, shuffles_rows=False)]
    [[0, 1], [1, 0], [0, 1]]
    """

    def member(number: int) -> MemberOrder:
        random = np.random.default_rng(number)
        features = np.arange(MAX_FEATURES)
        order = np.arange(rows)
        turn, shift = divmod(number, classes)
        places = np.random.default_rng(turn).permutation(classes) if turn else np.arange(classes)
        if number:
            random.shuffle(features[:width])
            if shuffles_rows:
                random.shuffle(order)
        return MemberOrder(features, (places + shift) % classes, order)

    return [member(number) for number in range(count)]
