"""What watching costs: the same records go in turns to learners with and without the watch."""

from contextlib import nullcontext
from time import process_time
from unittest.mock import patch

import numpy as np

from benchmarks.alerts.streams import features, names
from benchmarks.tables import print_table
from icsl_stream import StreamClassifier
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings


class Blind:
    def __init__(self, *_):
        pass

    event_came = label_came = answered = labelled = save = __init__


def engine():
    store, settings = MemoryStore(), Settings()
    inner = Engine(store, settings, local_models(settings))

    def run(rows):
        records = [r for id, x, y in rows for r in (Event("s", id, x), Label("s", id, y))]
        store.apply(inner.step(records).changes)

    return run


def backtest():
    """Without the reading and the scoring, which would make the watch look cheaper."""
    settings = Settings()
    pipeline = StreamPipeline(StateTransaction(MemoryStore()), "s", settings, BuiltinModel())

    def run(rows):
        for id, x, y in rows:
            pipeline.learn(id, pipeline.predict(id, x), y)
        pipeline.take_predictions()

    return run


def estimator():
    model = StreamClassifier()

    def run(rows):
        for _, x, y in rows:
            model.predict_proba_one(x)
            model.learn_one(x, y)

    return run


# What runs, the events in a step, and how many are timed.
WAYS = [
    ("Backtest", backtest, 256, 20_480),
    ("Engine", engine, 256, 20_480),
    ("Engine", engine, 1, 5120),
    ("Estimator", estimator, 1, 1024),
]
UNTIMED = 1024
STRETCH = 1024  # events in which the watch does all its kinds of work. The median one counts


def run():
    header = ["What runs", "Events a step", "Features", "µs an event without", "µs more", "Cost"]
    print_table("Cost", header, (_row(width, *way) for way in WAYS for width in (10, 500)))


def _row(width, title, make, size, events):
    rows = _rows(width, UNTIMED + (events if width < 100 else min(events, 5120)))
    learners, spent = [], np.zeros((2, (len(rows) - UNTIMED) // STRETCH))
    for context in (patch("icsl_stream.engine.pipeline.Watch", Blind), nullcontext()):
        with context:
            learners.append(make())
            learners[-1](rows[:UNTIMED])
    for turn, start in enumerate(range(UNTIMED, len(rows), size)):
        for which in (turn % 2, 1 - turn % 2):
            began = process_time()
            learners[which](rows[start : start + size])
            spent[which, turn * size // STRETCH] += process_time() - began
    without, extra = spent[0].mean(), np.median(spent[1] - spent[0])
    cells = [f"{1e6 * seconds / STRETCH:,.0f}" for seconds in (without, extra)]
    return title, str(size), str(width), *cells, f"{extra / (without + extra):.1%}"


def _rows(width, count):
    columns, x = names(width), features(np.random.default_rng(0), count, width).tolist()
    return [
        (
            str(at),
            {
                name: f"c{value:.0f}" if name.startswith("text") else value
                for name, value in zip(columns, row, strict=True)
                if value == value
            },
            bool(row[0] + row[2] > 20),
        )
        for at, row in enumerate(x)
    ]
