"""A smooth read-out of the whole memory, refitted rarely."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from icsl_stream.compiled import compiled, inner
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import discriminant, strongest
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.builtin.spaces import unit_radius
from icsl_stream.models.builtin.vector_math import (
    ONE,
    blank,
    decay,
    dot,
    floats,
    product,
)
from icsl_stream.models.protocol import Context

ROWS = 8500
KERNEL_INPUTS = 28
CENTRES = 112
FALLOFF = 1.2


class Centres(Struct):
    """Rows from all over the memory, for a Matern kernel to compare others with."""

    placing: np.ndarray  # [inputs, axes]
    probes: np.ndarray  # [axes, centres], times -2
    lengths: np.ndarray  # squared

    @classmethod
    def of(cls, z: np.ndarray, placing: np.ndarray) -> "Centres":
        points = z @ placing
        return cls(placing, -2 * points.T, np.vecdot(points, points))

    def likeness(self, z: np.ndarray) -> np.ndarray:
        points = z @ self.placing
        products = points @ self.probes
        _all_to_likeness(points, floats(self.lengths), products)
        return products


class SlowArrays(NamedTuple):
    """A `SlowReadout` as compiled code takes it, with the last row that it has looked at."""

    scaling: np.ndarray
    placing: np.ndarray
    probes: np.ndarray
    lengths: np.ndarray
    weights: np.ndarray  # [classes, centres + inputs]
    on_previous: np.ndarray  # [classes, inputs]
    offset: np.ndarray
    of_previous: np.ndarray  # per class, what the newest labelled row adds
    z: np.ndarray
    point: np.ndarray
    likeness: np.ndarray


class SlowReadout(Struct):
    """Ridge regression on three things: likeness to the centres (the Nystrom method), the inputs,
    and the inputs of the newest labelled row, as a change often says more than a level."""

    scaling: Scaling
    centres: Centres
    on_likeness: np.ndarray  # these four have a column per class
    on_inputs: np.ndarray
    on_previous: np.ndarray
    offset: np.ndarray

    @classmethod
    def fit(
        cls, context: Context, inputs: Inputs, scaling: Scaling, importance: np.ndarray
    ) -> "SlowReadout":
        rows = context.rows[-ROWS:]
        z = scaling(inputs(rows.x))
        top = strongest(importance, KERNEL_INPUTS)
        of_top, leading = np.eye(len(inputs), dtype=np.float32)[:, top], z[:, top]
        chosen = spread_sample(z, CENTRES)
        centres = Centres.of(chosen, of_top @ _kernel_map(leading, rows.y, importance[top]))
        previous = np.searchsorted(rows.index, rows.labels_before - 1).clip(max=len(rows) - 1)
        before = leading[previous] * (rows.index[previous] == rows.labels_before - 1)[:, None]

        design = np.hstack([centres.likeness(z), z, before])
        targets = np.eye(len(context.class_names), dtype=np.float32)[rows.y]
        mean, prior = design.mean(0), targets.mean(0)
        design -= mean
        penalty = np.diag(np.full(len(mean), 5 + len(inputs) / 2))
        penalty[: len(chosen), : len(chosen)] = 0.3 * centres.likeness(chosen) + 0.01 * np.eye(
            len(chosen)
        )
        weights = np.linalg.solve(design.T @ design + penalty, design.T @ (targets - prior))
        weights = weights.astype(np.float32)
        on_likeness, on_inputs, on_top = np.split(weights, np.cumsum([len(chosen), len(inputs)]))
        offset = prior - mean[None] @ weights
        return cls(scaling, centres, on_likeness, on_inputs, of_top @ on_top, offset)

    def among(self, classes: int) -> "SlowReadout":
        """Until the next fit, a new class scores 0."""
        if not (more := classes - self.offset.shape[1]):
            return self
        names = "on_likeness", "on_inputs", "on_previous", "offset"
        padded = {name: np.pad(getattr(self, name), ((0, 0), (0, more))) for name in names}
        return structs.replace(self, **padded)

    def arrays(self, newest: np.ndarray) -> SlowArrays:
        """`newest` [1, inputs] is the context's newest row."""
        centres = self.centres
        return SlowArrays(
            self.scaling.array(),
            floats(centres.placing),
            floats(centres.probes),
            floats(centres.lengths),
            floats(np.vstack([self.on_likeness, self.on_inputs]).T),
            floats(self.on_previous.T),
            floats(self.offset[0]),
            floats(self.scaling(newest)[0] @ self.on_previous),
            blank(len(self.on_inputs)),
            blank(len(centres.probes)),
            blank(len(centres.lengths)),
        )


@inner
def slow_scores(slow: SlowArrays, scores: np.ndarray) -> None:
    """For the row whose standardised inputs are in `slow.z`."""
    product(slow.z, slow.placing, slow.point)
    product(slow.point, slow.probes, slow.likeness)
    _to_likeness(slow.point, slow.lengths, slow.likeness)
    for label in range(len(scores)):
        weights = slow.weights[label]
        own = dot(slow.likeness, weights) + dot(slow.z, weights[len(slow.likeness) :])
        scores[label] = own + slow.offset[label] + slow.of_previous[label]


@inner
def add_to_slow(slow: SlowArrays) -> None:
    """That row is now the newest labelled one."""
    for label in range(len(slow.offset)):
        slow.of_previous[label] = dot(slow.z, slow.on_previous[label])


@inner
def _to_likeness(point: np.ndarray, lengths: np.ndarray, products: np.ndarray) -> None:
    """Replace a point's products with the probes by the kernel's values."""
    length = dot(point, point)
    for at in range(len(products)):
        apart = np.sqrt(abs(products[at] + lengths[at] + length))
        products[at] = decay(apart) * (ONE + apart)


@compiled
def _all_to_likeness(points: np.ndarray, lengths: np.ndarray, products: np.ndarray) -> None:
    for row in range(len(points)):
        _to_likeness(points[row], lengths, products[row])


def _kernel_map(z: np.ndarray, y: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Half of a distance lies along the discriminant's axes, half along the weighted inputs."""
    axes, separations = discriminant(z, y)
    covariance = z.T @ z / len(z)
    halves = axes * np.sqrt(separations + 0.02), np.diag(importance)
    both = unit_radius(np.hstack([unit_radius(half, covariance) for half in halves]), covariance)
    square = np.linalg.qr(both.T).R.T  # the same distances, in half as many axes
    return (FALLOFF * square).astype(np.float32)
