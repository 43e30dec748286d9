"""Weighs the read-outs by how well their past answers matched the labels."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field

from icsl_stream.memory.rows import Row
from icsl_stream.models.protocol import Answers

READOUTS = 10
HALF_LIFE = 1000  # labels
RATE_HALF_LIFE = 20_000  # long enough to hold a few dozen labels of a rare class
SMALLEST_SCORE = 1e-4


class Blend(Struct):
    """A forgetting ridge regression of labels on read-outs, as they stood at prediction time.

    Cutting off negative scores inflates rare classes. So a class that does not lead is
    scaled down by how often it came, over how often it was expected, when it did not lead.
    """

    gram: np.ndarray = field(default_factory=lambda: np.zeros((READOUTS, READOUTS)))
    moment: np.ndarray = field(default_factory=lambda: np.zeros(READOUTS))
    observed: np.ndarray = field(default_factory=lambda: np.zeros(0))
    expected: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def review(self, learned: Sequence[Row], classes: int) -> None:
        noted = [row for row in learned if row.note]
        # A note is [classes then, read-outs and their blend]; later classes scored 0.
        size = classes * (READOUTS + 1) * 4
        notes = np.frombuffer(b"".join(row.note.ljust(size, b"\0") for row in noted), np.float32)
        scores = notes.reshape(len(noted), classes, READOUTS + 1).astype(np.float64)
        truth = np.eye(classes)[[row.label for row in noted]]

        readouts = scores[..., :READOUTS].reshape(-1, READOUTS) - 1 / classes
        kept = 0.5 ** (len(noted) / HALF_LIFE)
        self.gram = kept * self.gram + readouts.T @ readouts
        self.moment = kept * self.moment + readouts.T @ (truth.ravel() - 1 / classes)

        kept, new_classes = 0.5 ** (len(noted) / RATE_HALF_LIFE), (0, classes - len(self.observed))
        blended = scores[..., READOUTS]
        trails = _trails(blended)
        self.observed = kept * np.pad(self.observed, new_classes) + (truth * trails).sum(0)
        self.expected = kept * np.pad(self.expected, new_classes) + (blended * trails).sum(0)

    def __call__(self, readouts: list[np.ndarray]) -> Answers:
        scores = np.stack(readouts, axis=2)
        even = 1 / scores.shape[1]
        weights = np.linalg.solve(self.gram + 2 * np.eye(READOUTS), self.moment + 2 / READOUTS)
        blended = _normalised(np.maximum((scores - even) @ weights + even, SMALLEST_SCORE))
        notes = np.concatenate([scores, blended[..., None]], axis=2, dtype=np.float32)
        shrink = np.minimum(1, (self.observed + 2) / (self.expected + 2))
        probabilities = _normalised(blended * shrink ** _trails(blended))
        return Answers(probabilities, [note.tobytes() for note in notes])


def _trails(scores: np.ndarray) -> np.ndarray:
    """0 for the leading class, rising to 1 for any with under half of its score.

    A sharp step would turn rounding at a tie into a visible difference.
    """
    return np.minimum(1, 2 - 2 * scores / scores.max(1, keepdims=True))


def _normalised(scores: np.ndarray) -> np.ndarray:
    return scores / scores.sum(1, keepdims=True)
