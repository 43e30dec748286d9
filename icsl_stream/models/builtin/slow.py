"""A smooth read-out of the whole memory, refitted rarely."""

import numpy as np
from msgspec import Struct, structs

from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import discriminant, strongest
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.builtin.spaces import unit_radius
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
        points = z.dot(self.placing)
        apart = points.dot(self.probes)
        apart += self.lengths
        apart += np.vecdot(points, points)[:, None]
        np.sqrt(np.abs(apart, out=apart), out=apart)
        likeness = np.exp(-apart)
        apart += 1
        likeness *= apart
        return likeness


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

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per row, its own scores, and what it adds to others' while it is the newest."""
        z = self.scaling(inputs)
        scores = self.centres.likeness(z).dot(self.on_likeness) + z.dot(self.on_inputs)
        return scores + self.offset, z.dot(self.on_previous)


def _kernel_map(z: np.ndarray, y: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Half of a distance lies along the discriminant's axes, half along the weighted inputs."""
    axes, separations = discriminant(z, y)
    covariance = z.T @ z / len(z)
    halves = axes * np.sqrt(separations + 0.02), np.diag(importance)
    both = unit_radius(np.hstack([unit_radius(half, covariance) for half in halves]), covariance)
    square = np.linalg.qr(both.T).R.T  # the same distances, in half as many axes
    return (FALLOFF * square).astype(np.float32)
