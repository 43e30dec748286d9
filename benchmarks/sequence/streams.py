"""Accuracy on the suite: python -m benchmarks.sequence.streams DIR [CHECKPOINT ...]"""

from argparse import ArgumentParser
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from benchmarks.learners import SCORE_FROM
from benchmarks.suite import DELAYS, ROWS, STREAMS
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.models.networks.sequence.checkpoint import SHIPPED
from icsl_stream.settings import Settings


def accuracy(path, rows, delay, settings):
    result = backtest(
        SampleFile(path, limit=rows), settings, "default", delay, score_from=SCORE_FROM
    )
    if result.fallbacks:
        raise RuntimeError(f"{path.name}: the built-in model answered {result.fallbacks} events")
    return result.accuracy


def main(argv=None):
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("streams", type=Path, help="the folder that holds each NAME.csv.gz")
    parser.add_argument("checkpoints", nargs="*", type=Path, default=[SHIPPED])
    parser.add_argument("--only", nargs="+", default=STREAMS, metavar="NAME")
    parser.add_argument("--limit", type=int, default=ROWS)
    parser.add_argument("--delays", nargs="+", type=int, default=DELAYS)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args(argv)
    learners = {
        path.stem: Settings(model="sequence", checkpoint=path, device=arguments.device)
        for path in arguments.checkpoints
    } | {"Built-in": Settings()}

    with ProcessPoolExecutor(arguments.jobs, get_context("spawn")) as pool:
        runs = {
            (delay, name): [
                pool.submit(
                    accuracy, arguments.streams / f"{name}.csv.gz", arguments.limit, delay, s
                )
                for s in learners.values()
            ]
            for delay, name in product(arguments.delays, arguments.only)
        }
        for delay in arguments.delays:
            scores = {name: [run.result() for run in runs[delay, name]] for name in arguments.only}
            scores["mean"] = np.mean([*scores.values()], 0)
            rows = ([name, *map(percent, row)] for name, row in scores.items())
            print_table(f"Accuracy, delay {delay}", ["Stream", *learners], rows)


if __name__ == "__main__":
    main()
