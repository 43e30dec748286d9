"""The main suite: accuracy and calibration on the first 20,000 rows of eleven real streams."""

import sys
from statistics import fmean, geometric_mean

from benchmarks import learners
from benchmarks.tables import percent, print_table
from icsl_stream.evaluation.files.sample_file import SampleFile

ROWS = 20_000
STREAMS = ["airlines", "cover", "elec", "kdd99", "noaa", "outdoor", "ozone", "poker"]
STREAMS += ["posture_shuffled", "rialto_mixed", "spam"]
DELAYS = (0, 100)
LEARNERS = {
    "Ours": learners.ours,
    "Ridge blend": learners.ridge,
    "River ARF": learners.river_arf,
    "MOA ARF": learners.moa_arf,
    "MOA SRP": learners.moa_srp,
}


def suite_file(folder, stream):
    return SampleFile(folder / f"{stream}.csv.gz", limit=ROWS)


def run(folder, plot_path):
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
            ("Ridge blend's", "Ridge blend", "log_loss"),
            ("ECE", "Ours", "ece"),
        ]
        for delay in DELAYS
    }
    table("Probabilities", losses, "{:.3f}".format)
    if plot_path:
        timed = [name for name in LEARNERS if name != "Ridge blend"]
        plot(
            plot_path,
            accuracies,
            {name: column(name, 0, "events_per_cpu_second") for name in timed},
        )


def plot(path, accuracies, speeds):
    """Plots each learner's mean accuracy against its speed."""
    import matplotlib.pyplot as plt

    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "icsl", "font.size": 10}
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    for panel, (delay, of_learner) in zip(panels, accuracies.items(), strict=True):
        for name in [name for name in of_learner if name in speeds]:
            at = geometric_mean(speeds[name]), 100 * fmean(of_learner[name])
            panel.scatter(*at, s=70, color="#1f6feb" if name == "Ours" else "#6e7781", zorder=2)
            label = f"{name.replace('Ours', 'icsl-stream')}, {at[1]:.1f}"
            panel.annotate(label, at, xytext=(8, -3), textcoords="offset points")
        panel.set(title=f"Labels {delay} events late" if delay else "Labels at once", xscale="log")
        panel.set(xlabel="Events per CPU second (geometric mean)", xlim=(300, 150_000))
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
        panel.margins(y=0.1)
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Mean accuracy, %")
    figure.savefig(path, metadata={"Date": None, "Creator": None})
