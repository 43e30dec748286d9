"""Compares the memory strategies: their accuracy with the built-in model, and their own cost."""

import sys
import time
from itertools import islice
from statistics import fmean, geometric_mean
from typing import get_args

import numpy as np

from benchmarks.learners import READOUTS_ALONE, SCORE_FROM
from benchmarks.suite import DELAYS, STREAMS, suite_file
from benchmarks.tables import percent, print_table
from icsl_stream.constants import MemoryName
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.generator import drifting_payments
from icsl_stream.features.columns import Columns
from icsl_stream.memory.factory import PAPER_ROWS, make_memory
from icsl_stream.memory.rows import Rows
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.settings import Settings

STRATEGIES = [name for name in get_args(MemoryName) if name != "paper"]
SIZES = [(BuiltinModel.short_term_rows, BuiltinModel.long_term_rows), PAPER_ROWS]
WIDTHS = (30, 300)
REFRESHES = (250, 1)
TIMED_ROWS = 2000
DRIFT_ROWS = 48_000


def run(folder):
    for short, long in SIZES:
        compare(folder, short, long)
    compare_under_drift()


def compare(folder, short, long):
    results = {(name, delay): [] for name in STRATEGIES for delay in DELAYS}
    for stream in STREAMS:  # outermost, so that a busy spell of the machine slows all alike
        print(f"strategies: {stream}", file=sys.stderr)
        for (name, delay), of_streams in results.items():
            of_streams.append(_backtest(suite_file(folder, stream), name, short, long, delay))

    def row(name):
        runs = [results[name, delay] for delay in DELAYS]
        return [
            f"`{name}`",
            *(percent(fmean(result.accuracy for result in each)) for each in runs),
            *(f"{fmean(result.log_loss for result in each):.3f}" for each in runs),
            f"{geometric_mean(result.events_per_cpu_second for result in runs[0]):,.0f}",
        ]

    title = f"{short:,} + {long:,} rows"
    header = [f"{figure}, delay {delay}" for figure in ("Accuracy", "Log loss") for delay in DELAYS]
    print_table(title, ["Strategy", *header, "Events per CPU second"], map(row, STRATEGIES))
    for delay in DELAYS:
        by_stream = zip(STREAMS, *(results[name, delay] for name in STRATEGIES), strict=True)
        rows = ([stream, *(percent(r.accuracy) for r in each)] for stream, *each in by_stream)
        print_table(f"{title}, accuracy at delay {delay}", ["Stream", *STRATEGIES], rows)


def compare_under_drift():
    """On a generated stream whose rule changes for good, so that old rows mislead."""
    samples = list(islice(drifting_payments(), DRIFT_ROWS))
    rows = (
        [f"`{name}`", *(percent(_backtest(samples, name, *sizes, 0).accuracy) for sizes in SIZES)]
        for name in STRATEGIES
    )
    header = ["Strategy", *(f"{short:,} + {long:,} rows" for short, long in SIZES)]
    print_table("Accuracy under abrupt drift, delay 0", header, rows)


def _backtest(samples, name, short, long, delay):
    settings = Settings(memory=name, short_term_rows=short, long_term_rows=long, **READOUTS_ALONE)
    return backtest(samples, settings, "default", delay, score_from=SCORE_FROM)


def run_costs():
    cases = [(width, refresh) for width in WIDTHS for refresh in REFRESHES]
    header = ["Strategy", *(f"{width} features, refresh {refresh}" for width, refresh in cases)]
    for short, long in SIZES:
        rows = (
            [f"`{name}`", *(f"{microseconds(name, short, long, *case):,.0f}" for case in cases)]
            for name in STRATEGIES
        )
        print_table(f"CPU microseconds a label, {short:,} + {long:,} rows", header, rows)


def microseconds(name, short, long, width, refresh):
    """The CPU time to add a label to a full memory and make the context, without a model."""
    filling = short + 10 * long
    index = np.arange(filling + TIMED_ROWS)
    x = np.random.default_rng(0).normal(size=(len(index), width))
    rows = Rows(index, index, x[:, :10].argmax(1), x)
    columns = Columns([(str(at), False) for at in range(width)])
    memory = make_memory(name, short, long, columns)
    for start in range(0, filling, 250):
        memory.add(rows[start : start + 250])
    started = time.process_time()
    for start in range(filling, len(rows), refresh):
        memory.add(rows[start : start + refresh])
        memory.context_rows()
    return 1e6 * (time.process_time() - started) / TIMED_ROWS
