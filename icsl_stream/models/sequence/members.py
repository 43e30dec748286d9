"""An ensemble's members: one table in several orders of its features, classes and rows."""

from dataclasses import dataclass

import numpy as np

from icsl_stream.models.sequence.config import MAX_FEATURES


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
