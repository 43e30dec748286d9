"""Measures events per CPU second on the suite's streams, with labels at once."""

import json
import subprocess
import sys
from statistics import fmean, geometric_mean

from benchmarks import learners
from benchmarks.suite import STREAMS, suite_file
from benchmarks.tables import percent, print_table

COMMAND, ONE_AT_A_TIME, PEER = "`icsl evaluate`", "One at a time", "River ARF"


def command(file, _delay):
    """In a process of its own, so that the peers' heap does not count."""
    arguments = ["evaluate", file.path, "--limit", str(file.limit), "--json"]
    arguments += ["--score-from", str(learners.SCORE_FROM)]
    result = json.loads(subprocess.check_output([sys.executable, "-m", "icsl_stream", *arguments]))
    return learners.Peer(result["accuracy"], None, None, result["events_per_cpu_second"])


LEARNERS = {
    COMMAND: command,
    ONE_AT_A_TIME: learners.one_at_a_time,
    PEER: learners.river_arf,
    "Hoeffding tree": learners.hoeffding_tree,
    "Vowpal Wabbit": learners.vowpal_wabbit,
}


def run(folder, plot_path=None):
    """Returns each learner's speed on each stream."""
    results = {name: [] for name in LEARNERS}
    for stream in STREAMS:  # the learners take turns, so a slow spell hits them alike
        for name, learner in LEARNERS.items():
            results[name].append(learner(suite_file(folder, stream), 0))
    speeds = {name: [each.events_per_cpu_second for each in own] for name, own in results.items()}
    means = [geometric_mean(own) for own in speeds.values()]
    accuracies = [fmean(each.accuracy for each in own) for own in results.values()]
    rows = [*zip(STREAMS, *speeds.values(), strict=True), ("mean", *means)]
    cells = [[stream, *map("{:,.0f}".format, row)] for stream, *row in rows]
    cells.append(["mean accuracy", *map(percent, accuracies)])
    print_table("Events per CPU second", ["Stream", *LEARNERS], cells)
    if plot_path:
        plot(plot_path, means, accuracies)
    return speeds


def plot(path, speeds, accuracies):
    from matplotlib import pyplot, rc_context, ticker

    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "icsl"}):
        figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
        for name, speed, accuracy in zip(LEARNERS, speeds, accuracies, strict=True):
            point = speed, 100 * accuracy
            axes.scatter(*point, color="C0" if name in (COMMAND, ONE_AT_A_TIME) else "gray")
            offset = 0, -14 if name == ONE_AT_A_TIME else 7
            axes.annotate(name.strip("`"), point, offset, textcoords="offset points", ha="center")
        axes.set(xscale="log", xlabel="Events per CPU second", ylabel="Mean accuracy, %")
        axes.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.xaxis.set_minor_locator(ticker.NullLocator())
        axes.margins(0.12)
        figure.savefig(path, metadata={"Date": None, "Creator": None})
