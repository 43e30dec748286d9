"""The gate's training set: what the built-in model showed its gate on synthetic streams."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import checked_settings
from icsl_stream.training.priors.streams import SyntheticStream, draw_stream

Array = Any  # NumPy's, or torch's in training


class Evidence(NamedTuple):
    """The gate's inputs for some events."""

    of_class: Array  # [events, classes, inputs]
    of_event: Array  # [events, inputs]


class Lesson(NamedTuple):
    """Events that were asked among the same number of classes."""

    evidence: Evidence
    truth: np.ndarray  # -1 for a class not yet seen


def rehearse(stream: SyntheticStream) -> list[Lesson]:
    """The evidence does not depend on the gate, so one rehearsal serves all of training."""
    # The gate weighs the read-outs alone, which read no history.
    settings = checked_settings({"history": "off", "long_memory_mb": 0})
    model = BuiltinModel()
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "", settings, model)
    labels = stream.y.astype(str).tolist()
    arrivals = np.argsort(stream.label_after, kind="stable")
    due = np.split(
        arrivals, np.searchsorted(stream.label_after[arrivals], range(1, len(labels) + 1))
    )
    events = []
    shown = []
    for row, features in enumerate(stream.features()):
        events.append(pipeline.predict(row, features))
        pipeline.take_predictions()
        if model.predictor:  # there is none before the first label
            blend = model.predictor.blend
            number = pipeline.classes.find(labels[row])
            truth = -1 if number is None else number
            shown.append((blend.of_class.copy(), blend.of_event.copy(), truth))
        for labelled in due[row].tolist():
            pipeline.learn(labelled, events[labelled], labels[labelled])

    runs = (run for _, run in groupby(shown, key=lambda each: len(each[0])))
    joined = (map(np.array, zip(*run, strict=True)) for run in runs)
    return [Lesson(Evidence(of_class, of_event), truth) for of_class, of_event, truth in joined]


EVENTS_PER_STREAM = 600
YOUNG_EVENTS = 600  # these count double, as the track record says least about them


def stream_lessons(seed: int, number: int) -> list[Lesson]:
    """A sample of one stream's events. It costs memory by the class, so many classes give fewer."""
    random = np.random.default_rng([seed, number])
    stream = draw_stream(random)
    share = EVENTS_PER_STREAM / len(stream.y) * min(1, (6 / (stream.y.max() + 1)) ** 0.5)
    if ((counts := np.bincount(stream.y)) > 0.97 * len(stream.y)).any() and len(counts) > 1:
        share *= 3  # enough to meet the rare classes
    lessons = []
    events = 0
    for evidence, truth in rehearse(stream):
        is_young = events + np.arange(len(truth)) < YOUNG_EVENTS
        events += len(truth)
        if evidence.of_class.shape[1] > 1:
            kept = (random.random(len(truth)) < share * (1 + is_young)) & (truth >= 0)
            halved = Evidence(*(part[kept].astype(np.float16) for part in evidence))
            lessons.append(Lesson(halved, truth[kept]))
    return lessons


def grouped(lessons: Iterable[Lesson]) -> list[Lesson]:
    groups = defaultdict(list)
    for evidence, truth in lessons:
        groups[evidence.of_class.shape[1]].append((*evidence, truth))
    joined = (map(np.concatenate, zip(*groups.pop(key), strict=True)) for key in sorted(groups))
    return [Lesson(Evidence(*evidence), truth) for *evidence, truth in joined if len(truth)]
