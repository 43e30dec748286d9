"""Nearest neighbours among the points of a `Space`."""

from collections.abc import Iterator

import numpy as np

from icsl_stream.threads import one_thread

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
