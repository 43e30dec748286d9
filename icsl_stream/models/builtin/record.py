"""The read-outs' track record: what they said of past events, against the labels that came."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct, field

from icsl_stream.compiled import compiled, inner
from icsl_stream.memory.rows import Row
from icsl_stream.models.builtin.averages import add_to_averages
from icsl_stream.models.builtin.calibration import Calibration
from icsl_stream.models.builtin.notes import (
    BLEND,
    GATED,
    NOTED,
    READOUTS,
    SIGNS,
    TALLIES,
    notes_of,
    scores_in,
)
from icsl_stream.models.builtin.vector_math import blank, clear, copy, floats

# A label's figures are its note's signs, the read-outs' and the blend's losses, the blend's own
# forecast of its loss, and a 1. They are followed by how far the blend fell short of each class.
FORECAST = SIGNS + GATED
FIGURES = FORECAST + 2
DECAYS = np.array([0.85, 0.98, 0.9985])  # of the figures' moving averages
HALF_LIFE = 1000  # labels
SUM_PENALTY = 100


class RecentFigures(NamedTuple):
    """The moving averages of the figures, as they go on from one refresh to the next."""

    averages: np.ndarray  # [decays, figures]
    usual: np.ndarray  # the means over the longest of them at the refresh, or else zeros
    figures: np.ndarray  # of the last label


class Record(Struct):
    """Running sums, as of the last refresh."""

    gram: np.ndarray = field(default_factory=lambda: np.zeros((READOUTS, READOUTS)))
    moment: np.ndarray = field(default_factory=lambda: np.zeros(READOUTS))
    recent: np.ndarray = field(default_factory=lambda: blank(len(DECAYS), FIGURES))
    calibration: Calibration = field(default_factory=Calibration)

    def review(self, learned: Sequence[Row], classes: int) -> None:
        if more := FIGURES + classes - self.recent.shape[1]:
            self.recent = np.pad(self.recent, ((0, 0), (0, more)))
        notes = notes_of(learned, classes)
        labels = np.array([row.label for row in learned], int)
        recent = self.recent_figures()
        _add_all(recent, notes, labels)
        self.recent = recent.averages

        scores = scores_in(notes)
        was_known = scores[np.arange(len(labels)), labels, TALLIES] > 0
        scores = scores[was_known]
        truth = np.eye(classes, dtype=np.float32)[labels[was_known]]
        readouts = scores[..., :READOUTS].reshape(-1, READOUTS) - np.float64(1 / classes)
        kept = 0.5 ** (len(truth) / HALF_LIFE)
        self.gram = kept * self.gram + readouts.T @ readouts
        self.moment = kept * self.moment + readouts.T @ (truth.ravel() - 1 / classes)
        self.calibration.review(scores[..., GATED], truth)

    def keep_classes(self, classes: list[int]) -> None:
        kept = [FIGURES + label for label in classes if FIGURES + label < self.recent.shape[1]]
        self.recent = self.recent[:, [*range(FIGURES), *kept]]
        self.calibration.keep_classes(classes)

    def recent_figures(self) -> RecentFigures:
        usual = self.recent[-1] / max(self.recent[-1, FIGURES - 1], 1e-9)
        return RecentFigures(floats(self.recent), floats(usual), blank(len(usual)))

    def ridge_weights(self) -> np.ndarray:
        """A forgetting ridge regression of the labels on the read-outs. Until there is much to
        go by, the weights are even and sum to 1."""
        gram = self.gram + 2 * np.eye(READOUTS) + SUM_PENALTY
        return np.linalg.solve(gram, self.moment + 2 / READOUTS + SUM_PENALTY)


@inner
def add_to_recent(recent: RecentFigures, note: np.ndarray, label: int) -> None:
    """A label without a note gets the usual figures, or a run of those would wipe the record out.

    One of a class that was not yet known gets zeros. The tallies tell which it is, since they give
    every known class more than 0.
    """
    figures = recent.figures
    clear(figures)
    has_note = False
    for each in range(len(figures) - FIGURES):
        has_note |= note[SIGNS + each * NOTED + TALLIES] > 0
    if not has_note:
        copy(recent.usual, figures)
    elif note[SIGNS + label * NOTED + TALLIES] > 0:
        copy(note, figures[:SIGNS])
        forecast = 1.0
        for each in range(len(figures) - FIGURES):
            scores = note[SIGNS + each * NOTED :]
            for at in range(GATED):
                figures[SIGNS + at] += ((each == label) - scores[at]) ** 2
            figures[FIGURES + each] = (each == label) - scores[BLEND]
            forecast -= scores[BLEND] ** 2
        figures[FORECAST] = max(0.0, forecast)
        figures[FIGURES - 1] = 1
    add_to_averages(DECAYS, figures, recent.averages)


@compiled
def _add_all(recent: RecentFigures, notes: np.ndarray, labels: np.ndarray) -> None:
    for row in range(len(labels)):
        add_to_recent(recent, notes[row], labels[row])
