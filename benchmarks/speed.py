"""Measures events per CPU second on the suite's streams, with labels at once."""

import json
import subprocess
import sys
from statistics import geometric_mean

from benchmarks import learners
from benchmarks.suite import STREAMS, suite_file
from benchmarks.tables import print_table

IN_PYTHON = {
    "One at a time": learners.one_at_a_time,
    "River ARF": learners.river_arf,
    "MOA ARF": learners.moa_arf,
}


def command_speed(file):
    """In a process of its own, so that Java's threads and the peers' heap do not count."""
    arguments = ["evaluate", file.path, "--limit", str(file.limit), "--json"]
    output = subprocess.check_output([sys.executable, "-m", "icsl_stream", *arguments])
    return json.loads(output)["events_per_cpu_second"]


def run(folder):
    speeds = {}
    for stream in STREAMS:  # the learners take turns, so a slow spell hits them alike
        file = suite_file(folder, stream)
        others = (learner(file, 0).events_per_cpu_second for learner in IN_PYTHON.values())
        speeds[stream] = [command_speed(file), *others]
    speeds["mean"] = list(map(geometric_mean, zip(*speeds.values(), strict=True)))
    rows = ([stream, *map("{:,.0f}".format, row)] for stream, row in speeds.items())
    print_table("Events per CPU second", ["Stream", "`icsl evaluate`", *IN_PYTHON], rows)
