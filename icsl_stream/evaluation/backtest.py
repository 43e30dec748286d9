"""Runs a stream's pipeline over samples, as a worker would have, and scores its predictions."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from functools import lru_cache
from itertools import islice
from random import Random
from typing import Any

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.joins import DefaultLabelJoin, RowJoin
from icsl_stream.evaluation.result import Evaluation, Result
from icsl_stream.evaluation.samples import Sample, with_delay
from icsl_stream.features.classes import Classes, class_name
from icsl_stream.messages.outputs import Prediction
from icsl_stream.models.factory import local_models
from icsl_stream.models.networks.model import LONGEST_INTERVAL
from icsl_stream.models.protocol import Model
from icsl_stream.scores.counts import WARM_UP
from icsl_stream.scores.scorer import Scorer
from icsl_stream.settings import Settings


class SampleFeed:
    """Prepares samples for a backtest, and keeps their true labels and ids for the scoring.

    It yields each sample without its id, and with its label spelt as its class. A random share
    `missing_labels` of the samples lose their label.
    """

    def __init__(
        self,
        samples: Iterable[Sample],
        max_classes: int,
        missing_labels: float,
        seed: int,
        default_label: str | None = None,
    ) -> None:
        """With a `default_label`, a row that has no label or loses it gets that one."""
        self._default = default_label
        self._samples = samples
        self._missing_labels = missing_labels
        self._seed = seed
        # As on a worker, the default label is the first class, and gives that its spelling.
        self._classes = Classes([] if default_label is None else [default_label], max_classes)
        self._truths: list[str | None] = []
        self._ids: list[str | None] = []

    def __iter__(self) -> Iterator[Sample]:
        class_of = lru_cache(4096, typed=True)(self._class_of)
        missing = self._missing_labels
        draw = Random(self._seed).random
        for sample in self._samples:
            label = truth = class_of(sample.label)
            self._truths.append(truth)
            self._ids.append(sample.id)
            if missing and draw() < missing:
                label = self._default
            if label != sample.label or sample.id is not None:
                sample = Sample(sample.features, label, None, sample.time_s, sample.label_time_s)
            yield sample

    def take(self, rows: int) -> tuple[list[str | None], list[str | None]]:
        """Remove and return the true labels and the ids of the next `rows` rows."""
        taken = self._truths[:rows], self._ids[:rows]
        del self._truths[:rows], self._ids[:rows]
        return taken

    def _class_of(self, label: str | None) -> str | None:
        label = self._default if self._classes.is_missing(label) else label
        return None if label is None else self._classes.names[self._classes.number(label)]


STEP_RECORDS = 4096  # about half a second of the built-in model's work

# Takes the next predictions, their rows' true labels, and their rows' ids.
OnPredictions = Callable[[list[Prediction], list[str | None], list[str | None]], None]


def backtest(
    samples: Iterable[Sample],
    settings: Settings,
    stream: str,
    delay: int | timedelta = 0,
    on_progress: Callable[[Result], None] = lambda _: None,
    *,
    missing_labels: float = 0.0,
    seed: int = 0,
    positive: str | None = None,
    score_from: int | None = None,
    on_predictions: OnPredictions | None = None,
    model: Model | None = None,
) -> Evaluation:
    """Predict each sample before its label is learned, and score the predictions.

    A label comes `delay` after its event, which is a number of rows or a time. `missing_labels` is
    the share of labels that are scored but never learned, drawn with `seed`. `positive` names the
    class for PR-AUC.

    The scores leave out the predictions that are `warming_up`, unless `score_from` names the first
    row to score. A `model` takes the place of the one that the settings name.
    """
    stream_settings = settings.of_stream(stream)
    model = model or local_models(settings)(stream, stream_settings)
    default = None
    if stream_settings.default_label is not None:  # as text, like the labels of a file
        default = class_name(stream_settings.default_label)
    own: dict[str, object] = vars(stream_settings) | {"default_label": default, "streams": {}}
    join: RowJoin | DefaultLabelJoin
    if default is None or (delay and isinstance(delay, int)):
        # A delay in rows takes the place of `default_after`.
        join = RowJoin(stream, settings.model_copy(update=own | {"default_after": None}), model)
    else:
        join = DefaultLabelJoin(stream, settings.model_copy(update=own), model)
        samples = _with_times(samples)
        delay = delay or timedelta(0)
    scorer = Scorer(positive and class_name(positive), score_from)
    result = Evaluation(scorer=scorer, score_from=score_from)
    started = time.process_time()
    feed = SampleFeed(samples, stream_settings.max_classes, missing_labels, seed, default)
    records = with_delay(feed, stream, delay)

    step_records = (
        2 * (stream_settings.refresh_labels or LONGEST_INTERVAL)
        if stream_settings.uses_network
        else STEP_RECORDS
    )
    while batch := list(islice(records, step_records)):
        predictions, alerts, arrived = join.run(batch)
        truths, ids = feed.take(len(predictions))
        # The feed gives all labels as text, and so they come back.
        answers: list[Any] = [p.label for p in predictions]
        warming_up = [p.status == "warming_up" or p.labels_seen < WARM_UP for p in predictions]
        scorer.add(truths, answers, [p.probabilities for p in predictions], warming_up)
        scorer.add_baselines(truths, [p.labels_seen for p in predictions], arrived, warming_up)
        if on_predictions:
            on_predictions(predictions, truths, ids)
        result.events += len(predictions)
        result.labels_seen += len(arrived)
        result.predictions += len(predictions)
        result.fallbacks += [p.status for p in predictions].count("fallback")
        result.alerts += alerts
        result.warming_up += sum(warming_up)
        result.scored = scorer.tally.scored
        result.accuracy = scorer.tally.accuracy
        result.events_per_cpu_second = result.events / (time.process_time() - started)
        on_progress(result)
    result.labels_seen += join.finish()
    if positive and scorer.find(class_name(positive)) is None:
        listed = ", ".join(map(repr, scorer.classes[:30]))
        raise IcslError(f"the positive class {positive!r} is not among the labels: {listed}")
    return replace(result, **vars(scorer.scores()), baselines=scorer.baseline_scores())


def _with_times(samples: Iterable[Sample]) -> Iterator[Sample]:
    for row, sample in enumerate(samples):
        if sample.time_s is None:
            raise IcslError(
                f"default_after needs the time of each row (--time-column), and {row} has none"
            )
        yield sample
