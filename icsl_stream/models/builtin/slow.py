"""A smooth read-out of the whole short-term memory, refitted rarely."""

import numpy as np
from msgspec import Struct

from icsl_stream.models.builtin.geometry import Rotation, distances, relevance
from icsl_stream.models.builtin.scaling import Scaling
from icsl_stream.models.protocol import Context

ROWS = 8000
CENTRES = 192
LONGEST_INTERVAL = 1024


class SlowReadout(Struct):
    """Kernel ridge regression on evenly spaced rows (the Nystrom method)."""

    scaling: Scaling
    rotation: Rotation
    centres: np.ndarray
    coefficients: np.ndarray
    prior: np.ndarray
    revision: int

    @classmethod
    def fit(cls, context: Context) -> "SlowReadout":
        rows = context.newest(ROWS)
        scaling = Scaling.fit(context, ROWS)
        z = scaling(rows.x)
        rotation = Rotation.fit(z, rows.y, relevance(z, rows.y))
        points = rotation(z)
        centres = points[np.linspace(0, len(rows) - 1, min(CENTRES, len(rows))).astype(int)]
        targets = np.eye(len(context.class_names))[rows.y]
        prior = targets.mean(0)
        basis = _matern(points, centres)
        penalty = 0.3 * _matern(centres, centres) + 1e-3 * np.eye(len(centres))
        coefficients = np.linalg.solve(basis.T @ basis + penalty, basis.T @ (targets - prior))
        return cls(scaling, rotation, centres, coefficients, prior, context.revision)

    def is_due(self, revision: int, new_class_at: int) -> bool:
        interval = min(LONGEST_INTERVAL, self.revision // 4, self.revision - new_class_at + 16)
        return revision - self.revision >= interval

    def predict(self, x: np.ndarray) -> np.ndarray:
        basis = _matern(self.rotation(self.scaling(x)), self.centres)
        return self.prior + basis @ self.coefficients


def _matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    apart = 1.2 * distances(a, b)
    return ((1 + apart) * np.exp(-apart)).astype(np.float64)
