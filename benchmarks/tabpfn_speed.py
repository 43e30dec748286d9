"""Times the tabpfn model on one generated stream: python -m benchmarks.tabpfn_speed [EVENTS]

The architecture is full-size and the weights are random, which is enough for timing.
"""

import sys
import time
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from icsl_stream.evaluation.backtest import Result, backtest
from icsl_stream.evaluation.generator import drifting_payments
from icsl_stream.settings import Settings
from tests.support.checkpoint import save_random_checkpoint

MEMORY_FULL = 1000


def main(events: int) -> None:
    marks: list[tuple[int, float]] = []

    def mark(result: Result) -> None:
        if result.events >= MEMORY_FULL:
            marks.append((result.events, time.perf_counter()))

    with TemporaryDirectory() as folder:
        checkpoint = save_random_checkpoint(Path(folder) / "full.ckpt")
        samples = islice(drifting_payments(), MEMORY_FULL + events)
        result = backtest(samples, Settings(model="tabpfn", checkpoint=checkpoint), "s", 0, mark)
    (first, started), (last, ended) = marks[0], marks[-1]
    device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
    rate = (last - first) / (ended - started)
    print(f"{device}: {rate:,.0f} events/s, {result.fallbacks} fallbacks")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
