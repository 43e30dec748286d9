"""Measures what the drift monitors cost, on generated streams and on real ones."""

from contextlib import nullcontext
from time import process_time
from unittest.mock import patch

import numpy as np

from benchmarks.alerts.streams import features, names
from benchmarks.tables import print_table
from icsl_stream import StreamClassifier
from icsl_stream.engine.engine import Engine
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.engine.pipeline import StreamPipeline
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.messages.inputs import Event, Label
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.factory import local_models
from icsl_stream.settings import Settings


class NoMonitors:
    """Stands in for `DriftObserver`, and does nothing."""

    def __init__(self, *_):
        pass

    event_came = label_came = answered = labelled = save = __init__

    def size_bytes(self):
        return 0


def engine():
    store = MemoryStore()
    settings = Settings()
    inner = Engine(store, settings, local_models(settings))

    def run(rows):
        records = [r for id, x, y in rows for r in (Event("s", id, x), Label("s", id, y))]
        store.apply(inner.step(records).changes)

    return run


def bare_pipeline():
    """A backtest without its reading and scoring, which would make the monitors look cheaper."""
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
CASES = [
    ("Backtest", bare_pipeline, 256, 20_480),
    ("Engine", engine, 256, 20_480),
    ("Engine", engine, 1, 5120),
    ("Estimator", estimator, 1, 1024),
]
UNTIMED = 1024
STRETCH = 1024  # events in which the monitors do all their kinds of work; the median stretch counts


def run():
    header = ["What runs", "Events a step", "Features", "µs an event without", "µs more", "Cost"]
    print_table("Cost", header, (_row(width, *case) for case in CASES for width in (10, 500)))


def _row(width, title, make, size, events):
    """Gives the same records in turn to a learner with the monitors and to one without."""
    rows = _rows(width, UNTIMED + (events if width < 100 else min(events, 5120)))
    learners = []
    spent = np.zeros((2, (len(rows) - UNTIMED) // STRETCH))
    for context in (patch("icsl_stream.engine.pipeline.DriftObserver", NoMonitors), nullcontext()):
        with context:
            learners.append(make())
            learners[-1](rows[:UNTIMED])
    for turn, start in enumerate(range(UNTIMED, len(rows), size)):
        for which in (turn % 2, 1 - turn % 2):
            began = process_time()
            learners[which](rows[start : start + size])
            spent[which, turn * size // STRETCH] += process_time() - began
    without = spent[0].mean()
    extra = np.median(spent[1] - spent[0])
    cells = [f"{1e6 * seconds / STRETCH:,.0f}" for seconds in (without, extra)]
    return title, str(size), str(width), *cells, f"{extra / (without + extra):.1%}"


def _rows(width, count):
    columns = names(width)
    x = features(np.random.default_rng(0), count, width).tolist()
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


REAL_STREAMS = ["elec", "noaa", "cover", "kdd99", "outdoor", "spam"]


def share(path):
    """The monitors' share of a backtest's CPU time. A real stream gives them more to test."""
    spent = []

    def timed(method):
        def run(*arguments):
            start = process_time()
            method(*arguments)
            spent.append(process_time() - start)

        return run

    with patch.multiple(
        DriftObserver,
        answered=timed(DriftObserver.answered),
        labelled=timed(DriftObserver.labelled),
    ):
        start = process_time()
        backtest(SampleFile(path, limit=20_000), Settings(), "s")
        return f"{sum(spent) / (process_time() - start):.1%}"


def run_share(folder):
    shares = [share(folder / f"{name}.csv.gz") for name in REAL_STREAMS]
    print_table("The drift monitors' share of a backtest", REAL_STREAMS, [shares])
