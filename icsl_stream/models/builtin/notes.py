"""What the model said of an event, kept until its label comes."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.memory.rows import Row

SIGNS = 4  # of how familiar an event is: 2 votes' reach, 2 unexplained variances
READOUTS = 12
AVERAGES, VOTES = slice(0, 4), slice(4, 8)
WIDE, RECENT, SLOW, TALLIES, BLEND, GATED, NOTED = range(8, READOUTS + 3)
# The signs, the read-outs' and the blend's losses, the blend's own forecast of its loss, and a 1.
FIGURES = SIGNS + READOUTS + 3


class Notes:
    """A row of float32 per event: the signs, then for each class the read-outs, their ridge blend
    and the gate's probability."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self.signs = table[:, :SIGNS]
        self.scores = table[:, SIGNS:].reshape(len(table), (table.shape[1] - SIGNS) // NOTED, NOTED)

    @classmethod
    def blank(cls, count: int, classes: int) -> "Notes":
        return cls(np.zeros((count, SIGNS + classes * NOTED), np.float32))

    @classmethod
    def of(cls, rows: Sequence[Row], classes: int) -> "Notes":
        """Classes that came later scored 0. A row without a note of ours is all zeros."""
        size = 4 * (SIGNS + classes * NOTED)
        notes = [row.note for row in rows]
        if set(map(len, notes)) != {size}:
            notes = [(note if _fits(note, size) else b"").ljust(size, b"\0") for note in notes]
        joined = bytearray().join(notes)
        return cls(np.frombuffer(joined, np.float32).reshape(len(rows), size // 4))

    def figures(self, truth: np.ndarray, usual: np.ndarray) -> np.ndarray:
        """Per row, FIGURES values and then by how much the blend fell short of each class. A row
        without a note gets the `usual` ones, or a run of such rows would wipe the record out."""
        figures = np.ones((len(truth), FIGURES + truth.shape[1]), np.float32)
        errors = truth[:, :, None] - self.scores[:, :, :GATED]
        figures[:, :SIGNS] = self.signs
        figures[:, SIGNS : FIGURES - 2] = np.einsum("ncr,ncr->nr", errors, errors)
        blend = self.scores[:, :, BLEND]
        figures[:, FIGURES - 2] = np.maximum(0, 1 - np.vecdot(blend, blend))
        figures[:, FIGURES:] = errors[:, :, BLEND]
        figures *= self.could_tell(truth)[:, None]
        figures[~self.scores[:, :, TALLIES].any(1)] = usual
        return figures

    def could_tell(self, truth: np.ndarray) -> np.ndarray:
        """Per row, whether it has a note, from a time when its class was known."""
        return np.vecdot(truth, self.scores[:, :, TALLIES]) > 0  # they leave no class at 0


def _fits(note: bytes, size: int) -> bool:
    return len(note) <= size and len(note) % (4 * NOTED) == 4 * SIGNS
