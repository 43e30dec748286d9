"""An error in the watch would stop a partition, so no stream may cause one."""

import json
from dataclasses import asdict

import numpy as np
import pytest

from benchmarks.alerts.rig import Rig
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
    assert_sound(Rig([*"abcd", "text_a", "text_b"]).events(x))


@pytest.mark.parametrize("seed", range(12))
def test_wild_labels_give_sound_alerts(seed):
    random, labels, wrong = np.random.default_rng(seed), [], []
    for length in [3000, 3000, *lengths(random, 10_000)]:
        shares = random.dirichlet(np.full(6, random.choice([0.01, 1])))
        labels += random.choice(6, length, p=shares).tolist()
        wrong += (random.random(length) < random.choice([0, 0.001, 0.5, 1])).tolist()
    assert_sound(Rig(classes="abcdef").labels(in_order_met(np.array(labels))[0], wrong))
