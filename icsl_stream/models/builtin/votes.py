"""Read-outs in which remembered rows vote for their class, the nearest most."""

import numpy as np

from icsl_stream.memory.rows import GrowingArray
from icsl_stream.models.builtin.geometry import by_class
from icsl_stream.models.builtin.metric import SHARP, WHITENED, Metric
from icsl_stream.models.builtin.spaces import RADIUS, Points

GROUP_ROWS = 16
CHUNK_QUERIES = 48  # keeps their distances in the processor's cache
TOUCHING = np.float32(1e-4 * RADIUS**2)  # a squared distance that is as good as none


class Votes:
    """Recent rows vote singly. Older ones stand in groups of one class, for which the nearest
    member votes: that takes one pass over the distances, whatever the number of classes."""

    def __init__(
        self, metric: Metric, y: np.ndarray, index: np.ndarray, keys: np.ndarray, classes: int
    ) -> None:
        """Given the older rows."""
        self._spaces = [metric.spaces.parts[space] for space in (SHARP, WHITENED)]
        self._least_age = np.float32(0.3 * metric.delay + 0.5)
        members = _groups(y)
        self._grouped = [keys.T[space].take(members.ravel(), 1).T for space in self._spaces]
        self._keys = GrowingArray(keys[:0])
        self._targets = GrowingArray(np.eye(classes, dtype=np.float32)[y[members[-1]]])
        self._index = GrowingArray(index[members[-1]])
        self._groups = members.shape[1]

    def extend(self, points: Points, targets: np.ndarray, index: np.ndarray) -> None:
        self._keys.append(points.keys[:, : self._keys.all.shape[1]])
        self._targets.append(targets)
        self._index.append(index)

    def predict(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """Shares, [queries, 4, classes]: a vote by nearness in each space, then two that mind
        age more. And per space, roughly the distance to the voters, in radii."""
        votes = self._vote(points)
        totals = votes.sum(2, keepdims=True)
        return votes / totals, 0.01 * totals[:, :2, 0] ** -0.125

    def _vote(self, points: Points) -> np.ndarray:
        if len(points) > CHUNK_QUERIES:
            starts = range(0, len(points), CHUNK_QUERIES)
            return np.concatenate([self._vote(points[at : at + CHUNK_QUERIES]) for at in starts])
        count, groups, index = len(points), self._groups, self._index.all
        size = groups + int(index[groups:].searchsorted(points.labels_before[-1]))
        ages = points.labels_before - index[:size, None]
        youth = np.reciprocal(np.abs(ages) + self._least_age)
        if count > 1:
            youth *= ages > 0
        near = np.empty((2, size, count), np.float32)
        for squares, space, grouped in zip(near, self._spaces, self._grouped, strict=True):
            probes = points.probes[:, space].T
            apart = (grouped @ probes).reshape(GROUP_ROWS, groups, count)
            np.minimum.reduce(apart, out=squares[:groups])
            np.matmul(self._keys.all[: size - groups, space], probes, out=squares[groups:])
        near += TOUCHING
        np.divide(TOUCHING, near, out=near)
        weights = np.empty((2, 2, size, count), np.float32)
        cubes = np.multiply(near * near, near, out=weights[1])
        near *= np.sqrt(youth)
        np.multiply(cubes, near, out=weights[0])
        cubes *= youth
        return (self._targets.all[:size].T @ weights.reshape(4, size, count)).transpose(2, 0, 1)


def _groups(y: np.ndarray) -> np.ndarray:
    """Positions, [GROUP_ROWS, groups], oldest first. A short group repeats its last member."""
    counts = np.bincount(y)
    ends, groups = counts.cumsum(), -(-counts // GROUP_ROWS)
    within = np.arange(groups.sum()) - (groups.cumsum() - groups).repeat(groups)
    starts = (ends - counts).repeat(groups) + GROUP_ROWS * within
    return by_class(y)[np.minimum(starts + np.arange(GROUP_ROWS)[:, None], ends.repeat(groups) - 1)]
