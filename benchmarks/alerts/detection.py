"""Measures how soon a change at a known row is found, and whether it is diagnosed rightly."""

from statistics import median

import numpy as np

from benchmarks.alerts import peers
from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import categories, in_order_met, steps
from benchmarks.tables import print_table

SEEDS = range(20)
AFTER = 3000
WIDTH = 20

# For each: the feature's name, its usual values, what becomes of them, and the right diagnosis.
FEATURE_CHANGES = {
    "Shift of 1 sd": ("x", lambda r, n: r.normal(20, 3, n), lambda r, x: x + 3, "shift"),
    "Shift of 0.5 sd": ("x", lambda r, n: r.normal(20, 3, n), lambda r, x: x - 1.5, "shift"),
    "Shift of 1 sd, skewed": ("x", lambda r, n: r.exponential(1, n), lambda r, x: x + 1, "shift"),
    "Unit, times 100": ("x", lambda r, n: r.lognormal(3, 1, n), lambda r, x: x * 100, "unit"),
    "Unit, pounds to kg": ("x", lambda r, n: r.normal(160, 30, n), lambda r, x: x / 2.2, "unit"),
    "Stuck at its mean": ("x", lambda r, n: r.normal(20, 3, n), lambda r, x: 20 + 0 * x, "stuck"),
    "Missing in 20%": (
        "x",
        lambda r, n: r.normal(20, 3, n),
        lambda r, x: np.where(r.random(len(x)) < 0.2, np.nan, x),
        "missing",
    ),
    "New category in 15%": (
        "text",
        lambda r, n: categories(r.integers(6, size=n)),
        lambda r, x: np.where(r.random(len(x)) < 0.15, categories([6 + r.integers(99)]), x),
        "new_categories",
    ),
    "Gone": ("x", lambda r, n: r.normal(20, 3, n), lambda r, x: x * np.nan, "removed"),
}


def run():
    header = ["Change", "Detector", "Found, of 20", "Median delay", "Longest", "Earlier alarms"]
    print_table("Labels", header, _label_rows())
    print_table(f"One of {WIDTH} features", [*header, "Named rightly"], _feature_rows())


def changed_features(seed, change):
    """The rows, the features' names, and the row from which the first feature has changed."""
    name, usual, changed, _ = FEATURE_CHANGES[change]
    random = np.random.default_rng(seed)
    at = int(random.integers(3000, 5000))
    x = random.normal(size=(at + AFTER, WIDTH))
    x[:, 0] = usual(random, len(x))
    x[at:, 0] = changed(random, x[at:, 0])
    return x, [name, *(f"other_{number}" for number in range(1, WIDTH))], at


def error_rise(seed, before=0.1, after=0.3):
    random = np.random.default_rng(seed)
    at = int(random.integers(3000, 5000))
    wrong = random.random(at + AFTER) < steps(before, after, at, at + AFTER)
    return random.integers(2, size=len(wrong)), wrong, at


def recall_fall(seed):
    """With 0.2% fraud, accuracy goes from 99.9% to 99.8%."""
    random = np.random.default_rng(seed)
    at = int(random.integers(40_000, 50_000))
    fraud = random.random(rows := at + 50_000) < 0.002
    return fraud, random.random(rows) < np.where(fraud, steps(0.15, 0.65, at, rows), 0.0007), at


def class_shift(seed):
    random = np.random.default_rng(seed)
    at = int(random.integers(3000, 5000))
    labels = random.random(at + AFTER) < steps(0.2, 0.4, at, at + AFTER)
    return labels, random.random(len(labels)) < 0.1, at


def label_alerts(labels, wrong):
    numbers, classes = in_order_met(labels)
    return MonitorDriver(classes=[str(name) for name in classes]).labels(numbers, wrong)


def _label_rows():
    for change, make, kind in [
        ("Error from 10% to 30%", error_rise, "error_rise"),
        ("Error from 10% to 20%", lambda seed: error_rise(seed, after=0.2), "error_rise"),
        ("Recall of a 0.2% class from 85% to 35%", recall_fall, "error_rise"),
        ("A class's share from 20% to 40%", class_shift, "class_shift"),
    ]:
        runs = [make(seed) for seed in SEEDS]
        ours = [(_firing(label_alerts(labels, wrong), kind), at) for labels, wrong, at in runs]
        yield change, "Ours", *_cells(ours)
        for name, peer in peers.FOR_ERRORS.items() if kind == "error_rise" else []:
            yield "", name, *_cells([(peers.alarms(peer, wrong), at) for _, wrong, at in runs])


def _feature_rows():
    for change, (name, *_, diagnosis) in FEATURE_CHANGES.items():
        runs = [changed_features(seed, change) for seed in SEEDS]
        found = [(MonitorDriver(names).events(x), at) for x, names, at in runs]
        said = [
            [(each["name"], each["change"]) for each in alerts[0].figures["features"]]
            for alerts, _ in found
            if alerts
        ]
        cells = _cells([(_firing(alerts), at) for alerts, at in found])
        yield change, "Ours", *cells, str(said.count([(name, diagnosis)]))
        for peer_name, peer in peers.FOR_FEATURES.items() if change == "Shift of 1 sd" else []:
            yield "", peer_name, *_cells([_peer_on_features(peer, x, at) for x, _, at in runs]), ""


def _peer_on_features(peer, x, at):
    """One detector for each standardised feature. Only the changed one can find the change."""
    changed, *others = ((x - x[:at].mean(0)) / x[:at].std(0)).T
    earlier = [alarm for values in others for alarm in peers.alarms(peer, values[:at])]
    return earlier + peers.alarms(peer, changed), at


def _firing(alerts, kind=None):
    return [a.id for a in alerts if a.state == "firing" and kind in (None, a.kind)]


def _cells(runs):
    later = [[alarm + 1 - at for alarm in alarms if alarm >= at] for alarms, at in runs]
    delays = [min(each, default=np.inf) for each in later]
    earlier = sum(alarm < at for alarms, at in runs for alarm in alarms)
    texts = [f"{delay:,.0f}" if delay < np.inf else "-" for delay in (median(delays), max(delays))]
    return str(sum(map(bool, later))), *texts, f"{earlier:,}"
