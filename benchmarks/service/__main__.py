"""The worker's speed, latency and size on Kafka: python -m benchmarks.service STREAMS_DIR"""

from argparse import ArgumentParser
from importlib import import_module
from pathlib import Path

from benchmarks.service.bench import started_bench
from benchmarks.service.latency import warm_broker

PARTS = ["plumbing", "builtin", "interleaving", "latency", "fairness", "workers"]
PARTS += ["streams", "history", "keys", "waiting", "formats"]

parser = ArgumentParser(description=__doc__)
parser.add_argument("streams", type=Path, help="the folder that holds NAME.csv.gz for each stream")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
parser.add_argument("--brokers", metavar="HOST:PORT", help="default: start Apache Kafka")
parser.add_argument("--scale", type=float, default=1, metavar="FACTOR", help="of the input's size")
parser.add_argument(
    "--quix-python",
    type=Path,
    help="an interpreter that has peers/requirements.txt; default: install one in the user's cache",
)
arguments = parser.parse_args()

with started_bench(
    arguments.streams, arguments.brokers, arguments.scale, arguments.quix_python
) as bench:
    if {"latency", "fairness"}.intersection(arguments.only):
        warm_broker(bench)
    for part in arguments.only:
        import_module(f"benchmarks.service.{part}").run(bench)
