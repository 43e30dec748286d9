"""Places rows in the spaces that the fast read-outs measure distance in."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.compiled import inner
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import discriminant, relevance, strongest, topped_up
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.scaling import Scaling, standardise
from icsl_stream.models.builtin.spaces import Spaces, snap, unit_radius
from icsl_stream.models.builtin.vector_math import blank, floats, product
from icsl_stream.models.protocol import Context

SHARP, WHITENED, MILD = range(3)
STATISTICS_ROWS = 800
HISTORY_ROWS = 128
ROTATED_INPUTS = 36  # the rotation costs their cube
VOTING_AXES = 22

# Per source of inputs, how much fits have depended on it; 1 is average.
Sensitivity = dict[int, float]


class MetricArrays(NamedTuple):
    """A `Metric` as compiled code takes it, with the last row that it has placed."""

    placing: np.ndarray  # which of all the inputs it reads
    scaling: np.ndarray
    matrix: np.ndarray
    edges: np.ndarray
    values: np.ndarray
    z: np.ndarray
    point: np.ndarray  # in all spaces
    parts: tuple[np.ndarray, ...]  # views of that, for each space


class Metric(Struct):
    """SHARP and MILD stretch each input by its importance, the first more so. WHITENED evens out
    the variation within classes."""

    scaling: Scaling
    spaces: Spaces
    delay: float  # labels that typically come between an event and its own

    @classmethod
    def fit(cls, context: Context, inputs: Inputs, sensitivity: Sensitivity) -> "Metric":
        rows = context.rows[topped_up(context, STATISTICS_ROWS)]
        recent, older = (
            inputs(rows.x),
            inputs(spread_sample(context.rows.x[: -len(rows)], HISTORY_ROWS)),
        )
        scaling = Scaling.fit(recent, older)
        z = scaling(recent)
        known = np.array([sensitivity.get(source, 1) for source in inputs.sources().tolist()])
        importance = relevance(z, rows.y) ** 0.15 * (known + 0.008) ** 0.75
        importance /= importance.max(initial=1e-30)
        covariance = z.T @ z / len(z)

        rotated = strongest(importance, ROTATED_INPUTS)
        axes, separations = discriminant(z[:, rotated], rows.y)
        axes = np.eye(len(inputs))[:, rotated] @ axes[:, :VOTING_AXES]
        separations = separations[:VOTING_AXES]
        voting = strongest(importance, VOTING_AXES)
        maps = [
            np.diag(importance**1.3)[:, voting],
            axes * np.sqrt(separations + 0.5),
            np.diag(np.sqrt(importance)),
        ]
        spaces = Spaces.of([unit_radius(one, covariance) for one in maps])
        return cls(scaling, spaces, float(np.median(rows.index - rows.labels_before)))

    def arrays(self, placing: np.ndarray) -> MetricArrays:
        inputs, axes = self.spaces.matrix.shape
        point = blank(axes)
        return MetricArrays(
            np.array(placing, np.uint32),
            self.scaling.array(),
            floats(self.spaces.matrix),
            np.array(self.spaces.edges),
            blank(inputs),
            blank(inputs),
            point,
            tuple(point[part] for part in self.spaces.parts),
        )

    def voting_points(self, inputs: Inputs, x: np.ndarray) -> np.ndarray:
        """The rows in SHARP and WHITENED alone, which need only some of the inputs."""
        edges = self.spaces.edges[: MILD + 1]
        matrix = self.spaces.matrix[:, : edges[-1]]
        used = np.flatnonzero(matrix.any(1))
        return Spaces(matrix[used], edges)(self.scaling.only(used)(inputs.only(used)(x)))

    def updated(self, old: Sensitivity, inputs: Inputs, slopes: np.ndarray) -> Sensitivity:
        """Move towards `slopes`, the squared gradient of a fit along each axis of MILD."""
        slopes = slopes * self.spaces.matrix[:, self.spaces.parts[MILD]].diagonal() ** 2
        if slopes.sum() < 1e-12:
            return old
        sources, of_input = np.unique(inputs.sources(), return_inverse=True)
        means = np.bincount(of_input, slopes / slopes.mean()) / np.bincount(of_input)
        latest = zip(sources.tolist(), means.tolist(), strict=True)
        return {source: 0.4 * old.get(source, 1) + 0.6 * mean for source, mean in latest}


@inner
def place(metric: MetricArrays, values: np.ndarray) -> None:
    """Set `point` from all of a row's inputs."""
    for at in range(len(metric.placing)):
        metric.values[at] = values[metric.placing[at]]
    standardise(metric.scaling, metric.values, metric.z)
    product(metric.z, metric.matrix, metric.point)
    snap(metric.point, metric.edges)
