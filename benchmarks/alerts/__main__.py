"""The tables of docs/benchmarks/alerts.md: python -m benchmarks.alerts STREAMS_DIR"""

from argparse import ArgumentParser
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.alerts import cost, detection, modelled, quiet, real

PARTS = {
    "detection": detection.run,
    "quiet": quiet.run,
    "modelled_quiet": modelled.run_steady,
    "modelled_detection": modelled.run_changed,
    "real": lambda: real.run(arguments.streams),
    "cost": cost.run,
    "share": lambda: cost.run_share(arguments.streams),
}

parser = ArgumentParser(description=__doc__)
parser.add_argument("streams", type=Path, help="the folder that holds NAME.csv.gz for each stream")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
arguments = parser.parse_args()

with threadpool_limits(1):
    for part in arguments.only:
        PARTS[part]()
