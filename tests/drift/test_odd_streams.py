"""An error in a drift monitor would stop a partition, so no stream may cause one."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import FEATURES, categories, in_order_met

pytestmark = pytest.mark.filterwarnings("error")
NUMBERS = [make for name, make in FEATURES.items() if not name.startswith("text")]


def lengths(random, rows):
    return np.diff([0, *np.sort(random.integers(rows, size=random.integers(12))), rows])


def odd_numbers(random, rows):
    scale, offset = random.choice([0, 5e-324, 1e-200, 1e-9, 1, 1, -7, 1e24], 2)
    values = NUMBERS[random.integers(len(NUMBERS))](random, rows).astype(float)
    return offset + scale * (values.cumsum() if random.random() < 0.2 else values)


def odd_categories(random, rows):
    return categories(random.integers(9) + random.integers(random.choice([1, 3, 5000]), size=rows))


def odd_column(random, rows, make):
    stretches = [make(random, length).astype(float) for length in lengths(random, rows)]
    for stretch in stretches:
        stretch[random.random(len(stretch)) < random.choice([0, 0, 0, 0.5, 0.99, 1])] = np.nan
    return np.concatenate(stretches)


def assert_sound(alerts):
    assert alerts
    firing = set()
    for alert in alerts:
        json.dumps(asdict(alert), allow_nan=False)
        assert not {"nan", "inf"} & set(alert.message.split())
        assert (alert.figures["episode"] in firing) == (alert.state == "resolved")
        firing ^= {alert.figures["episode"]}


@pytest.mark.parametrize("seed", range(12))
def test_wild_features_give_sound_alerts(seed):
    random = np.random.default_rng(seed)
    makers = [odd_numbers] * 4 + [odd_categories] * 2
    x = np.column_stack([odd_column(random, 20_000, make) for make in makers])
    assert_sound(MonitorDriver([*"abcd", "text_a", "text_b"]).events(x))


@pytest.mark.parametrize("seed", range(12))
def test_wild_labels_give_sound_alerts(seed):
    random, labels, wrong = np.random.default_rng(seed), [], []
    for length in [3000, 3000, *lengths(random, 10_000)]:
        shares = random.dirichlet(np.full(6, random.choice([0.01, 1])))
        labels += random.choice(6, length, p=shares).tolist()
        wrong += (random.random(length) < random.choice([0, 0.001, 0.5, 1])).tolist()
    assert_sound(MonitorDriver(classes="abcdef").labels(in_order_met(np.array(labels))[0], wrong))


@pytest.mark.parametrize("seed", range(12))
def test_wild_streams_survive_renumbering_and_restarts(seed):
    random, monitors = np.random.default_rng(seed), MonitorDriver(classes=[])
    for turn in range(12):
        monitors.add_columns([f"number_{turn}", f"text_{turn}"])
        monitors.learner.classes.names += [f"a_{turn}", f"b_{turn}"]
        columns, classes = monitors.learner.columns.known, len(monitors.learner.classes.names)
        rows = int(random.integers(20, 4000))
        makers = [odd_categories if is_text else odd_numbers for _, is_text in columns]
        monitors.events(np.column_stack([odd_column(random, rows, make) for make in makers]))
        labels = random.choice(classes, rows, p=random.dirichlet(np.ones(classes)))
        errors = random.choice([0, 0.05, 0.05, 0.5, 1], classes)[labels]
        monitors.labels(
            [*range(classes), *labels], np.append([0] * classes, random.random(rows) < errors)
        )
        monitors.keep_columns(np.flatnonzero(random.random(len(columns)) < 0.7).tolist())
        monitors.keep_classes(np.flatnonzero(random.random(classes) < 0.7).tolist())
        monitors.restart()
    assert_sound(monitors.alerts)
