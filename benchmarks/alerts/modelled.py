"""Measures false alerts and detection delays, with predictions from the built-in model."""

from collections import Counter
from itertools import count
from statistics import median

import numpy as np

from benchmarks.alerts.tasks import CHANGES, Task, changed, steady
from benchmarks.tables import print_table

FIRST_SEED = 10_000  # the constants in icsl_stream/drift were chosen on seeds below this one
STEADY_RUNS = {2000: 1000, 30_000: 100, 300_000: 4}  # rows, and how many runs have that many
CHANGED_RUNS = 5  # for each task and change
# For each: the task, the threshold of its last class, and the rows before and after the change.
TASKS = {
    "2 classes, weak signal": (Task(2, 1, None, 0), None, 4000, 2500),
    "2 classes, strong signal": (Task(2, 2.5, None, 0), None, 4000, 2500),
    "10 classes, labels 200 events late": (Task(10, 4, None, 200), None, 4000, 2500),
    "A 5% class, threshold 0.2, labels 400 events late": (Task(2, 2.5, 0.05, 400), 0.2, 8000, 5000),
    "A 1% class": (Task(2, 3, 0.01, 0), None, 15_000, 10_000),
    "A 0.2% class": (Task(2, 4, 0.002, 0), None, 35_000, 25_000),
}


def run_steady():
    header = ["Runs", "Rows each", "Threshold", "Events", "Alerts", "Per million", "Kinds"]
    rows = (row for size in STEADY_RUNS.items() for row in _steady_rows(*size))
    print_table("Steady streams with the model", [*header, "new_class"], rows)


def run_changed():
    header = ["Task", *CHANGES]
    rows = ([title, *_changed_cells(*way)] for title, way in TASKS.items())
    print_table(f"Median delay, and changes found of {CHANGED_RUNS}", header, rows)


def _steady_rows(rows, runs):
    """`new_class` is counted apart, since a rare class's first label rightly raises it."""
    by_threshold = {title: Counter() for title in ("None", "At the class's share", "A usual one")}
    for seed in range(FIRST_SEED, FIRST_SEED + runs):
        task, recording = steady(seed, rows)
        of_features = recording.feature_alerts()
        for kinds, threshold in zip(by_threshold.values(), task.thresholds, strict=True):
            alerts = of_features + recording.label_alerts(threshold)
            kinds.update(alert.kind for alert in alerts if alert.state == "firing")
    for title, kinds in by_threshold.items():
        new_classes = kinds.pop("new_class", 0)
        yield (
            *(f"{runs:,}", f"{rows:,}", title, f"{runs * rows:,}", str(kinds.total())),
            f"{1e6 * kinds.total() / (runs * rows):.1f}",
            ", ".join(f"{alerts} {kind}" for kind, alerts in kinds.most_common()),
            str(new_classes),
        )


def _changed_cells(task, threshold, before, after):
    seeds = count(FIRST_SEED)
    for change in CHANGES:
        delays = []
        for _ in range(CHANGED_RUNS):
            alerts = changed(next(seeds), task, change, before, after).label_alerts(threshold)
            rises = [a.id for a in alerts if (a.kind, a.state) == ("error_rise", "firing")]
            delays.append(min((at + 1 - before for at in rises if at >= before), default=np.inf))
        delay = f"{median(delays):,.0f}" if median(delays) < np.inf else "-"
        yield f"{delay} ({np.isfinite(delays).sum()})"
