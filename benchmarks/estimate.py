"""How near `estimated_accuracy` is to the truth: python -m benchmarks.estimate STREAMS_DIR"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.suite import STREAMS, suite_file
from benchmarks.tables import percent, print_table
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.monitoring.scores import stored_scores
from icsl_stream.engine.state.transaction import MemoryStore
from icsl_stream.evaluation.samples import schedule
from icsl_stream.messages.inputs import Event
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings

ROWS = 12_000
WINDOW = 1000
FIRST = 3000


def errors(samples):
    """Labels are `WINDOW` events late, so the estimate covers just those that are outstanding.

    Gives the mean true accuracy, the estimate's mean and mean absolute error, and the mean
    absolute error of going by the rolling accuracy instead.
    """
    store = MemoryStore()
    settings = Settings()
    engine = Engine(store, settings, local_models(settings))
    batch = []
    found = []
    for record in schedule(samples, "s", WINDOW):
        batch.append(record)
        if isinstance(record, Event) and (events := int(record.id) + 1) % WINDOW == 0:
            step = engine.step(batch)
            batch = []
            store.apply(step.changes)
            if events >= FIRST:
                right = [p.label == samples[int(p.id)].label for p in step.outputs.predictions]
                rolling = stored_scores(store, "s")[0].summary()["rolling"]
                found.append((np.mean(right), rolling["estimated_accuracy"], rolling["accuracy"]))
    truth, estimate, known = np.array(found).T
    off = estimate - truth
    return truth.mean(), off.mean(), abs(off).mean(), abs(known - truth).mean()


def run(folder):
    rows = {}
    for stream in STREAMS:
        if len(samples := list(replace(suite_file(folder, stream), limit=ROWS))) >= FIRST:
            rows[stream] = errors(samples)
    rows["mean"] = np.mean(list(rows.values()), axis=0)
    header = ["Stream", "Accuracy", "Estimate's bias", "Its error", "Rolling accuracy's error"]
    table = ([name, *map(percent, row)] for name, row in rows.items())
    print_table(f"With labels {WINDOW:,} events late", header, table)


if __name__ == "__main__":
    run(Path(sys.argv[1]))
