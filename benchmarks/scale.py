"""Time and memory along a long stream, the size of a stream's state, and start-up."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from icsl_stream import StreamClassifier
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.settings import Settings

MARKS = [20_000, 100_000, 200_000, 400_000, 800_000]


def print_progress(path):
    """Prints the time and the peak RAM along a backtest. It reads /proc, so it needs Linux."""
    points = []

    def note(result):
        if len(points) < len(MARKS) and result.events >= MARKS[len(points)]:
            status = Path("/proc/self/status").read_text()
            peak_mb = int(status.partition("VmHWM:")[2].split()[0]) / 1024
            points.append((result.events, time.process_time(), peak_mb))

    started = time.process_time()
    backtest(SampleFile(path), Settings(), "default", 0, note)
    costs = np.diff([started, *(p[1] for p in points)]) / np.diff([0, *(p[0] for p in points)])
    rows = (
        [f"{mark:,}", f"{1e6 * cost:.0f}", f"{point[2]:.0f}"]
        for mark, cost, point in zip(MARKS, costs, points, strict=True)
    )
    print_table("Along poker", ["Up to event", "CPU microseconds an event", "Peak RAM, MB"], rows)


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


def run(folder):
    # In a process of its own, which holds no peer.
    # In a process of its own, so that the peers' memory does not count.
    subprocess.run([sys.executable, "-m", __name__, folder / "poker.csv.gz"], check=True)
    print(f"\nState for 30 features and 10 classes: {state_megabytes():.1f} MB")
    print(f"icsl --help: {np.median([help_seconds() for _ in range(5)]):.2f} s")


if __name__ == "__main__":
    print_progress(Path(sys.argv[1]))
