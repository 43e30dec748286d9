"""Runs the built-in model over a synthetic stream, and keeps what its gate was shown."""

from typing import NamedTuple

import numpy as np

from icsl_stream.engine.ledger import Entry, Stage
from icsl_stream.engine.predictor import Predictor
from icsl_stream.engine.store import Draft, MemoryStore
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
    predictor = Predictor(Draft(MemoryStore()), "", settings, BuiltinModel(watch))
    labels, entries = stream.y.astype(str).tolist(), []
    arrivals = np.argsort(stream.label_after, kind="stable")
    due = np.split(
        arrivals, np.searchsorted(stream.label_after[arrivals], range(1, len(labels) + 1))
    )
    for row, features in enumerate(stream.features()):
        entries.append(Entry(Stage.WAITING, vector=predictor.learner.columns.discover(features)))
        predictor.ask(row, entries[row])
        for labelled in due[row].tolist():
            predictor.learn(labelled, entries[labelled], labels[labelled])
    predictor.take_predictions()

    numbers = {name: number for number, name in enumerate(predictor.learner.classes.names)}
    truths, lessons = np.array([numbers.get(label, -1) for label in labels]), []
    for evidence in reversed(shown):  # the first events, before any label, had no evidence
        events, classes = evidence.blend.shape
        truths, truth = truths[:-events], truths[-events:]
        lessons.append(Lesson(evidence, np.where(truth < classes, truth, -1)))
    return lessons[::-1]
