"""The worker's speed, latency and size on Kafka: python -m benchmarks.service STREAMS_DIR"""

from argparse import ArgumentParser
from contextlib import nullcontext
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.service.bench import Bench
from harness.broker import apache_kafka
from harness.processes import free_port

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

with TemporaryDirectory() as folder:
    given = arguments.brokers
    with nullcontext(given) if given else apache_kafka(Path(folder), free_port()) as brokers:
        bench = Bench(brokers, arguments.streams, arguments.scale, arguments.quix_python)
        for part in arguments.only:
            import_module(f"benchmarks.service.{part}").run(bench)
