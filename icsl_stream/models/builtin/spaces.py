"""Linear maps of the inputs onto grids of whole numbers, in which distances are measured.

A coordinate fits in 16 bits, which halves the memory that each prediction has to read.
"""

from itertools import pairwise

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import compiled, inner
from icsl_stream.models.builtin.vector_math import dot, floats

RADIUS = 256  # grid steps from the centre to a typical row
FARTHEST = 2040  # a point further out is pulled in, so that squared distances stay under 2**24


class Spaces(Struct):
    """Several spaces side by side, so that one product places a row in all of them."""

    matrix: np.ndarray  # [inputs, axes]
    edges: list[int]  # the first axis of each space, and then the number of axes

    @classmethod
    def of(cls, maps: list[np.ndarray]) -> "Spaces":
        """Each map is [inputs, axes], and gives rows a radius of about 1."""
        edges = np.cumsum([0] + [one.shape[1] for one in maps])
        return cls(RADIUS * np.hstack(maps), edges.tolist())

    @property
    def parts(self) -> list[slice]:
        return [slice(*pair) for pair in pairwise(self.edges)]

    def __call__(self, z: np.ndarray) -> np.ndarray:
        """The points [rows, axes] of these standardised inputs."""
        points = z @ floats(self.matrix)
        _snap_all(points, np.array(self.edges))
        return points


def unit_radius(matrix: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """With a floor, so that rows that barely differ do not fling later ones out of range."""
    return matrix / np.sqrt(max(((covariance @ matrix) * matrix).sum(), 1e-4))


@inner
def snap(point: np.ndarray, edges: np.ndarray) -> None:
    """Move a point onto the grid of each space."""
    for at in range(len(point)):
        point[at] = np.rint(point[at])
    for space in range(len(edges) - 1):
        part = point[edges[space] : edges[space + 1]]
        length = np.sqrt(dot(part, part))
        if length > FARTHEST:
            for at in range(len(part)):
                part[at] = np.trunc(part[at] * (FARTHEST / length))


@compiled
def _snap_all(points: np.ndarray, edges: np.ndarray) -> None:
    for row in range(len(points)):
        snap(points[row], edges)
