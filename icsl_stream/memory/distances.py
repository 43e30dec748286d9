"""Distances between rows, and nearest neighbours, for strategies that have no model to ask."""

from collections.abc import Iterator

import numpy as np

from icsl_stream.features.columns import Columns
from icsl_stream.memory.sampling import quantiles, scrambled, spaced
from icsl_stream.threads import one_thread

SAMPLE_ROWS = 128
MAX_COLUMNS = 256
STEPS = 12  # of the grid, in a typical deviation
FARTHEST = 150  # typical deviations; with MAX_COLUMNS, keeps squared distances under 2**24


class Space:
    """Coordinates are small whole numbers. So float32 distances are exact, and the same rows
    stay whatever the order in which BLAS adds."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """[rows, axes], at a scale that is taken from these rows."""
        is_text = np.array([is_text for _, is_text in self._columns.known[: x.shape[1]]], bool)
        sample = spaced(x, SAMPLE_ROWS)
        steps = np.diff(np.sort(sample, axis=0), axis=0)
        varies, repeats, gaps = (steps > 0).any(0), (steps == 0).any(0), np.isnan(sample).any(0)
        # Text that never repeats is an id. A constant tells something only by being absent.
        tells = np.where(varies, repeats | ~is_text, repeats & gaps)
        used = spaced(np.flatnonzero(tells), MAX_COLUMNS)
        is_number = (varies & ~is_text)[used]
        numbers, others = used[is_number], used[~is_number]
        parts = _of_numbers(x[:, numbers], sample[:, numbers]), _of_categories(x[:, others])
        return np.hstack(parts, dtype=np.float32)


def _of_numbers(x: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Medians set the scale, so a wild value does not. Far ones are drawn in, and gaps land on
    the median."""
    (centre,) = quantiles(sample, 0.5)
    deviations = np.abs(sample - centre)
    (typical,) = quantiles(np.where(deviations > 0, deviations, np.nan), 0.5)
    z = (x - centre).clip(-FARTHEST * typical, FARTHEST * typical) / typical
    return np.rint(2 * STEPS * np.arcsinh(np.where(np.isnan(z), 0, z / 2)))


def _of_categories(x: np.ndarray) -> np.ndarray:
    """Eight bits for each value, which sets two values about two deviations apart."""
    codes = scrambled(np.where(np.isnan(x), np.inf, x).view(np.uint64)).astype(np.uint8)
    return STEPS * np.unpackbits(codes, axis=1)


CHUNK_DISTANCES = 1 << 18  # bounds the RAM that a search takes


@one_thread
def nearest(points: np.ndarray, among: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per point, the place of the nearest of `among`, and the squared distance to it."""
    found = [(apart.argmin(1), apart.min(1)) for _, apart in _distances(points, among)]
    places, distances = map(np.concatenate, zip(*found, strict=True))
    return places, distances


@one_thread
def near_duplicates(points: np.ndarray, count: int) -> np.ndarray:
    """Places of the `count` points that lie closest to a later one, so that of any group of
    like points the newest is the last to go.

    >>> near_duplicates(np.array([[0.0], [50], [1], [90], [2]]), 2)
    array([0, 2])
    """
    gaps = [apart.min(1) for apart in _distances_to_earlier(points[::-1], len(points))]
    return np.concatenate(gaps)[::-1].argsort(kind="stable")[:count]


@one_thread
def doubts(points: np.ndarray, y: np.ndarray, count: int, voters: int) -> np.ndarray:
    """For each of the last `count` points, the share of its nearest earlier ones that are not
    of its class. A missing voter counts against it.

    >>> doubts(np.array([[0.0], [9], [1], [8]]), np.array([0, 1, 0, 0]), count=2, voters=1)
    array([0., 1.])
    """
    votes = []
    for apart in _distances_to_earlier(points, count):
        each = np.arange(len(apart))
        chosen = np.empty((len(apart), voters), y.dtype)
        for voter in range(voters):
            places = apart.argmin(1)
            chosen[:, voter] = np.where(apart[each, places] < np.inf, y[places], -1)
            apart[each, places] = np.inf
        votes.append(chosen)
    return (np.concatenate(votes) != y[-count:, None]).mean(1)


def _distances_to_earlier(points: np.ndarray, count: int) -> Iterator[np.ndarray]:
    """From the last `count` points. Themselves and later ones are infinitely far."""
    places = np.arange(len(points))
    for chunk, apart in _distances(points[-count:], points):
        apart[places >= places[-count:][chunk, None]] = np.inf
        yield apart


def _distances(points: np.ndarray, among: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Squared, [points, among], for a chunk of the points at a time."""
    lengths, step = np.vecdot(among, among), max(1, CHUNK_DISTANCES // len(among))
    for start in range(0, len(points), step):
        part = points[chunk := slice(start, start + step)]
        apart = (-2 * part) @ among.T
        apart += lengths
        apart += np.vecdot(part, part)[:, None]
        yield chunk, apart
