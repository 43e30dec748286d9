"""The watch's share of a backtest's CPU time on real streams, which give it more to test."""

from pathlib import Path
from time import process_time
from unittest.mock import patch

from benchmarks.tables import print_table
from icsl_stream.engine.monitoring.drift import DriftObserver
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.settings import Settings

STREAMS = ["elec", "noaa", "cover", "kdd99", "outdoor", "spam"]


def share(path: Path) -> str:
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


def run(folder: Path) -> None:
    shares = [share(folder / f"{name}.csv.gz") for name in STREAMS]
    print_table("The watch's share of a backtest", STREAMS, [shares])
