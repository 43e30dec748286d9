"""Turns the read-outs of one context into probabilities."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.memory.rows import GrowingArray, Row
from icsl_stream.models.builtin.gate import Evidence, Gate
from icsl_stream.models.builtin.notes import BLEND, FIGURES, GATED, READOUTS, Notes
from icsl_stream.models.builtin.record import Record
from icsl_stream.models.protocol import Answers, Context, Queries

REVIEW_LABELS = 8  # the gate sees the track record as of a multiple of this
# Per read-out and for the ridge blend, the size under which a score is noise.
RESOLUTION = np.array([0.02] * 3 + [2e-3] + [1e-3] * 4 + [0.04, 0.04, 0.01, 1e-3, 0.02], np.float32)
_QUARTER = np.float32(0.25)  # brings logarithms to about the size of the scores


class Blend:
    def __init__(self, context: Context, record: Record, delay: float, gate: Gate) -> None:
        self._gate, self._calibrated, self._trails = gate, record.calibration, record.trails()
        self._usual_figures = record.usual_figures()
        classes = len(context.class_names)
        self._one_hot = np.eye(classes, dtype=np.float32)
        self._weights = record.ridge_weights().astype(np.float32)
        self._offset = (1 - self._weights.sum()) / classes
        memories = context.rows.y, context.rows.y[context.long_rows :]
        counts = np.array([np.bincount(y, minlength=classes) + 0.5 for y in memories])
        shares = np.log(counts / counts.sum(1, keepdims=True)) * _QUARTER
        self._of_classes = np.column_stack([*shares, np.ones(classes)])
        sizes = np.log([classes, min(len(context.rows), 4000), 1 + min(delay, 1000)]) * _QUARTER
        self._of_stream = np.concatenate([self._weights, sizes, [1]])
        self._class_records, self._event_records = map(
            GrowingArray, self._summaries(self._trails.after)
        )

    def __call__(self, notes: Notes, fresh: Sequence[Row], queries: Queries) -> Answers:
        """`notes` come with the read-outs, and are completed here."""
        scores = notes.scores[..., :GATED]
        scores[..., BLEND] = scores[..., :READOUTS] @ self._weights + self._offset
        self._review(fresh, notes, queries)
        reviews = queries.visible // REVIEW_LABELS
        logs = np.arcsinh(scores / RESOLUTION) * _QUARTER
        evidence = Evidence(
            np.concatenate([scores, logs, self._class_records.all.take(reviews, 0)], 2),
            np.concatenate([_log(notes.signs), self._event_records.all.take(reviews, 0)], 1),
            scores[..., BLEND],
        )
        notes.scores[..., GATED] = gated = self._gate(evidence)
        return Answers(self._calibrated(gated), [note.tobytes() for note in notes.table])

    def _review(self, fresh: Sequence[Row], notes: Notes, queries: Queries) -> None:
        start, end = len(self._trails.after) - 1, len(fresh) - len(fresh) % REVIEW_LABELS
        if start == end:
            return
        past = Notes.of(fresh[start:end], len(self._one_hot))
        # A row that is also one of the queries has no note of its own yet.
        learned = (queries.learned_as >= start) & (queries.learned_as < end)
        past.table[queries.learned_as[learned] - start] = notes.table[learned]
        truth = self._one_hot[[row.label for row in fresh[start:end]]]
        self._trails.extend(past.figures(truth, self._usual_figures))
        of_class, of_event = self._summaries(
            self._trails.after[start + REVIEW_LABELS :: REVIEW_LABELS]
        )
        self._class_records.append(of_class)
        self._event_records.append(of_event)

    def _summaries(self, trails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Per review, what the gate is told about each class, and about the stream."""
        count, means = len(trails), trails / (trails[:, :, FIGURES - 1, None] + 1e-3)
        shortfalls, figures = means[:, :, FIGURES:].swapaxes(1, 2), means[:, :, : FIGURES - 1]
        of_class = shortfalls, self._of_classes[None].repeat(count, 0)
        of_event = _log(figures).reshape(count, -1), self._of_stream[None].repeat(count, 0)
        return np.concatenate(of_class, 2, dtype=np.float32), np.hstack(of_event, dtype=np.float32)


def _log(figures: np.ndarray) -> np.ndarray:
    return np.log(figures + 0.01) * 0.5
