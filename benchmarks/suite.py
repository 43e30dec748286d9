"""The main suite: accuracy and calibration on the first 20,000 rows of eleven real streams."""

import sys
from statistics import fmean

from benchmarks import learners
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.files.sample_file import SampleFile

ROWS = 20_000
STREAMS = ["airlines", "cover", "elec", "kdd99", "noaa", "outdoor", "ozone", "poker"]
STREAMS += ["posture_shuffled", "rialto_mixed", "spam"]
DELAYS = (0, 100)
LEARNERS = {
    "Ours": learners.ours,
    "Read-outs alone": learners.readouts_alone,
    "River ARF": learners.river_arf,
    "MOA ARF": learners.moa_arf,
    "MOA SRP": learners.moa_srp,
}


def suite_file(folder, stream):
    return SampleFile(folder / f"{stream}.csv.gz", limit=ROWS)


def run(folder):
    results = {}
    for stream in STREAMS:
        print(f"suite: {stream}", file=sys.stderr)
        file = suite_file(folder, stream)
        for delay in DELAYS:
            results |= {(name, stream, delay): run(file, delay) for name, run in LEARNERS.items()}

    def column(name, delay, figure):
        return [getattr(results[name, stream, delay], figure) for stream in STREAMS]

    def table(title, columns, form):
        rows = [
            *zip(STREAMS, *columns.values(), strict=True),
            ("mean", *map(fmean, columns.values())),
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
            ("Read-outs alone", "Read-outs alone", "log_loss"),
            ("ECE", "Ours", "ece"),
        ]
        for delay in DELAYS
    }
    table("Probabilities", losses, "{:.3f}".format)
