"""Distances and nearest-neighbour searches between rows, for the strategies that compare rows.

They do not use the model, so that the content of a memory depends on its rows alone.
"""

from collections.abc import Iterator

import numpy as np

from icsl_stream.features.columns import Columns
from icsl_stream.memory.sampling import quantiles, scrambled, spread_sample
from icsl_stream.threads import one_thread

SAMPLE_ROWS = 128  # from which the scale of each column is estimated
MAX_COLUMNS = 256  # of a wider stream, only so many are used
STEPS_PER_DEVIATION = 12  # the resolution of the integer grid that coordinates are rounded to
# Values are clipped here. With `MAX_COLUMNS`, this keeps squared distances under 2**24, up to which
# float32 holds every whole number.
MAX_DEVIATIONS = 150


class DistanceSpace:
    """Maps rows to points between which Euclidean distance is meaningful.

    The coordinates are small whole numbers. Distances in float32 are therefore exact, and the same
    rows stay in a memory whatever the order in which BLAS adds.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """From `x` [rows, columns] to points [rows, axes], scaled by a sample of these rows."""
        is_text = np.array([is_text for _, is_text in self._columns.known[: x.shape[1]]], bool)
        sample = spread_sample(x, SAMPLE_ROWS)
        steps = np.diff(np.sort(sample, axis=0), axis=0)
        varies = (steps > 0).any(0)
        repeats = (steps == 0).any(0)
        has_missing = np.isnan(sample).any(0)
        # Text that never repeats is an id. A constant tells something only by being absent.
        is_informative = np.where(varies, repeats | ~is_text, repeats & has_missing)
        used = spread_sample(np.flatnonzero(is_informative), MAX_COLUMNS)
        is_number = (varies & ~is_text)[used]
        numbers = used[is_number]
        others = used[~is_number]
        parts = (
            _number_coordinates(x[:, numbers], sample[:, numbers]),
            _category_coordinates(x[:, others]),
        )
        return np.hstack(parts, dtype=np.float32)


def _number_coordinates(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Centres and scales each column by its median and its median deviation.

    An outlier thus cannot set the scale. Far values are compressed by arcsinh, and a missing value
    lands on the median.
    """
    (centre,) = quantiles(sample, 0.5)
    deviations = np.abs(sample - centre)
    (typical,) = quantiles(np.where(deviations > 0, deviations, np.nan), 0.5)
    z = (x - centre).clip(-MAX_DEVIATIONS * typical, MAX_DEVIATIONS * typical) / typical
    return np.rint(2 * STEPS_PER_DEVIATION * np.arcsinh(np.where(np.isnan(z), 0, z / 2)))


def _category_coordinates(x: np.ndarray) -> np.ndarray:
    """Eight hashed bits for each category, which puts two of them about two deviations apart."""
    codes = scrambled(np.where(np.isnan(x), np.inf, x).view(np.uint64)).astype(np.uint8)
    return STEPS_PER_DEVIATION * np.unpackbits(codes, axis=1)


CHUNK_DISTANCES = 1 << 18  # bounds the RAM that a search takes


@one_thread
def nearest(points: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the position of the nearest of `among`, and the squared distance."""
    found = [(squared.argmin(1), squared.min(1)) for _, squared in _distances(points, among)]
    positions, distances = map(np.concatenate, zip(*found, strict=True))
    return positions, distances


@one_thread
def near_duplicates(points: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` points that lie closest to a later point.

    Of a group of similar points, the newest is thus the last to be chosen.

    >>> near_duplicates(np.array([[0.0], [50], [1], [90], [2]]), 2)
    array([0, 2])
    """
    to_later = [squared.min(1) for squared in _distances_to_earlier(points[::-1], len(points))]
    return np.concatenate(to_later)[::-1].argsort(kind="stable")[:count]


@one_thread
def neighbour_errors(points: np.ndarray, y: np.ndarray, count: int, voters: int) -> np.ndarray:
    """For each of the last `count` points, the share of its neighbours with another class.

    The neighbours are the `voters` nearest earlier points. If there are too few, each missing one
    counts as another class.

    >>> points = np.array([[0.0], [9], [1], [8]])
    >>> neighbour_errors(points, np.array([0, 1, 0, 0]), count=2, voters=1)
    array([0., 1.])
    """
    votes = []
    for squared in _distances_to_earlier(points, count):
        each = np.arange(len(squared))
        chosen = np.empty((len(squared), voters), y.dtype)
        for voter in range(voters):
            positions = squared.argmin(1)
            chosen[:, voter] = np.where(squared[each, positions] < np.inf, y[positions], -1)
            squared[each, positions] = np.inf
        votes.append(chosen)
    return (np.concatenate(votes) != y[-count:, None]).mean(1)


def _distances_to_earlier(points: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """Like `_distances`, from the last `count` points to all points.

    The distance from a point to itself or to a later one is infinite.
    """
    positions = np.arange(len(points))
    for chunk, squared in _distances(points[-count:], points):
        squared[positions >= positions[-count:][chunk, None]] = np.inf
        yield squared


def _distances(points: np.ndarray, among: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Yields squared distances [chunk, among], for one chunk of the points at a time."""
    lengths = np.vecdot(among, among)
    step = max(1, CHUNK_DISTANCES // len(among))
    for start in range(0, len(points), step):
        part = points[chunk := slice(start, start + step)]
        squared = (-2 * part) @ among.T
        squared += lengths
        squared += np.vecdot(part, part)[:, None]
        yield chunk, squared
