"""A read-out by Gaussian-process regression on one-hot labels, which grows by a row for each label.

With the covariance K = L L', the mean at a point q is (L^-1 k_q) . (L^-1 y). The vector L^-1 k_q is
also the row that L gains when q gets its label. See Rasmussen and Williams (2006), algorithm 2.1.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import spotrf, strtri, strtrs

from icsl_stream.compiled import compiled, inner
from icsl_stream.models.builtin.spaces import RADIUS
from icsl_stream.models.builtin.vector_math import (
    ONE,
    add_product,
    blank,
    decay,
    dot,
    product,
    squared_distances,
)

BLOCK = 64  # rows that are solved for together, by a product with the inverse of their part of L
# Below its diagonal L lies between -1 and 1. It is kept in 16 bits, as multiples of this step,
# since reading it is what a prediction waits for most.
STEP = np.float32(1 / 32_000)
LASTING_SHARE = np.float32(0.3)  # of a likeness, which does not fade with time
PROBE_ROWS = 128
SLOPE_CLASSES = 5


class Kernel(NamedTuple):
    """Likeness falls off exponentially with distance, and slowly with time."""

    falloff: float  # per radius
    noise: float
    memory: float  # in labels


class GaussianProcess(NamedTuple):
    """The rows of the context, and room for fresh ones. The caller counts those that it has."""

    kernel: Kernel
    base: int  # the rows from the context
    points: np.ndarray  # [axes, rows]
    times: np.ndarray  # per row, the labels before its event, counted from the refresh
    factor: np.ndarray  # L' in steps, of which only what is above the diagonal blocks is read
    inverses: np.ndarray  # [rows, BLOCK]: those of the diagonal blocks
    whitened: np.ndarray  # [classes, rows]: L^-1 (y - prior)
    prior: np.ndarray
    squares: np.ndarray  # of the distances from the last point
    projected: np.ndarray  # L^-1 k of the last point
    block: np.ndarray
    weights: np.ndarray  # [rows from the context, classes]: K^-1 (y - prior)


def fitted_process(
    kernel: Kernel, points: np.ndarray, times: np.ndarray, targets: np.ndarray, room: int
) -> GaussianProcess:
    """`points` is [rows, axes] and `targets` [rows, classes]. `room` is for fresh rows."""
    base, axes = points.shape
    capacity = _rounded_up(base + room)
    process = GaussianProcess(
        kernel,
        base,
        np.zeros((axes, capacity), np.int16),
        blank(capacity),
        np.zeros((capacity, capacity), np.int16),
        blank(capacity, BLOCK),
        blank(targets.shape[1], capacity),
        targets.mean(0),
        blank(capacity),
        blank(capacity),
        blank(BLOCK),
        blank(*targets.shape),
    )
    process.points[:, :base] = points.T
    process.times[:base] = times
    covariance = blank(base, base)
    _fill_covariance(process, np.array(points, order="C"), covariance)
    # LAPACK takes the transpose without a copy.
    lower = spotrf(covariance.T, lower=True, overwrite_a=True, clean=False)[0]
    whitened = strtrs(lower, targets - process.prior, lower=True)[0]
    process.whitened[:, :base] = whitened.T
    process.weights[:] = strtrs(lower, whitened, lower=True, trans=1)[0]
    for start in range(0, base, BLOCK):
        end = min(start + BLOCK, base)
        inverse = strtri(lower[start:end, start:end], lower=True)[0]
        process.inverses[start:end, : end - start] = inverse.T
        process.factor[start:end, end:base] = np.rint(lower[end:, start:end].T / STEP)
    return process


def squared_slopes(process: GaussianProcess) -> np.ndarray:
    """Per axis, the mean's squared gradient over the newest rows of the context."""
    base = process.base
    points = np.array(process.points[:, :base].T, np.float32, order="C")
    pull = blank(min(base, PROBE_ROWS), base)
    _fill_pull(process, points, pull)
    weights = process.weights
    # The busiest classes stay apart, and the others are merged into them.
    ranks = np.argsort(np.argsort(-(weights**2).sum(0), kind="stable"))
    groups = np.eye(min(SLOPE_CLASSES, len(ranks)), dtype=np.float32)
    weights = weights @ groups[ranks % len(groups)]
    points /= RADIUS
    slopes = np.zeros(points.shape[1])
    for of_class in weights.T[: 1 if weights.shape[1] == 2 else None]:  # two mirror each other
        pulled = pull @ (of_class[:, None] * points)
        pulled -= (pull @ of_class)[:, None] * points[-PROBE_ROWS:]
        slopes += (pulled * pulled).sum(0)
    return slopes


