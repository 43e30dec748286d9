"""Runs the engine over samples, as the service would have."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from datetime import timedelta
from itertools import islice
from typing import Any

from icsl_stream.engine.engine import Engine
from icsl_stream.engine.store import MemoryStore
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.feed import Feed
from icsl_stream.evaluation.result import Evaluation, Result
from icsl_stream.evaluation.samples import Sample, schedule
from icsl_stream.evaluation.timed_schedule import TimedSchedule
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.messages.labels import class_name
from icsl_stream.messages.outputs import Outputs, Prediction
from icsl_stream.models.factory import local_backend, model_factory
from icsl_stream.scores.scorer import Scorer
from icsl_stream.settings import Settings

STEP_RECORDS = {"builtin": 4096, "tabpfn": 64}  # about half a second of work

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
    on_predictions: OnPredictions | None = None,
) -> Evaluation:
    """`missing_labels` is the share of labels that are scored but never learned."""
    engine, own = _Engine(settings, stream), settings.of_stream(stream)
    scorer = Scorer(positive and class_name(positive))
    result, started = Evaluation(scorer=scorer), time.process_time()
    feed = Feed(samples, own.max_classes, missing_labels, seed)
    records, span = _schedule(feed, stream, delay)

    while batch := list(islice(records, STEP_RECORDS[own.model])):
        outputs = engine.step(batch, span())
        predictions = outputs.predictions
        truths, ids = feed.take(len(predictions))
        # The feed gives all labels as text, and so they come back.
        arrived: list[Any] = [record.label for record in batch if type(record) is Label]
        answers: list[Any] = [p.label for p in predictions]
        scorer.add(truths, answers, [p.probabilities for p in predictions])
        scorer.add_baselines(truths, [p.labels_seen for p in predictions], arrived)
        if on_predictions:
            on_predictions(predictions, truths, ids)
        result.events += len(batch) - len(arrived)
        result.labels_seen += len(arrived)
        result.predictions += len(predictions)
        result.fallbacks += [p.status for p in predictions].count("fallback")
        result.alerts += [alert for alert in outputs.alerts if alert.kind != "waiting_cap"]
        result.accuracy = scorer.tally.accuracy
        result.events_per_cpu_second = result.events / (time.process_time() - started)
        on_progress(result)
    if positive and class_name(positive) not in scorer.classes:
        listed = ", ".join(map(repr, scorer.classes[:30]))
        raise IcslError(f"the positive class {positive!r} is not among the labels: {listed}")
    return replace(result, **vars(scorer.scores()), baselines=scorer.baseline_scores())


def _schedule(
    feed: Feed, stream: str, delay: int | timedelta
) -> tuple[Iterator[Event | Label], Callable[[], int]]:
    """The records, and how many of the latest rows the engine must keep for their labels."""
    if isinstance(delay, int):
        return schedule(feed, stream, delay), lambda: delay + 1
    timed = TimedSchedule(feed, stream, delay)
    return iter(timed), lambda: 1 << (timed.span - 1).bit_length()  # so it seldom changes


class _Engine:
    """Row numbers never come twice, so it keeps only the ids whose labels can still come."""

    def __init__(self, settings: Settings, stream: str) -> None:
        self._settings, self._stream = settings, stream
        self._make_model = model_factory(lambda: local_backend(settings))
        self._make_model(stream, settings.of_stream(stream))  # loads any weights before the timing
        self._store, self._max_ids = MemoryStore(), 0

    def step(self, records: list[Event | Label], max_ids: int) -> Outputs:
        if max_ids != self._max_ids:  # a restart, which changes no prediction
            own = self._settings.of_stream(self._stream).model_copy(update={"max_ids": max_ids})
            settings = self._settings.model_copy(update={"streams": {self._stream: own}})
            self._engine, self._max_ids = Engine(self._store, settings, self._make_model), max_ids
        step = self._engine.step(records)
        self._store.apply(step.changes)
        if step.outputs.dead_letters:
            raise IcslError(step.outputs.dead_letters[0].reason)
        return step.outputs
