"""Accuracy, calibration and speed on the first 20,000 rows of eleven streams."""

import sys
from statistics import fmean, geometric_mean

from benchmarks import learners
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.files.sample_file import SampleFile

ROWS = 20_000
STREAMS = "airlines cover elec kdd99 noaa outdoor ozone poker posture_shuffled rialto_mixed spam"
DELAYS = (0, 100)
LEARNERS = {
    "Ours": learners.ours,
    "Ridge blend": learners.ridge,
    "River ARF": learners.river_arf,
    "MOA ARF": learners.moa_arf,
    "MOA SRP": learners.moa_srp,
}
SINGLY = "Ours, one at a time"


def run(folder, plot_path):
    streams, results = STREAMS.split(), {}
    for (
        stream
    ) in streams:  # all learners take turns, so a slow spell of the machine hits them alike
        print(f"suite: {stream}", file=sys.stderr)
        file = SampleFile(folder / f"{stream}.csv.gz", limit=ROWS)
        results[SINGLY, stream, 0] = learners.one_at_a_time(file, 0)
        for delay in DELAYS:
            results |= {(name, stream, delay): run(file, delay) for name, run in LEARNERS.items()}

    def column(name, delay, figure):
        return [getattr(results[name, stream, delay], figure) for stream in streams]

    def table(title, columns, form, mean=fmean):
        rows = [
            *zip(streams, *columns.values(), strict=True),
            ("mean", *map(mean, columns.values())),
        ]
        print_table(title, ["Stream", *columns], ([name, *map(form, row)] for name, *row in rows))

    accuracies = {}
    for delay in DELAYS:
        last = [
            baselines["last_label"].accuracy for baselines in column("Ours", delay, "baselines")
        ]
        accuracies[delay] = {name: column(name, delay, "accuracy") for name in LEARNERS}
        table(f"Accuracy, delay {delay}", accuracies[delay] | {"Last label": last}, percent)
    losses = {
        f"{title}, delay {delay}": column(name, delay, figure)
        for title, name, figure in [
            ("Log loss", "Ours", "log_loss"),
            ("Ridge blend's", "Ridge blend", "log_loss"),
            ("ECE", "Ours", "ece"),
        ]
        for delay in DELAYS
    }
    table("Probabilities", losses, "{:.3f}".format)
    timed = ["Ours", SINGLY, "River ARF", "MOA ARF", "MOA SRP"]
    speeds = {name: column(name, 0, "events_per_cpu_second") for name in timed}
    table("Events per CPU second, delay 0", speeds, "{:,.0f}".format, geometric_mean)
    if plot_path:
        from benchmarks.plot import plot

        plot(plot_path, accuracies, speeds)
