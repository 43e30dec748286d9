"""Measures what a model loses by not seeing the labels that came since its last refresh."""

import sys
from dataclasses import replace
from statistics import fmean

import numpy as np

from benchmarks.learners import READOUTS_ALONE, SCORE_FROM
from benchmarks.suite import DELAYS, STREAMS, suite_file
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.memory.factory import PAPER_ROWS
from icsl_stream.models.builtin.model import BuiltinModel
from icsl_stream.models.protocol import Queries
from icsl_stream.settings import Settings

ROWS = 10_000
REFRESHES = (10, 50, 250, 1000)


class StaleModel(BuiltinModel):
    """The built-in model, made to answer from its context alone, as a cached network must."""

    def __init__(self, refresh):
        super().__init__()
        self._longest = refresh

    def refresh_interval(self, revision):
        """Sooner while the memory is small, or the start of a stream would swamp the result."""
        return min(self._longest, revision // 2 + 1)

    def predict(self, context, fresh, queries):
        none = np.zeros_like(queries.visible)
        return super().predict(context, [], Queries(queries.x, none, none - 1))


def run(folder):
    short, long = PAPER_ROWS
    settings = Settings(memory="dual", short_term_rows=short, long_term_rows=long, **READOUTS_ALONE)
    refreshes = (None, *REFRESHES)
    header = ["Stream", "Sees every label", *(f"Refresh {refresh:,}" for refresh in REFRESHES)]

    def accuracy(stream, delay, refresh):
        file = replace(suite_file(folder, stream), limit=ROWS)
        model = StaleModel(refresh) if refresh else BuiltinModel()
        return backtest(
            file, settings, "default", delay, score_from=SCORE_FROM, model=model
        ).accuracy

    for delay in DELAYS:
        print(f"staleness: delay {delay}", file=sys.stderr)
        columns = [[accuracy(stream, delay, each) for stream in STREAMS] for each in refreshes]
        rows = [*zip(STREAMS, *columns, strict=True), ("mean", *map(fmean, columns))]
        table = ([name, *map(percent, row)] for name, *row in rows)
        print_table(f"Accuracy with a stale context, delay {delay}", header, table)
