"""The tables of docs/benchmarks/builtin.md: python -m benchmarks STREAMS_DIR"""

import os
from argparse import ArgumentParser
from pathlib import Path

PARTS = ["operations", "ablations", "early-labels", "corrections", "suite", "whole", "unseen"]
PARTS += ["rare", "speed", "scale"]
NAMED_PARTS = ["strategies", "strategy-costs", "staleness", "blend"]  # for other pages

parser = ArgumentParser(description=__doc__)
parser.add_argument("streams", type=Path, help="the folder that holds NAME.csv.gz for each stream")
parser.add_argument("--only", nargs="+", choices=PARTS + NAMED_PARTS, default=PARTS)
arguments = parser.parse_args()

if hasattr(os, "sched_setaffinity"):  # before any library counts the cores
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

from benchmarks import (  # noqa: E402
    blend,
    corrections,
    operations,
    paper,
    rare,
    scale,
    speed,
    staleness,
    strategies,
    suite,
    unseen,
)

runs = {
    "operations": lambda: operations.run(arguments.streams),
    "ablations": lambda: operations.run_ablations(arguments.streams),
    "early-labels": operations.run_early_labels,
    "whole": lambda: paper.run_builtin(arguments.streams),
    "suite": lambda: suite.run(arguments.streams),
    "speed": lambda: speed.run(arguments.streams),
    "unseen": unseen.run,
    "rare": rare.run,
    "corrections": lambda: corrections.run(arguments.streams),
    "scale": scale.run,
    "strategies": lambda: strategies.run(arguments.streams),
    "strategy-costs": strategies.run_costs,
    "blend": lambda: blend.run(arguments.streams),
    "staleness": lambda: staleness.run(arguments.streams),
}
for part in arguments.only:
    runs[part]()
