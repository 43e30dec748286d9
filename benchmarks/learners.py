"""Our model and its peers, as functions `learner(samples, delay)` that return scores.

Each predicts every row, and learns its label `delay` rows later. The peers are the adaptive random
forests (ARF) of River and MOA, MOA's streaming random patches (SRP), River's Hoeffding tree and
Vowpal Wabbit.

Times are CPU seconds of all threads. Those of the Python learners include reading the samples.
MOA's include neither that nor the conversion to Java objects.
"""

import time
from collections import deque
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from river.forest import ARFClassifier
from river.tree import HoeffdingTreeClassifier

from icsl_stream import StreamClassifier
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.warm_up import warm_up
from icsl_stream.scores.scorer import Scorer
from icsl_stream.settings import Settings

MOA_TREES = 30
SCORE_FROM = 100  # the first row that counts, for us and the peers, at every delay
READOUTS_ALONE = {"history": "off", "long_memory_mb": 0}  # as settings


@dataclass
class Peer:
    """A learner's scores, under the same names as in a backtest's result."""

    accuracy: float
    pr_auc: float | None
    positive: object
    events_per_cpu_second: float


def ours(samples, delay):
    """What `icsl evaluate` runs."""
    return backtest(samples, Settings(), "default", delay, score_from=SCORE_FROM)


def readouts_alone(samples, delay):
    """The built-in model without history, trees and effects."""
    return backtest(samples, Settings(**READOUTS_ALONE), "default", delay, score_from=SCORE_FROM)


def one_at_a_time(samples, delay):
    """Our model through `StreamClassifier`, called for one row at a time as River's are."""
    warm_up()
    return _river_like(StreamClassifier(), samples, delay)


def river_arf(samples, delay):
    return _river_like(ARFClassifier(seed=1, nominal_attributes=_texts(samples)), samples, delay)


def hoeffding_tree(samples, delay):
    return _river_like(HoeffdingTreeClassifier(nominal_attributes=_texts(samples)), samples, delay)


def vowpal_wabbit(samples, delay):
    return _river_like(VowpalWabbit(sorted({sample.label for sample in samples})), samples, delay)


class VowpalWabbit:
    """One-against-all logistic regression, with River's methods. It is told the classes."""

    def __init__(self, classes):
        from vowpalwabbit import Workspace

        self._classes = classes
        self._numbers = {name: number for number, name in enumerate(classes, 1)}
        options = f"--oaa {len(classes)} --probabilities --loss_function logistic --quiet"
        self._workspace = Workspace(options)
        self._last = None, ""

    def predict_proba_one(self, features):
        return dict(zip(self._classes, self._workspace.predict(self._line(features)), strict=True))

    def learn_one(self, features, label):
        self._workspace.learn(f"{self._numbers[label]} {self._line(features)}")

    def _line(self, features):
        if self._last[0] is not features:
            values = (f"{k}{'=' if type(v) is str else ':'}{v}" for k, v in features.items() if v)
            self._last = features, "| " + " ".join(values)
        return self._last[1]


def _texts(samples):
    return [name for name, value in next(iter(samples)).features.items() if isinstance(value, str)]


def _river_like(model, samples, delay):
    pairs = ((sample.features, sample.label) for sample in samples)
    truths, answers, seconds = _prequential(pairs, model.predict_proba_one, model.learn_one, delay)
    return _scored(truths, answers, seconds)


def _moa(name, samples, delay):
    _warm_up(name)
    return _run_moa(name, list(samples), delay)


moa_arf = partial(_moa, "AdaptiveRandomForestClassifier")
moa_srp = partial(_moa, "StreamingRandomPatches")


@cache
def _warm_up(name):
    """Lets Java compile its hot code before anything is timed."""
    from itertools import islice

    from icsl_stream.evaluation.generator import drifting_payments

    _run_moa(name, list(islice(drifting_payments(), 8000)), 0)


def _run_moa(name, samples, delay):
    import pandas as pd
    from capymoa import classifier
    from capymoa.core import LabeledInstance
    from capymoa.stream import Schema

    table = pd.DataFrame([sample.features | {"label": sample.label} for sample in samples])
    categories = {}
    for column in table.select_dtypes(exclude="number"):
        codes, values = pd.factorize(table[column])
        table[column] = np.where(codes < 0, np.nan, codes)
        categories[column] = list(map(str, values))
    labels = table.pop("label").astype(int).tolist()
    schema = Schema.from_custom([*table, "label"], "label", categories)
    rows = [
        LabeledInstance.from_array(schema, *row) for row in zip(table.values, labels, strict=True)
    ]
    forest = getattr(classifier, name)(schema, ensemble_size=MOA_TREES, random_seed=1).moa_learner
    pairs = [(row.java_instance, sample.label) for row, sample in zip(rows, samples, strict=True)]
    truths, votes, seconds = _prequential(
        pairs, forest.getVotesForInstance, lambda row, _: forest.trainOnInstance(row), delay
    )
    finite = (np.nan_to_num(np.array(each), posinf=1e30) for each in votes)
    shares = (each / each.sum() if each.any() else [] for each in finite)
    answers = [dict(zip(categories["label"], each, strict=False)) for each in shares]
    return _scored(truths, answers, seconds)


def _prequential(pairs, predict, learn, delay):
    truths = []
    answers = []
    waiting = deque()
    started = time.process_time()
    for features, label in pairs:
        truths.append(label)
        answers.append(predict(features))
        waiting.append((features, label))
        if len(waiting) > delay:
            learn(*waiting.popleft())
    return truths, answers, time.process_time() - started


def _scored(truths, answers, seconds):
    scorer = Scorer(score_from=SCORE_FROM)
    scorer.add(truths, [max(each, key=each.get, default=None) for each in answers], answers)
    scores = scorer.scores()
    return Peer(scores.accuracy, scores.pr_auc, scores.positive, len(truths) / seconds)
