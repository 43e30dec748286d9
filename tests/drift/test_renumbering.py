"""Columns and classes that give up their places."""

from dataclasses import asdict

import numpy as np
import pytest

from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import categories, features, names, steps
from tests.worker.test_end_to_end import assert_valid


def outcomes(alerts):
    return [(alert.kind, alert.figures.get("outcome")) for alert in alerts]


@pytest.mark.parametrize("seed", range(8))
def test_the_columns_that_stay_are_watched_as_if_the_others_had_never_been(seed):
    random = np.random.default_rng(seed)
    x = features(random, 4000, 20)
    x[2500:, 10] *= 100
    x[3200::4, 15] = categories([77])
    kept = sorted({10, 15, *random.choice(20, 8).tolist()})
    cut = int(random.choice([20, 150, 1000, 2400]))
    monitors = MonitorDriver(names(20))
    monitors.events(x[:cut])
    monitors.keep_columns(kept)
    monitors.restart()
    expected = MonitorDriver([names(20)[column] for column in kept]).events(x[:, kept])
    assert len(expected) == 2
    assert monitors.events(x[cut:, kept]) == expected


def test_an_alert_ends_when_the_last_of_its_features_goes_and_no_name_is_kept():
    x = np.random.default_rng(0).normal(size=(3000, 3))
    x[2000:, :2] += 3
    monitors = MonitorDriver(["salary", "religion", "other"])
    (alert,) = monitors.events(x)
    assert b"salary" in monitors.restart()
    assert monitors.keep_columns([1, 2]) == [alert]
    assert b"salary" not in monitors.restart()
    _, follow_up = monitors.keep_columns([1])
    assert b"religion" not in monitors.restart()
    assert (follow_up.state, follow_up.figures["outcome"]) == ("resolved", "dropped")
    assert follow_up.figures["episode"] == alert.figures["episode"]
    assert "religion" not in str(follow_up)
    assert_valid("alert", [asdict(follow_up)])


def test_an_open_alert_follows_its_feature_to_a_new_place():
    x = np.random.default_rng(0).normal(size=(5000, 3))
    x[2000:3000, 1:] += 3
    monitors = MonitorDriver("abc")
    monitors.events(x[:2900])
    monitors.keep_columns([2])
    _, follow_up = monitors.events(x[2900:, 2:])
    assert follow_up.figures["outcome"] == "ended"
    assert [feature["name"] for feature in follow_up.figures["features"]] == ["c"]
    assert "'b'" not in follow_up.message


def test_keys_that_never_repeat_raise_nothing_and_hide_nothing():
    random = np.random.default_rng(0)
    monitors = MonitorDriver(["amount"])
    sizes = []
    for turn in range(8):
        monitors.add_columns(f"key_{turn}_{number}" for number in range(1000))
        amount = random.lognormal(3, 1, 500) * (100 if turn == 7 else 1)
        keys = np.where(np.eye(500).repeat(2, 1), 1, np.nan)
        monitors.events(np.column_stack([amount, keys]))
        monitors.keep_columns([0])
        sizes.append(len(monitors.restart()))
    (alert,) = monitors.alerts
    assert alert.id > 3500
    assert [feature["name"] for feature in alert.figures["features"]] == ["amount"]
    assert max(sizes) < 3000


@pytest.mark.parametrize("kept", [[], [1, 3], [3]])
def test_the_monitors_may_know_fewer_columns_and_classes_than_are_kept(kept):
    random = np.random.default_rng(0)
    monitors = MonitorDriver("abcd", classes="abcd")
    monitors.keep_columns([0, 1, 2, 3])
    monitors.keep_classes([0, 1, 2, 3])
    monitors.events(random.normal(size=(200, 2)))
    monitors.labels(np.arange(50) % 2, np.zeros(50))
    monitors.keep_columns(kept)
    monitors.keep_classes(kept)
    monitors.add_columns("e")
    monitors.learner.classes.names += "ef"
    monitors.restart()
    monitors.events(random.normal(size=(1000, len(kept) + 1)))
    assert monitors.labels(np.arange(1000) % 2, np.zeros(1000)) == []


def test_the_classes_that_stay_keep_their_baselines():
    random = np.random.default_rng(0)
    labels = np.concatenate([[0, 1, 2], 1 + (random.random(6000) < 0.05)])
    rates = np.where(labels == 2, steps(0.1, 0.9, 5000, len(labels)), 0.05)
    wrong = random.random(len(labels)) < rates
    monitors = MonitorDriver(classes=["typo", "fine", "fraud"])
    monitors.labels(labels[:5000], wrong[:5000])
    monitors.keep_classes([1, 2])
    monitors.restart()
    (alert,) = monitors.labels(labels[5000:] - 1, wrong[5000:])
    assert alert.figures["class"] == "fraud"
    assert alert.figures["labels_before"] > 100


def test_the_alerts_of_a_class_end_when_it_goes():
    random = np.random.default_rng(0)
    labels = np.concatenate([np.arange(1000) % 2, random.choice(3, 2900, p=[0.47, 0.47, 0.06])])
    rates = np.where(labels == 2, steps(0.05, 1, 3000, len(labels)), 0.1)
    monitors = MonitorDriver(classes=["a", "b", "secret"])
    monitors.labels(labels, random.random(len(labels)) < rates)
    assert outcomes(monitors.alerts) == [("new_class", None), ("error_rise", None)]
    follow_ups = monitors.keep_classes([0, 1])[2:]
    assert sorted(outcomes(follow_ups)) == [("error_rise", "dropped"), ("new_class", "dropped")]
    assert "secret" not in str(follow_ups)
    assert b"secret" not in monitors.restart()
    assert len(monitors.labels(np.arange(5000) % 2, random.random(5000) < 0.1)) == 4


@pytest.mark.parametrize(("predicted", "kinds"), [(-1, []), (-2, ["error_rise"])])
def test_a_predicted_class_that_has_gone_was_wrong_unlike_no_prediction(predicted, kinds):
    labels = np.arange(2200) % 2
    alerts = MonitorDriver().predictions(
        labels, np.where(np.arange(2200) < 2000, labels, predicted)
    )
    assert [alert.kind for alert in alerts] == kinds
