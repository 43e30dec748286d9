"""The read-outs' track record: what they said of past events, against the labels that came."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from icsl_stream.memory.rows import Row
from icsl_stream.models.builtin.calibration import Calibration
from icsl_stream.models.builtin.notes import FIGURES, GATED, READOUTS, Notes
from icsl_stream.models.builtin.trails import Trails

DECAYS = (0.85, 0.98, 0.9985)
HALF_LIFE = 1000  # labels
SUM_PENALTY = 100


class Record(Struct):
    """Running sums, as of the last refresh."""

    gram: np.ndarray = field(default_factory=lambda: np.zeros((READOUTS, READOUTS)))
    moment: np.ndarray = field(default_factory=lambda: np.zeros(READOUTS))
    recent: np.ndarray = field(default_factory=lambda: np.zeros((len(DECAYS), FIGURES), np.float32))
    calibration: Calibration = field(default_factory=Calibration)

    def review(self, learned: Sequence[Row], classes: int) -> None:
        if more := FIGURES + classes - self.recent.shape[1]:
            self.recent = np.pad(self.recent, ((0, 0), (0, more)))
        notes = Notes.of(learned, classes)
        truth = np.eye(classes, dtype=np.float32)[[row.label for row in learned]]
        trails = self.trails()
        trails.extend(notes.figures(truth, self.usual_figures()))
        self.recent = trails.after[-1] * (np.abs(trails.after[-1]) > 1e-12)  # no denormals

        counted = notes.could_tell(truth)
        scores, truth = notes.scores[counted], truth[counted]
        readouts = scores[..., :READOUTS].reshape(-1, READOUTS) - np.float64(1 / classes)
        kept = 0.5 ** (len(truth) / HALF_LIFE)
        self.gram = kept * self.gram + readouts.T @ readouts
        self.moment = kept * self.moment + readouts.T @ (truth.ravel() - 1 / classes)
        self.calibration.review(scores[..., GATED], truth)

    def keep_classes(self, classes: list[int]) -> None:
        kept = [FIGURES + label for label in classes if FIGURES + label < self.recent.shape[1]]
        self.recent = self.recent[:, [*range(FIGURES), *kept]]
        self.calibration.keep_classes(classes)

    def usual_figures(self) -> np.ndarray:
        """The means over the longest trail, or zeros while it is empty."""
        return self.recent[-1] / max(self.recent[-1, FIGURES - 1], 1e-9)

    def trails(self) -> Trails:
        return Trails(DECAYS, self.recent)

    def ridge_weights(self) -> np.ndarray:
        """A forgetting ridge regression of the labels on the read-outs. Until there is much to
        go by, the weights are even and sum to 1."""
        gram = self.gram + 2 * np.eye(READOUTS) + SUM_PENALTY
        return np.linalg.solve(gram, self.moment + 2 / READOUTS + SUM_PENALTY)
