"""All the read-outs of one context, which answer for one event at a time and grow by each label."""

from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import inner
from icsl_stream.models.builtin.averages import add_to_averages, averages_of
from icsl_stream.models.builtin.fits import Fits
from icsl_stream.models.builtin.gaussian_process import (
    GaussianProcess,
    Kernel,
    add_to_process,
    fitted_process,
    process_scores,
    project,
)
from icsl_stream.models.builtin.geometry import topped_up
from icsl_stream.models.builtin.inputs import InputArrays, read_inputs
from icsl_stream.models.builtin.metric import MILD, SHARP, WHITENED, MetricArrays, place
from icsl_stream.models.builtin.notes import (
    AVERAGES,
    NOTED,
    READOUTS,
    RECENT,
    SIGNS,
    SLOW,
    TALLIES,
    VOTES_BY_AGE,
    VOTES_BY_NEARNESS,
    WIDE,
)
from icsl_stream.models.builtin.scaling import standardise
from icsl_stream.models.builtin.slow import SlowArrays, add_to_slow, slow_scores
from icsl_stream.models.builtin.tallies import Tallies, add_to_tallies, tallies_of, tally
from icsl_stream.models.builtin.vector_math import blank, clear, copy
from icsl_stream.models.builtin.votes import Votes, add_voter, vote, voters
from icsl_stream.models.protocol import Context

LABEL_DECAYS = np.array([0.05, 0.6, 0.9, 0.99])

LABEL_ROWS = 600
VOTING_ROWS = 4000
WIDE_ROWS = 352
RECENT_ROWS = 96
NOT_ASKED = -1


class Readouts(NamedTuple):
    """The read-outs, and the last row that they have looked at.

    Their functions take `fresh`, the number of labels that they have been given since the refresh.
    Times are counts of labels from the refresh too, so that float32 holds them exactly.
    """

    inputs: InputArrays
    metric: MetricArrays
    labels: np.ndarray  # [decays, classes]: the moving averages of the one-hot label
    votes: Votes
    wide: GaussianProcess
    recent: GaussianProcess
    slow: SlowArrays
    tallies: Tallies
    x: np.ndarray  # the last row
    asked_at: np.ndarray  # [1]: `fresh` when that row was an event, or else `NOT_ASKED`
    values: np.ndarray  # its inputs
    scores: np.ndarray  # [READOUTS, classes]


def readouts_of(context: Context, fits: Fits, room: int) -> Readouts:
    """With room for so many fresh rows."""
    survey = fits.survey
    metric = fits.metric
    inputs = survey.placing_inputs()
    classes = len(context.class_names)
    one_hot = np.eye(classes, dtype=np.float32)

    def times(labels_before: np.ndarray) -> np.ndarray:
        return (labels_before - context.labels_seen).astype(np.float32)

    wide = context.rows[topped_up(context, WIDE_ROWS)]
    points = metric.spaces(metric.scaling(inputs(wide.x)))
    newest = context.newest(VOTING_ROWS)
    recent_rows = min(RECENT_ROWS, len(newest))

    def process(kernel: Kernel, space: int, rows: int) -> GaussianProcess:
        own = points[-rows:, metric.spaces.parts[space]]
        labels_before = times(wide.labels_before[-rows:])
        return fitted_process(kernel, own, labels_before, one_hot[wide.y[-rows:]], room)

    voting = context.rows[: context.long_rows] + newest
    voting_points = metric.voting_points(inputs, voting.x)
    width = 1 + max([survey.inputs.last_column, *survey.smoothing])
    wait = 2 * metric.delay
    return Readouts(
        inputs=survey.inputs.arrays(),
        metric=metric.arrays(survey.placing),
        labels=averages_of(LABEL_DECAYS, one_hot[context.newest(LABEL_ROWS).y]),
        votes=voters(
            voting_points, voting.y, times(voting.index), classes, recent_rows, metric.delay, room
        ),
        wide=process(Kernel(falloff=0.6, noise=0.03, memory=1200 + wait), MILD, len(wide)),
        recent=process(Kernel(falloff=0.8, noise=0.02, memory=70 + wait), SHARP, recent_rows),
        slow=survey.slow.arrays(survey.inputs(wide.x[-1:])),
        tallies=tallies_of(context, survey.smoothing, room),
        x=np.zeros(width),
        asked_at=np.full(1, NOT_ASKED),
        values=blank(len(survey.inputs)),
        scores=blank(READOUTS, classes),
    )


@inner
def read_out(readouts: Readouts, fresh: int, x: np.ndarray, note: np.ndarray) -> None:
    """Write an event's signs and read-outs into its note."""
    _take(x, readouts.x)
    _look_at(readouts, fresh, float(fresh))
    readouts.asked_at[0] = fresh
    scores = readouts.scores
    for speed in range(len(LABEL_DECAYS)):
        copy(readouts.labels[speed], scores[AVERAGES + speed])
    for space in range(WHITENED + 1):
        note[space] = vote(
            readouts.votes,
            fresh,
            readouts.metric.parts[space],
            readouts.metric.edges[space],
            scores[VOTES_BY_NEARNESS + space],
            scores[VOTES_BY_AGE + space],
        )
    note[2] = process_scores(readouts.wide, fresh, scores[WIDE])
    note[3] = process_scores(readouts.recent, fresh, scores[RECENT])
    slow_scores(readouts.slow, scores[SLOW])
    tally(readouts.tallies, fresh, readouts.x, scores[TALLIES])
    for label in range(scores.shape[1]):
        for readout in range(READOUTS):
            note[SIGNS + label * NOTED + readout] = scores[readout, label]


@inner
def learn(readouts: Readouts, fresh: int, x: np.ndarray, time: float, label: int) -> None:
    """Add a labelled row. `time` is that of its event."""
    was_just_asked = _take(x, readouts.x) and time == fresh and readouts.asked_at[0] == fresh
    if not was_just_asked:
        _look_at(readouts, fresh, time)
    metric = readouts.metric
    one_hot = readouts.scores[0]
    clear(one_hot)
    one_hot[label] = 1
    add_to_averages(LABEL_DECAYS, one_hot, readouts.labels)
    add_voter(readouts.votes, fresh, metric.point, label)
    add_to_process(readouts.wide, fresh, metric.parts[MILD], time, label)
    add_to_process(readouts.recent, fresh, metric.parts[SHARP], time, label)
    add_to_slow(readouts.slow)
    add_to_tallies(readouts.tallies, fresh, readouts.x, label)


@inner
def _take(x: np.ndarray, row: np.ndarray) -> bool:
    """Copy `x`, with NaN where it is too short. Returns whether the row was that already."""
    is_same = True
    for at in range(len(row)):
        value = x[at] if at < len(x) else np.nan
        is_same &= (value == row[at]) | (np.isnan(value) & np.isnan(row[at]))
        row[at] = value
    return is_same


@inner
def _look_at(readouts: Readouts, fresh: int, time: float) -> None:
    """The work on the last row that both its prediction and its label need."""
    metric = readouts.metric
    read_inputs(readouts.inputs, readouts.x, readouts.values)
    standardise(readouts.slow.scaling, readouts.values, readouts.slow.z)
    place(metric, readouts.values)
    project(readouts.wide, fresh, metric.parts[MILD], time)
    project(readouts.recent, fresh, metric.parts[SHARP], time)
