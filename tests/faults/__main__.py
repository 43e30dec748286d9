"""Strike real workers on Apache Kafka with faults, and check that nothing is lost."""

import argparse
import os
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from tests.faults.run import Plan, run


def main():
    parser = argparse.ArgumentParser(
        "python -m tests.faults",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--faults", type=int, default=200, help="every kind comes before a repeat")
    parser.add_argument("--events", type=int, default=1_000_000, help="besides their labels")
    parser.add_argument("--workers", type=int, default=3, help="give or take one")
    parser.add_argument("--burst", type=int, default=7, help="how many faults overlap")
    parser.add_argument("--seed", type=int, default=0, help="fixes the input and the faults")
    plan = Plan(**vars(parser.parse_args()))

    for name in [name for name in os.environ if name.startswith("ICSL_")]:
        del os.environ[name]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no process is left behind
    folder = Path(tempfile.mkdtemp(prefix="icsl-faults-"))
    print(f"{plan}, with logs and data in {folder}", flush=True)
    if run(plan, folder).failures:
        sys.exit(f"The logs and data are kept in {folder}")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main()
