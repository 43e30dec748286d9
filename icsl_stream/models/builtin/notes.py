"""What the model said of an event, which is kept until its label comes.

A note is a row of float32: the signs, and then for each class its scores. Those are the read-outs',
their ridge blend, and the gate's probability.
"""

from collections.abc import Sequence

import numpy as np

from icsl_stream.memory.rows import Row

SIGNS = 4  # of how familiar an event is: 2 votes' reach, 2 unexplained variances
READOUTS = 12
# The places among a class's scores. There are four moving averages, and two votes of each kind.
AVERAGES, VOTES_BY_NEARNESS, VOTES_BY_AGE = 0, 4, 6
WIDE, RECENT, SLOW, TALLIES, BLEND, GATED, NOTED = range(8, READOUTS + 3)


def notes_of(rows: Sequence[Row], classes: int) -> np.ndarray:
    """[rows, values]. Classes that came later scored 0. A row without a note of ours is all 0."""
    size = 4 * (SIGNS + classes * NOTED)
    notes = [row.note if len(row.note) == size else _padded(row.note, size) for row in rows]
    return np.frombuffer(bytearray().join(notes), np.float32).reshape(len(rows), size // 4)


def scores_in(notes: np.ndarray) -> np.ndarray:
    """A view [rows, classes, NOTED]."""
    return notes[:, SIGNS:].reshape(len(notes), (notes.shape[1] - SIGNS) // NOTED, NOTED)


def _padded(note: bytes, size: int) -> bytes:
    is_ours = len(note) <= size and len(note) % (4 * NOTED) == 4 * SIGNS
    return (note if is_ours else b"").ljust(size, b"\0")
