"""Places rows in the two spaces that the fast read-outs measure distance in."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from icsl_stream.models.builtin.geometry import Rotation, radius, relevance
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.protocol import Context

STATISTICS_ROWS = 1000


@dataclass(frozen=True)
class Points:
    weighted: np.ndarray  # each input stretched by its importance
    rotated: np.ndarray
    born: np.ndarray

    def __len__(self) -> int:
        return len(self.born)

    def __getitem__(self, chosen: slice) -> "Points":
        return Points(self.weighted[chosen], self.rotated[chosen], self.born[chosen])

    def __add__(self, later: "Points") -> "Points":
        return Points(
            np.concatenate([self.weighted, later.weighted]),
            np.concatenate([self.rotated, later.rotated]),
            np.concatenate([self.born, later.born]),
        )


class Metric(Struct):
    scaling: Scaling
    weights: np.ndarray
    rotation: Rotation
    delay: float  # labels that typically come between an event and its own

    @classmethod
    def fit(cls, context: Context, sensitivity: dict[int, float]) -> "Metric":
        """`sensitivity` is, per column, how much earlier fits depended on it (1 is average)."""
        rows = context.newest(STATISTICS_ROWS)
        scaling = Scaling.fit(context, STATISTICS_ROWS)
        z = scaling(rows.x)
        known = np.array([sensitivity.get(column, 1) for column in scaling.inputs.column.tolist()])
        importance = np.sqrt(np.sqrt(relevance(z, rows.y)) * (known + 0.01))
        return cls(
            scaling,
            importance / radius(z * importance),
            Rotation.fit(z, rows.y, importance),
            float(np.median(rows.index - rows.born)),
        )

    def __call__(self, x: np.ndarray, born: np.ndarray) -> Points:
        z = self.scaling(x)
        return Points(z * self.weights, self.rotation(z), born)

    def updated_sensitivity(self, old: dict[int, float], slopes: np.ndarray) -> dict[int, float]:
        """Move towards `slopes`, the squared gradient of a fit along each weighted input."""
        slopes = slopes * self.weights**2
        if slopes.sum() < 1e-12:
            return old
        column = self.scaling.inputs.column
        totals, inputs = np.bincount(column, slopes / slopes.mean()), np.bincount(column)
        return {
            c: 0.7 * old.get(c, 1) + 0.3 * float(totals[c] / inputs[c])
            for c in np.flatnonzero(inputs).tolist()
        }
