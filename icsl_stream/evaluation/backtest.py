"""Runs the engine over samples, as the service would have."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from icsl_stream.engine.engine import Engine
from icsl_stream.engine.store import MemoryStore
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.samples import Sample, schedule
from icsl_stream.messages.outputs import Alert
from icsl_stream.models.factory import local_backend, model_factory
from icsl_stream.settings import Settings

STEP_RECORDS = {"builtin": 4096, "tabpfn": 64}  # about half a second of work


@dataclass
class Result:
    events: int = 0
    predictions: int = 0
    fallbacks: int = 0
    accuracy: float | None = None
    events_per_cpu_second: float = 0.0
    alerts: list[Alert] = field(default_factory=list)


def backtest(
    samples: Iterable[Sample],
    settings: Settings,
    stream: str,
    delay: int = 0,
    on_progress: Callable[[Result], None] = lambda _: None,
) -> Result:
    own = settings.of_stream(stream)
    make_model = model_factory(lambda: local_backend(settings))
    make_model(stream, own)  # loads any weights now, outside the timing
    # Row numbers never come twice, so the ids of rows past the delay need not be kept.
    own = own.model_copy(update={"max_ids": delay + 1})
    store = MemoryStore()
    engine = Engine(store, settings.model_copy(update={"streams": {stream: own}}), make_model)

    result, started = Result(), time.process_time()
    records = schedule((Sample(features, label) for features, label, _ in samples), stream, delay)
    while batch := list(islice(records, STEP_RECORDS[own.model])):
        step = engine.step(batch)
        store.apply(step.changes)
        if step.outputs.dead_letters:
            raise IcslError(step.outputs.dead_letters[0].reason)
        counts, predictions = step.counts[stream], step.outputs.predictions
        result.events, result.accuracy = counts.events, counts.accuracy.value
        result.predictions += len(predictions)
        result.fallbacks += sum(prediction.status == "fallback" for prediction in predictions)
        result.alerts += [alert for alert in step.outputs.alerts if alert.kind != "waiting_cap"]
        result.events_per_cpu_second = counts.events / (time.process_time() - started)
        on_progress(result)
    return result
