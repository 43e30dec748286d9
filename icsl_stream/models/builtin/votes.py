"""Read-outs in which remembered rows vote for their class, the nearest most."""

from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import inner
from icsl_stream.models.builtin.geometry import by_class
from icsl_stream.models.builtin.spaces import RADIUS
from icsl_stream.models.builtin.vector_math import ONE, ZERO, blank, dot, squared_distances

GROUP_ROWS = 16
TOUCHING = np.float32(1e-4 * RADIUS**2)  # a squared distance that is as good as none


class Votes(NamedTuple):
    """The voters. Recent rows vote singly. Older ones stand in groups of one class, for which the
    nearest member votes."""

    groups: int
    base: int  # the voters from the context: the groups, and then the single rows
    least_age: float
    points: np.ndarray  # [axes, rows]: each group's first member, each one's second, and so on
    targets: np.ndarray  # [classes, voters], one-hot
    times: np.ndarray  # per voter, its index counted from the refresh
    squares: np.ndarray  # per row, for one vote
    weights: np.ndarray  # [2, voters], likewise


def voters(
    points: np.ndarray,
    y: np.ndarray,
    times: np.ndarray,
    classes: int,
    singles: int,
    delay: float,
    room: int,
) -> Votes:
    """The last `singles` of the rows vote singly. `room` is for fresh rows."""
    members = _groups(y[: len(y) - singles])
    rows = np.append(members, np.arange(len(y) - singles, len(y)))
    groups = members.shape[1]
    newest = rows[len(rows) - groups - singles :]
    votes = Votes(
        groups,
        len(newest),
        0.3 * delay + 0.5,
        np.empty((points.shape[1], len(rows) + room), np.int16),
        blank(classes, len(newest) + room),
        np.append(times[newest], blank(room)),
        blank(len(rows) + room),
        blank(2, len(newest) + room),
    )
    votes.points[:, : len(rows)] = points.astype(np.int16).take(rows, 0).T
    votes.targets[y[newest], np.arange(len(newest))] = 1
    return votes


@inner
def add_voter(votes: Votes, fresh: int, point: np.ndarray, label: int) -> None:
    voter = votes.base + fresh
    for axis in range(len(votes.points)):
        votes.points[axis, (GROUP_ROWS - 1) * votes.groups + voter] = point[axis]
    votes.targets[label, voter] = 1
    votes.times[voter] = fresh


@inner
def vote(
    votes: Votes,
    fresh: int,
    point: np.ndarray,
    first_axis: int,
    by_nearness: np.ndarray,
    by_age: np.ndarray,
) -> float:
    """Write the classes' shares of two votes in one space, of which the second minds age more.

    `point` has that space's axes. Returns roughly the distance to the voters, in radii.
    """
    groups = votes.groups
    squares = votes.squares[: (GROUP_ROWS - 1) * groups + votes.base + fresh]
    squared_distances(point, votes.points[first_axis:], squares)
    nearest = squares[(GROUP_ROWS - 1) * groups :]
    for member in range(GROUP_ROWS - 1):
        own = squares[member * groups :]
        for at in range(groups):
            nearest[at] = own[at] if own[at] < nearest[at] else nearest[at]

    for_nearness, for_age = votes.weights[0], votes.weights[1]
    now = np.float32(fresh + votes.least_age)
    for at in range(len(nearest)):
        youth = ONE / (now - votes.times[at])
        near = TOUCHING / (nearest[at] + TOUCHING)
        for_nearness[at] = near * near * near * near * np.sqrt(youth)
        for_age[at] = near * near * near * youth
    _count(for_age[: len(nearest)], votes.targets, by_age)
    return 0.01 * float(_count(for_nearness[: len(nearest)], votes.targets, by_nearness)) ** -0.125


@inner
def _count(weights: np.ndarray, targets: np.ndarray, shares: np.ndarray) -> np.float32:
    """Write each class's share of the weights, and return their sum."""
    total = ZERO
    for label in range(len(shares)):
        shares[label] = dot(weights, targets[label])
        total += shares[label]
    for label in range(len(shares)):
        shares[label] /= total
    return total


def _groups(y: np.ndarray) -> np.ndarray:
    """Positions, [GROUP_ROWS, groups], oldest first. A short group repeats its last member."""
    counts = np.bincount(y)
    ends = counts.cumsum()
    groups = -(-counts // GROUP_ROWS)
    within = np.arange(groups.sum()) - (groups.cumsum() - groups).repeat(groups)
    starts = (ends - counts).repeat(groups) + GROUP_ROWS * within
    return by_class(y)[np.minimum(starts + np.arange(GROUP_ROWS)[:, None], ends.repeat(groups) - 1)]
