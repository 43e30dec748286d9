"""The compiled loop that takes events and labels through the read-outs and the gate, in order.

A batch is the same loop over more events, so batching cannot change an answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import Bound, compiled, inner
from icsl_stream.memory.rows import Row, as_matrix
from icsl_stream.models.builtin.blend import (
    REVIEW_LABELS,
    Blend,
    blend_of,
    set_note_inputs,
    set_record_inputs,
)
from icsl_stream.models.builtin.calibration import calibrate
from icsl_stream.models.builtin.fits import Fits
from icsl_stream.models.builtin.gate import Gate, GateLayers, layers_of, weigh
from icsl_stream.models.builtin.notes import GATED, NOTED, SIGNS, notes_of
from icsl_stream.models.builtin.readouts import Readouts, learn, read_out, readouts_of
from icsl_stream.models.builtin.record import Record, add_to_recent
from icsl_stream.models.builtin.vector_math import copy
from icsl_stream.models.protocol import Answers, Context, Queries


class _Parts(NamedTuple):
    """What the loop needs besides the read-outs."""

    blend: Blend
    gate: Gate
    layers: GateLayers
    power: float  # these two are the calibration's
    factors: np.ndarray


class Predictor:
    """Answers queries from one context, and takes in the fresh rows as they become visible."""

    def __init__(self, context: Context, fits: Fits, record: Record, gate: Gate, room: int) -> None:
        """`room` is the most fresh rows that it can take."""
        self.context = context
        self.room = room
        self.fresh = 0  # the rows that it has taken
        self.readouts = readouts_of(context, fits, room)
        self.blend = blend_of(context, record, fits.metric.delay)
        self._classes = len(context.class_names)
        self._labels_seen = context.labels_seen
        calibration = record.calibration
        if {len(calibration.factors), fits.classes} != {self._classes}:
            raise ValueError("the context has other classes than the last refresh had")
        layers = layers_of(gate, self._classes)
        parts = _Parts(self.blend, gate, layers, calibration.power, np.array(calibration.factors))
        self._loop = Bound(_run, self.readouts, parts)

    def __call__(self, fresh: Sequence[Row], queries: Queries) -> Answers:
        """A query must see all the fresh rows that have been taken, and no more than `room`."""
        first = self.fresh
        self.fresh = int(queries.visible[-1])
        new = fresh[first : self.fresh]
        count = len(queries.x)
        notes = np.empty((count, SIGNS + self._classes * NOTED), np.float32)
        probabilities = np.empty((count, self._classes))
        self._loop.call(
            first,
            as_matrix([row.vector for row in new]),
            np.array([row.labels_before - self._labels_seen for row in new], float),
            np.array([row.label for row in new], int),
            notes_of(new, self._classes),
            np.array(queries.x, float, order="C"),
            np.array((queries.visible, queries.learned_as), int),
            notes,
            probabilities,
        )
        return Answers(probabilities, [note.tobytes() for note in notes])


@compiled
def _run(
    readouts: Readouts,
    parts: _Parts,
    first: int,
    new_x: np.ndarray,
    new_times: np.ndarray,
    new_labels: np.ndarray,
    new_notes: np.ndarray,
    x: np.ndarray,
    order: np.ndarray,
    notes: np.ndarray,
    probabilities: np.ndarray,
) -> None:
    """The new rows are the fresh ones from `first` on. `order` has the queries' `visible` and
    `learned_as`."""
    fresh = first
    if fresh == 0:
        set_record_inputs(parts.blend)
    for query in range(len(x)):
        while fresh < order[0, query]:
            new = fresh - first
            # Compiled code checks no index by itself.
            if new >= len(new_labels) or not 0 <= new_labels[new] < probabilities.shape[1]:
                raise IndexError("a query sees a fresh row that is missing, or of an unknown class")
            learn(readouts, fresh, new_x[new], new_times[new], new_labels[new])
            add_to_recent(parts.blend.recent, new_notes[new], new_labels[new])
            fresh += 1
            if fresh % REVIEW_LABELS == 0:
                set_record_inputs(parts.blend)
        read_out(readouts, fresh, x[query], notes[query])
        _answer(parts, notes[query], probabilities[query])
        # A row whose event is in this batch has come without its note.
        own = order[1, query] - first
        if 0 <= own < len(new_notes):
            copy(notes[query], new_notes[own])


@inner
def _answer(parts: _Parts, note: np.ndarray, probabilities: np.ndarray) -> None:
    """Complete a note that has the read-outs, and write the calibrated probabilities."""
    set_note_inputs(parts.blend, note)
    weigh(parts.gate, parts.layers, parts.blend.of_class, parts.blend.of_event, probabilities)
    for label in range(len(probabilities)):
        note[SIGNS + label * NOTED + GATED] = probabilities[label]
    calibrate(probabilities, parts.power, parts.factors)
