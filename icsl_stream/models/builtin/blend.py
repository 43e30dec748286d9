"""Gathers what the gate is told of an event: the read-outs, their ridge blend and their record."""

from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import inner
from icsl_stream.models.builtin.notes import BLEND, GATED, NOTED, SIGNS
from icsl_stream.models.builtin.record import DECAYS, FIGURES, RecentFigures, Record
from icsl_stream.models.builtin.vector_math import arcsinh, blank, copy, dot, floats
from icsl_stream.models.protocol import Context

REVIEW_LABELS = 8  # the gate sees the track record as of a multiple of this
# Per read-out and for the ridge blend, the size under which a score is noise.
RESOLUTION = np.array([0.02] * 3 + [2e-3] + [1e-3] * 4 + [0.04, 0.04, 0.01, 1e-3, 0.02])
LOG_SCALE = 0.25  # brings logarithms to about the size of the scores
SPEEDS = len(DECAYS)


class Blend(NamedTuple):
    """The ridge blend, and the gate's inputs for the last event."""

    weights: np.ndarray
    offset: float
    recent: RecentFigures
    # [classes, inputs]: the scores, their logarithms, the blend's recent shortfalls, the class's
    # log share of the whole and of the short-term memory, and a 1.
    of_class: np.ndarray
    # The signs, the recent figures, the blend's weights, three sizes of the stream, and a 1.
    of_event: np.ndarray


def blend_of(context: Context, record: Record, delay: float) -> Blend:
    classes = len(context.class_names)
    weights = floats(record.ridge_weights())
    memories = context.rows.y, context.rows.y[context.long_rows :]
    counts = np.array([np.bincount(y, minlength=classes) + 0.5 for y in memories])
    shares = np.log(counts / counts.sum(1, keepdims=True)) * LOG_SCALE
    sizes = np.log([classes, min(len(context.rows), 4000), 1 + min(delay, 1000)]) * LOG_SCALE
    return Blend(
        weights,
        float(1 - weights.sum()) / classes,
        record.recent_figures(),
        floats(np.column_stack([blank(classes, 2 * GATED + SPEEDS), *shares, np.ones(classes)])),
        floats(np.concatenate([blank(SIGNS + SPEEDS * (FIGURES - 1)), weights, sizes, [1]])),
    )


@inner
def set_record_inputs(blend: Blend) -> None:
    """Bring the inputs from the track record up to date."""
    for speed in range(SPEEDS):
        averages = blend.recent.averages[speed]
        weight = averages[FIGURES - 1] + 1e-3
        for at in range(FIGURES - 1):
            blend.of_event[SIGNS + speed * (FIGURES - 1) + at] = _log(averages[at] / weight)
        for label in range(len(blend.of_class)):
            blend.of_class[label, 2 * GATED + speed] = averages[FIGURES + label] / weight


@inner
def set_note_inputs(blend: Blend, note: np.ndarray) -> None:
    """Add the ridge blend to a note that has the read-outs, and set the inputs from it."""
    for at in range(SIGNS):
        blend.of_event[at] = _log(float(note[at]))
    for label in range(len(blend.of_class)):
        scores = note[SIGNS + label * NOTED :]
        scores[BLEND] = dot(blend.weights, scores) + blend.offset
        inputs = blend.of_class[label]
        copy(scores, inputs[:GATED])
        for at in range(GATED):
            inputs[GATED + at] = arcsinh(scores[at] / RESOLUTION[at]) * LOG_SCALE


@inner
def _log(figure: float) -> float:
    return np.log(figure + 0.01) * 0.5
