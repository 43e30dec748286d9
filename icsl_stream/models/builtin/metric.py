"""Places rows in the spaces that the fast read-outs measure distance in."""

import numpy as np
from msgspec import Struct

from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import discriminant, relevance, strongest, topped_up
from icsl_stream.models.builtin.inputs import Inputs
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.builtin.spaces import Points, Spaces, unit_radius
from icsl_stream.models.protocol import Context

SHARP, WHITENED, MILD = range(3)
STATISTICS_ROWS = 800
HISTORY_ROWS = 128
ROTATED_INPUTS = 36  # the rotation costs their cube
VOTING_AXES = 22

# Per source of inputs, how much fits have depended on it; 1 is average.
Sensitivity = dict[int, float]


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

    def __call__(self, values: np.ndarray, labels_before: np.ndarray) -> Points:
        # Float64 products round alike in a batch of any size.
        return self.spaces(self.scaling(values).astype(np.float64), labels_before)

    def voting_keys(self, inputs: Inputs, x: np.ndarray) -> np.ndarray:
        """A cheaper way to SHARP and WHITENED, for rows that always come in the same batch."""
        edges = self.spaces.edges[: MILD + 1]
        matrix = self.spaces.matrix[:, : edges[-1]]
        used = np.flatnonzero(matrix.any(1))
        return Spaces(matrix[used], edges).keys(self.scaling.only(used)(inputs.only(used)(x)))

    def updated(self, old: Sensitivity, inputs: Inputs, slopes: np.ndarray) -> Sensitivity:
        """Move towards `slopes`, the squared gradient of a fit along each axis of MILD."""
        slopes = slopes * self.spaces.matrix[:, self.spaces.parts[MILD]].diagonal() ** 2
        if slopes.sum() < 1e-12:
            return old
        sources, of_input = np.unique(inputs.sources(), return_inverse=True)
        means = np.bincount(of_input, slopes / slopes.mean()) / np.bincount(of_input)
        latest = zip(sources.tolist(), means.tolist(), strict=True)
        return {source: 0.4 * old.get(source, 1) + 0.6 * mean for source, mean in latest}
