"""All the read-outs of one context, extended as fresh rows come."""

import numpy as np

from icsl_stream.memory.rows import GrowingArray, Rows, stacked
from icsl_stream.models.builtin.fits import Fits
from icsl_stream.models.builtin.gaussian_process import GaussianProcess, Kernel
from icsl_stream.models.builtin.geometry import topped_up
from icsl_stream.models.builtin.metric import MILD, SHARP
from icsl_stream.models.builtin.notes import AVERAGES, RECENT, SLOW, TALLIES, VOTES, WIDE, Notes
from icsl_stream.models.builtin.tallies import Tallies
from icsl_stream.models.builtin.trails import Trails, averages
from icsl_stream.models.builtin.votes import Votes
from icsl_stream.models.protocol import Context, Queries

LABEL_DECAYS = (0.05, 0.6, 0.9, 0.99)

LABEL_ROWS = 600
VOTING_ROWS = 4000
WIDE_ROWS = 352
RECENT_ROWS = 96


class Readouts:
    def __init__(self, context: Context, fits: Fits) -> None:
        self._survey, self._metric = survey, metric = fits.survey, fits.metric
        inputs = survey.placing_inputs()
        self._one_hot = np.eye(len(context.class_names), dtype=np.float32)
        # Times count from the refresh, so that float32 holds them exactly.
        self._labels_seen = context.labels_seen
        wide, voters = context.rows[topped_up(context, WIDE_ROWS)], context.newest(VOTING_ROWS)
        self._base = metric(inputs(wide.x), self._times(wide.labels_before))
        recent = slice(-min(RECENT_ROWS, len(voters)), None)
        targets, parts = self._one_hot[wide.y], metric.spaces.parts
        wait = 2 * metric.delay
        self._wide = GaussianProcess(
            Kernel(parts[MILD], 0.6, 0.03, 1200 + wait), self._base, targets
        )
        kernel = Kernel(parts[SHARP], 0.8, 0.02, 70 + wait)
        self._recent = GaussianProcess(kernel, self._base[recent], targets[recent])

        older = context.rows[: context.long_rows] + voters[: recent.start]
        keys = metric.voting_keys(inputs, older.x)
        self._votes = Votes(metric, older.y, self._times(older.index), keys, len(self._one_hot))
        self._votes.extend(self._base[recent], targets[recent], self._times(wide.index[recent]))
        labels = self._one_hot[context.newest(LABEL_ROWS).y]
        self._labels = Trails(LABEL_DECAYS, averages(LABEL_DECAYS, labels))
        self._tallies = Tallies(context, survey.smoothing)
        self._previous = GrowingArray(survey.slow.predict(survey.inputs(wide.x[-1:]))[1])

    def squared_slopes(self) -> np.ndarray:
        return self._wide.squared_slopes(self._base)

    def predict(self, new: Rows, queries: Queries) -> Notes:
        """Take in the `new` fresh rows, and note each query's signs and read-outs."""
        x = stacked(new.x, queries.x)
        values, targets = self._survey.inputs(x), self._one_hot.take(new.y, 0)
        labels_before = np.concatenate(
            [new.labels_before - self._labels_seen, queries.visible], dtype=np.float32
        )
        points = self._metric(self._survey.placing_values(values), labels_before)
        slow, as_previous = self._survey.slow.predict(values)
        if count := len(new):
            learned = points[:count]
            self._wide.extend(learned, targets)
            self._recent.extend(learned, targets)
            self._votes.extend(learned, targets, self._times(new.index))
            self._labels.extend(targets)
            self._previous.append(as_previous[:count])

        points = points[count:]
        notes = Notes.blank(len(points), len(self._one_hot))
        scores, signs = notes.scores.swapaxes(1, 2), notes.signs
        scores[:, AVERAGES] = self._labels.after.take(queries.visible, 0)
        scores[:, VOTES], signs[:, :2] = self._votes.predict(points)
        scores[:, WIDE], signs[:, 2] = self._wide.predict(points, queries)
        scores[:, RECENT], signs[:, 3] = self._recent.predict(points, queries)
        scores[:, SLOW] = slow[count:] + self._previous.all.take(queries.visible, 0)
        scores[:, TALLIES] = self._tallies.predict(x, targets, queries.visible)
        return notes

    def _times(self, labels_before: np.ndarray) -> np.ndarray:
        return (labels_before - self._labels_seen).astype(np.float32)
