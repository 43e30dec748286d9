"""Runs the built-in model over a synthetic stream, and keeps what its gate was shown."""

from typing import NamedTuple

import numpy as np

from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.store import StateTransaction, MemoryStore
from icsl_stream.models.builtin.gate import Evidence, ridge_blend
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import checked_settings
from icsl_stream.training.prior import SyntheticStream


class Lesson(NamedTuple):
    """Events that were asked among the same number of classes."""

    evidence: Evidence
    truth: np.ndarray  # -1 for a class not yet seen


def rehearse(stream: SyntheticStream) -> list[Lesson]:
    """The evidence does not depend on the gate, so one rehearsal serves all of training."""
    shown: list[Evidence] = []

    def watch(evidence: Evidence) -> np.ndarray:
        shown.append(evidence)
        return ridge_blend(evidence)

    settings = checked_settings({"memory": "dual"})  # the shipped gate's, whatever the default
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "", settings, BuiltinModel(watch))
    labels, events = stream.y.astype(str).tolist(), []
    arrivals = np.argsort(stream.label_after, kind="stable")
    due = np.split(
        arrivals, np.searchsorted(stream.label_after[arrivals], range(1, len(labels) + 1))
    )
    for row, features in enumerate(stream.features()):
        events.append(pipeline.predict(row, features))
        for labelled in due[row].tolist():
            pipeline.learn(labelled, events[labelled], labels[labelled])
    pipeline.take_predictions()

    numbers = {name: number for number, name in enumerate(pipeline.classes.names)}
    truths, lessons = np.array([numbers.get(label, -1) for label in labels]), []
    for evidence in reversed(shown):  # the first events, before any label, had no evidence
        count, classes = evidence.blend.shape
        truths, truth = truths[:-count], truths[-count:]
        lessons.append(Lesson(evidence, np.where(truth < classes, truth, -1)))
    return lessons[::-1]