@inner
def project(process: GaussianProcess, fresh: int, point: np.ndarray, time: float) -> None:
    """Set `projected` for a point, given so many fresh rows. The next two functions read it."""
    size = process.base + fresh
    padded = process.projected[: _rounded_up(size)]
    _likeness(process, point, time, padded)
    solved = process.block
    for start in range(0, size, BLOCK):
        product(padded[start : min(start + BLOCK, size)], process.inverses[start:], solved)
        own = padded[start:]
        for at in range(BLOCK):
            own[at] = solved[at]
            solved[at] *= -STEP
        add_product(solved, process.factor[start:], start + BLOCK, own[BLOCK:])


@inner
def process_scores(process: GaussianProcess, fresh: int, scores: np.ndarray) -> np.float32:
    """Write each class's score, and return the share of the variance that is left unexplained."""
    projected = process.projected[: process.base + fresh]
    for label in range(len(scores)):
        scores[label] = process.prior[label] + dot(projected, process.whitened[label])
    return 1 - dot(projected, projected)


@inner
def add_to_process(
    process: GaussianProcess, fresh: int, point: np.ndarray, time: float, label: int
) -> None:
    row = process.base + fresh
    projected = process.projected[:row]
    for axis in range(len(point)):
        process.points[axis, row] = point[axis]
    process.times[row] = time
    corner = np.sqrt(max(0.0, 1 - float(dot(projected, projected))) + process.kernel.noise)
    start = row - row % BLOCK
    for at in range(start):
        process.factor[at, row] = np.rint(projected[at] / STEP)
    for at in range(start, row):
        process.inverses[at, row - start] = -dot(projected[start:], process.inverses[at]) / corner
    process.inverses[row, row - start] = 1 / corner
    for each in range(len(process.prior)):
        error = (each == label) - process.prior[each] - dot(projected, process.whitened[each])
        process.whitened[each, row] = error / corner


@inner
def _rounded_up(rows: int) -> int:
    return (rows + BLOCK - 1) // BLOCK * BLOCK


@inner
def _likeness(process: GaussianProcess, point: np.ndarray, time: float, out: np.ndarray) -> None:
    """The kernel between a point and the first rows."""
    squares = process.squares[: len(out)]
    squared_distances(point, process.points, squares)
    falloff = np.float32(process.kernel.falloff / RADIUS)
    memory = np.float32(process.kernel.memory)
    now = np.float32(time)
    for at in range(len(out)):
        fading = (ONE - LASTING_SHARE) * memory / (abs(now - process.times[at]) + memory)
        out[at] = decay(falloff * np.sqrt(squares[at])) * (LASTING_SHARE + fading)


@compiled
def _fill_covariance(process: GaussianProcess, points: np.ndarray, out: np.ndarray) -> None:
    """Its upper triangle, with the noise. The rest stays zero."""
    likeness = process.projected
    for row in range(len(points)):
        _likeness(process, points[row], float(process.times[row]), likeness[: _rounded_up(row + 1)])
        for at in range(row):
            out[at, row] = likeness[at]
        out[row, row] = 1 + process.kernel.noise


@compiled
def _fill_pull(process: GaussianProcess, points: np.ndarray, out: np.ndarray) -> None:
    """For the last of the points, each row's likeness over its distance."""
    for probe in range(len(out)):
        row = len(points) - len(out) + probe
        pull = out[probe]
        _likeness(process, points[row], float(process.times[row]), pull)
        for at in range(len(pull)):
            apart = np.sqrt(process.squares[at]) / np.float32(RADIUS)
            pull[at] *= np.float32(apart > 0) / (apart + np.float32(2e-3))
