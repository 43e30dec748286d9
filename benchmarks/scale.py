"""Time and memory along a long stream, the size of a stream's state, and start-up."""

import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from harness.payments import moving_fraud
from icsl_stream import StreamClassifier
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.settings import Settings

DAYS, PAYMENTS_A_DAY = 500, 10_000
MARKS = [250_000, 500_000, 1_000_000, 2_000_000, 3_000_000, 4_000_000, 4_900_000]


def print_progress():
    """Prints the time and the peak RAM along a backtest. It reads /proc, so it needs Linux."""
    points = []

    def note(result):
        if len(points) < len(MARKS) and result.events >= MARKS[len(points)]:
            status = Path("/proc/self/status").read_text()
            peak_mb = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            points.append((result.events, time.process_time(), peak_mb))

    started = time.process_time()
    made = moving_fraud(DAYS, PAYMENTS_A_DAY, terminals=2000, compromised=15)
    samples = (sample._replace(label_time_s=None) for sample in made)
    backtest(samples, Settings(), "default", timedelta(days=7), note)
    costs = np.diff([started, *(p[1] for p in points)]) / np.diff([0, *(p[0] for p in points)])
    rows = (
        [f"{mark:,}", f"{1e6 * cost:.0f}", f"{point[2]:.0f}"]
        for mark, cost, point in zip(MARKS, costs, points, strict=True)
    )
    print_table(
        "Along a long stream", ["Up to event", "CPU microseconds an event", "Peak RAM, MB"], rows
    )


def state_megabytes():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 30)))
    model = StreamClassifier()
    model.learn_many(x, x.iloc[:, :10].idxmax(axis=1))
    with TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        return path.stat().st_size / 1e6


def help_seconds():
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "icsl_stream", "--help"], check=True, capture_output=True)
    return time.perf_counter() - started


def run():
    # In a process of its own, so that the peers' memory does not count.
    subprocess.run([sys.executable, "-m", __name__], check=True)
    print(f"\nState for 30 features and 10 classes: {state_megabytes():.1f} MB")
    print(f"icsl --help: {np.median([help_seconds() for _ in range(5)]):.2f} s")


if __name__ == "__main__":
    print_progress()
