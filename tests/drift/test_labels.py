from statistics import median

import numpy as np
import pytest

from benchmarks.alerts import detection
from benchmarks.alerts.detection import label_alerts
from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.quiet import steady_labels
from benchmarks.alerts.streams import steps


def draws(*stretches, seed=0):
    rates = np.concatenate([np.broadcast_to(rate, count) for rate, count in stretches])
    return np.random.default_rng(seed).random(len(rates)) < rates


def error_alerts(*stretches):
    wrong = draws(*stretches)
    return label_alerts(draws((0.5, len(wrong)), seed=1), wrong)


def test_a_rise_from_10_to_30_percent_is_reported_once_within_a_median_of_150_labels():
    delays = []
    for seed in range(20):
        labels, wrong, at = detection.error_rise(seed)
        (alert,) = label_alerts(labels[: at + 2000], wrong[: at + 2000])
        assert alert.figures["error_before"] == pytest.approx(0.1, abs=0.02)
        assert alert.figures["error_now"] > 0.16
        delays.append(alert.id - at)
    assert min(delays) > 0
    assert median(delays) <= 150


@pytest.mark.parametrize("seed", [1, 7])  # 7 starts with a row of misses
def test_a_fall_in_the_recall_of_a_rare_class_shows_at_high_accuracy(seed):
    fraud, wrong, at = detection.recall_fall(seed)
    alert = label_alerts(fraud, wrong)[0]
    assert 1 - wrong[at:].mean() == pytest.approx(0.998, abs=0.0006)
    assert (alert.kind, alert.figures["class"]) == ("error_rise", "True")
    assert 0 < fraud[at : alert.id].sum() < 30
    assert alert.message.startswith("The recall of 'True' fell from ")


def test_an_open_alert_of_one_class_does_not_hide_a_general_rise():
    fraud = draws((0.01, 20_000))
    rates = np.where(fraud, steps(0.1, 0.9, 10_000, 20_000), steps(0.02, 0.3, 14_000, 20_000))
    first, second, *_ = label_alerts(fraud, draws((rates, 20_000), seed=1))
    assert (first.figures["class"], second.figures["class"]) == ("True", None)
    assert 14_000 < second.id < 14_100


@pytest.mark.parametrize(("later", "outcome"), [(0.1, "ended"), (0.3, "new_normal")])
def test_the_follow_up_says_where_the_error_has_gone(later, outcome):
    alert, follow_up = error_alerts((0.1, 3000), (0.4, 600), (later, 10_000))
    assert (follow_up.state, follow_up.figures["outcome"]) == ("resolved", outcome)
    assert follow_up.figures["episode"] == alert.figures["episode"]
    assert follow_up.figures["error_now"] == pytest.approx(later, abs=0.05)


def test_each_of_many_bursts_of_errors_is_reported():
    alerts = error_alerts(*[(0.05, 4700), (0.5, 300)] * 8)
    assert [alert.id // 5000 for alert in alerts if alert.state == "firing"] == list(range(8))


@pytest.mark.parametrize("improving", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_steady_or_falling_error_raises_no_alert(seed, improving):
    assert label_alerts(*steady_labels(seed, 30_000, improving=improving)) == []


def test_a_rise_is_measured_from_where_the_error_had_fallen_to():
    (alert,) = error_alerts((0.4, 5000), (0.05, 3000), (0.25, 500))
    assert alert.id > 8000
    assert alert.figures["error_before"] == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize(("before", "after"), [(0.2, 0.5), (0.03, 0.003)])
def test_a_class_shift_names_the_rarer_class(before, after):
    labels = draws((before, 5000), (after, 2500))
    alert = label_alerts(labels, draws((0.1, len(labels)), seed=1))[0]
    (shift,) = alert.figures["classes"]
    assert (alert.kind, alert.id > 5000) == ("class_shift", True)
    assert shift["name"] == "True"
    assert shift["share_before"] == pytest.approx(before, rel=0.2)
    assert (shift["share_now"] > before) == (after > before)


def test_chargebacks_that_come_in_a_batch_every_night_stop_paging():
    fraud = np.tile(np.arange(5000) >= 4900, 20)
    alerts = label_alerts(fraud, draws((np.where(fraud, 0.5, 0.005), len(fraud))))
    assert max(alert.id for alert in alerts) < 40_000


def test_a_new_class_is_reported_at_its_first_label_and_is_no_class_shift():
    labels = np.random.default_rng(1).integers(steps(2, 3, 5000, 9000))
    alert, follow_up = label_alerts(labels, draws((0.1, 9000)))
    assert (alert.kind, alert.id) == ("new_class", labels.tolist().index(2))
    assert follow_up.figures["episode"] == alert.figures["episode"]
    assert follow_up.figures["classes"] == [{"name": "2", "share_now": pytest.approx(0.33, 0.1)}]


def test_many_new_classes_share_a_few_alerts():
    labels = np.concatenate([np.arange(1000) % 2, np.arange(2000) % 50])
    alerts = label_alerts(labels, np.zeros(len(labels)))
    assert [len(a.figures["classes"]) for a in alerts if a.kind == "new_class"] == [1, 20]
    assert "and 43 more" in alerts[-1].message


@pytest.mark.parametrize(("confidence", "kinds"), [(0.11, []), (0.9, ["error_rise"])])
def test_a_flood_of_one_class_is_reported_unless_it_only_just_passes_a_threshold(confidence, kinds):
    """The model has shown no skill, so it could have leant that far."""
    labels, floods = draws((0.1, 4000)), np.arange(4000) >= 3700
    labels[0] = False
    alerts = MonitorDriver().predictions(labels, floods, np.where(floods, confidence, 0.91))
    assert [alert.kind for alert in alerts] == kinds
