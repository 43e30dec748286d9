"""Counts the false alerts on streams that do not change, or change only for the better."""

import numpy as np

from benchmarks.alerts import peers
from benchmarks.alerts.detection import SEEDS, label_alerts
from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import features, names
from benchmarks.tables import print_table

ROWS = 100_000
CHUNK = 10_000
PEER_ROWS = 20_000
# Seeds take these in turn: the classes' shares, and their error rates.
TASKS = [
    ([0.5, 0.5], [0.1, 0.1]),
    ([0.7, 0.3], [0.2, 0.6]),
    ([0.998, 0.002], [0.0005, 0.3]),
    ([0.1] * 10, [0.3] * 10),
]


def steady_labels(seed, rows, *, improving):
    random = np.random.default_rng(seed)
    (shares, errors) = TASKS[seed % len(TASKS)]
    labels = random.choice(len(shares), rows, p=shares)
    excess = 2 / (1 + np.arange(rows) / 1000) if improving else 0
    return labels, random.random(rows) < np.take(errors, labels) * (1 + excess)


def steady_features(seed, rows, width):
    random = np.random.default_rng([seed, width])
    monitors = MonitorDriver(names(width))
    for _ in range(rows // CHUNK):
        monitors.events(features(random, CHUNK, width))
    return monitors.alerts


def run():
    header = ["Stream", "Detector", "Events", "Alerts", "Per 100,000"]
    print_table("No change for the worse", header, _rows())


def _rows():
    for width in (10, 500):
        alerts = [alert for seed in SEEDS for alert in steady_features(seed, ROWS, width)]
        yield _row(f"{width} features", "Ours", ROWS, alerts)
    normal = [np.random.default_rng(seed).normal(size=(10, PEER_ROWS)) for seed in SEEDS]
    for name, peer in peers.FOR_FEATURES.items():
        alarms = [alarm for x in normal for values in x for alarm in peers.alarms(peer, values)]
        yield _row("10 standard normal features", name, PEER_ROWS, alarms)
    for title, improving in [("Labels, steady error", False), ("Labels, falling error", True)]:
        runs = [steady_labels(seed, ROWS, improving=improving) for seed in SEEDS]
        yield _row(title, "Ours", ROWS, [alert for run in runs for alert in label_alerts(*run)])
        for name, peer in peers.FOR_ERRORS.items():
            alarms = [alarm for _, wrong in runs for alarm in peers.alarms(peer, wrong)]
            yield _row("", name, ROWS, alarms)


def _row(stream, detector, rows, alerts):
    events = rows * len(SEEDS)
    return stream, detector, f"{events:,}", f"{len(alerts):,}", f"{1e5 * len(alerts) / events:,.2f}"
