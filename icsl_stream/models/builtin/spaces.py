"""Linear maps of the inputs onto grids where float32 distances are exact.

Rounding would otherwise differ with the batch size, and near neighbours magnify it.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from msgspec import Struct

RADIUS = 256  # grid steps from the centre to a typical row
FARTHEST = 2040  # keeps every partial sum of a squared distance under 2**24


@dataclass(slots=True)
class Points:
    """In each space, `probes @ keys.T` gives squared distances."""

    keys: np.ndarray  # per space: the coordinates, their squared length, 1
    probes: np.ndarray  # per space: -2 times the coordinates, 1, their squared length
    labels_before: np.ndarray  # labels that had been learned when the event came

    def __len__(self) -> int:
        return len(self.labels_before)

    def identity(self) -> bytes:
        return self.keys.tobytes() + self.labels_before.tobytes()

    def __getitem__(self, chosen: slice | np.ndarray) -> "Points":
        return Points(self.keys[chosen], self.probes[chosen], self.labels_before[chosen])


class Spaces(Struct, dict=True):
    """Several spaces side by side, so that one product places a row in all of them."""

    matrix: np.ndarray
    edges: list[int]

    @classmethod
    def of(cls, maps: list[np.ndarray]) -> "Spaces":
        """Each map is [inputs, axes], and gives rows a radius of about 1."""
        spare = np.zeros((len(maps[0]), 2))
        matrix = np.hstack([part for one in maps for part in (RADIUS * one, spare)])
        return cls(matrix, np.cumsum([0] + [one.shape[1] + 2 for one in maps]).tolist())

    @cached_property
    def parts(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.edges)]

    def keys(self, z: np.ndarray) -> np.ndarray:
        members, to_lengths, ones, _, _ = self._layout
        keys = np.rint(z @ self.matrix.astype(z.dtype, copy=False)).astype(np.float32, copy=False)
        lengths = np.square(keys).dot(members)
        if np.maximum.reduce(lengths, None, initial=0) > FARTHEST**2:
            far = np.flatnonzero((lengths > FARTHEST**2).any(1))
            exact = np.sqrt(keys[far].astype(np.float64) ** 2 @ members)
            keys[far] = np.trunc(keys[far] * (FARTHEST / np.maximum(exact, FARTHEST) @ members.T))
            lengths[far] = keys[far] ** 2 @ members
        keys += lengths.dot(to_lengths)
        keys += ones
        return keys

    def __call__(self, z: np.ndarray, labels_before: np.ndarray) -> Points:
        keys, (*_, swapped, factors) = self.keys(z), self._layout
        return Points(keys, keys.take(swapped, axis=1) * factors, labels_before)

    @cached_property
    def _layout(self) -> tuple[np.ndarray, ...]:
        members = np.eye(len(self.parts), dtype=np.float32).repeat(np.diff(self.edges), axis=0)
        ones_at = np.array(self.edges[1:]) - 1
        lengths_at = ones_at - 1
        swapped, factors = np.arange(len(members)), np.full(len(members), -2, np.float32)
        swapped[lengths_at], swapped[ones_at] = ones_at, lengths_at
        factors[lengths_at] = factors[ones_at] = 1
        places = np.eye(len(members), dtype=np.float32)
        return members, places[lengths_at], places[ones_at].sum(0), swapped, factors


def unit_radius(matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """With a floor, so that rows that barely differ do not fling later ones out of range."""
    return matrix / np.sqrt(max(((covariance @ matrix) * matrix).sum(), 1e-4))


def distances(probes: np.ndarray, keys: np.ndarray, per_radius: float) -> np.ndarray:
    """[probes, keys], where a typical row's distance from the centre counts as `per_radius`."""
    apart = probes @ keys.T
    np.sqrt(apart, out=apart)
    apart *= per_radius / RADIUS
    return apart
