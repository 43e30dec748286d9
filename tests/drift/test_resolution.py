"""An alert is not resolved while its fault lasts, and does not hide others meanwhile."""

import numpy as np
import pytest

from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import categories

DAY_MS = 86_400_000


def firing(alerts, kind=None):
    return [a for a in alerts if a.state == "firing" and kind in (None, a.kind)]


def resolved(alerts, kind=None):
    return [a for a in alerts if a.state == "resolved" and kind in (None, a.kind)]


def changes(alerts):
    return [(f["name"], f["change"]) for a in firing(alerts) for f in a.figures["features"]]


class Labels:
    """A stream of labels and predictions, a stretch at a time."""

    def __init__(self, shares, seed=0):
        self.random, self.shares = np.random.default_rng(seed), shares
        self.monitors = MonitorDriver(classes="abc"[: len(shares)])
        self.monitors.predictions(range(len(shares)), range(len(shares)))

    def draw(self, count):
        return self.random.choice(len(self.shares), count, p=self.shares)

    def errors(self, count, rates):
        """`rates` has the error of each class, or one for all."""
        labels = self.draw(count)
        rates = np.broadcast_to(rates, len(self.shares))[labels]
        return self.monitors.labels(labels, self.random.random(count) < rates)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("usual", [0.05, 0.35])
def test_a_rise_to_guessing_stays_open_until_the_model_knows_something_again(usual, seed):
    stream = Labels([0.5, 0.5], seed)
    stream.errors(3000, usual)
    assert resolved(stream.errors(40_000, 0.5)) == []
    (follow_up,) = resolved(stream.errors(3000, usual))
    assert follow_up.figures["outcome"] == "ended"


@pytest.mark.parametrize("share", [0.002, 0.05])
@pytest.mark.parametrize("usual_false_alarms", [0.0005, 0.08])
def test_an_error_that_is_back_since_only_the_majority_is_predicted_has_not_ended(
    share, usual_false_alarms
):
    """With many false alarms, as under a threshold, the stream never beat the majority."""
    stream = Labels([1 - share, share])
    stream.errors(20_000, [usual_false_alarms, 0.2])
    assert firing(stream.errors(200, [0.9, 0.2]))
    assert resolved(stream.errors(30_000, [0, 1])) == []
    alerts = stream.errors(40_000, [usual_false_alarms, 0.2])
    assert len(resolved(alerts)) == len(firing(alerts))


def test_a_model_that_only_repeats_the_last_label_has_not_recovered():
    stream = Labels([0.5, 0.5])
    stream.errors(3000, 0.1)
    assert firing(stream.errors(200, 0.5), "error_rise")
    labels = (stream.random.random(20_000) < 0.05).cumsum() % 2
    assert resolved(stream.monitors.predictions(labels, np.roll(labels, 1)), "error_rise") == []


@pytest.mark.parametrize("recall", [0, 0.03])
@pytest.mark.parametrize("shares", [[0.49, 0.49, 0.02], [0.35, 0.35, 0.3]])
def test_a_class_that_is_no_longer_found_keeps_its_alert_open(shares, recall):
    stream = Labels(shares)
    stream.errors(5000, 0.1)
    alerts = stream.errors(40_000, [0.1, 0.1, 1 - recall])
    assert (len(firing(alerts)), resolved(alerts)) == (1, [])
    (follow_up,) = resolved(stream.errors(20_000, [0.1, 0.1, 0.5]))
    assert follow_up.figures["outcome"] == "new_normal"


def test_an_alert_that_stays_open_does_not_hide_the_loss_of_another_class():
    stream = Labels([0.4, 0.3, 0.3])
    stream.errors(3000, 0.05)
    stream.errors(8000, [0.05, 0.05, 1])
    _, second = stream.errors(300, [0.05, 1, 1])
    assert [each["name"] for each in second.figures["classes"]] == ["b"]


@pytest.mark.parametrize("share", [0.003, 0.1])
def test_each_burst_of_errors_is_reported_and_resolved_while_a_class_stays_lost(share):
    stream = Labels([0.5, 0.5 - share, share])
    stream.errors(20_000, 0.05)
    (lasting,) = stream.errors(10_000, [0.05, 0.05, 1])
    for _ in range(5):
        stream.errors(100, [0.5, 0.5, 1])
        alerts = stream.errors(5000, [0.05, 0.05, 1])
    assert [alert.state for alert in alerts[1:]] == ["firing", "resolved"] * 5
    assert lasting.figures["episode"] not in [alert.figures["episode"] for alert in alerts[1:]]


def test_alerts_that_cannot_be_resolved_neither_pile_up_nor_hide_the_next():
    stream = Labels([0.5, 0.5])
    stream.errors(3000, 0.05)
    for _ in range(10):
        stream.errors(6000, 0.5)
        alerts = stream.errors(6000, 0.9)
    assert firing(alerts)[-1].id > 100_000
    assert len(firing(alerts)) - len(resolved(alerts)) == 2
    assert {alert.figures["outcome"] for alert in resolved(alerts)} == {"superseded"}
    assert "error_rise-1" not in [alert.figures["episode"] for alert in resolved(alerts)]


FAULTS = {
    "removed": lambda x: x * np.nan,
    "missing": lambda x: np.where(np.arange(len(x)) % 3, x, np.nan),
    "stuck": lambda x: np.full(len(x), 17.0),
    "larger": lambda x: x * 100,
    "smaller": lambda x: x / 100,
}


def amounts(rows, width=2):
    return np.random.default_rng(0).lognormal(3, 0.4, (rows, width))


@pytest.mark.parametrize("fault", ["removed", "missing", "stuck"])
def test_an_alert_is_open_for_as_long_as_the_feature_is_missing_or_stuck(fault):
    x = amounts(70_000)
    x[2000:65_000, 0] = FAULTS[fault](x[2000:65_000, 0])
    alert, follow_up = MonitorDriver("ab").events(x, every_ms=60_000)
    assert changes([alert]) == [("a", fault)]
    assert follow_up.figures["outcome"] == "ended"
    assert 65_000 < follow_up.id < 66_200


def test_a_flag_that_is_stuck_is_no_new_normal_though_it_always_repeated_a_lot():
    x = np.random.default_rng(0).random((20_000, 1)) < 0.14
    x[3000:] = 0
    assert [alert.state for alert in MonitorDriver("a").events(x)] == ["firing"]


def test_numbers_that_give_way_to_one_word_are_no_new_normal():
    x = np.column_stack([amounts(20_000, 1), np.full(20_000, np.nan)])
    x[3000:] = np.nan, categories([1])[0]
    monitors = MonitorDriver()
    monitors.learner.columns.known += [("speed", False), ("speed", True)]
    assert [alert.state for alert in monitors.events(x)] == ["firing"]
    assert changes(monitors.alerts) == [("speed", "type")]


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize(("day", "length"), [(1440, 120), (1440, 400), (12_000, 4000)])
def test_every_night_of_an_outage_is_reported(fault, day, length):
    x, nights = amounts(13 * day), range(3 * day + 37, 13 * day, day)
    for night in nights:
        x[night : night + length, 0] = FAULTS[fault](x[night : night + length, 0])
    alerts = MonitorDriver("ab").events(x, every_ms=DAY_MS // day)
    for night in nights:
        assert any(night < alert.id < night + 400 for alert in firing(alerts))
    assert {a.figures["outcome"] for a in resolved(alerts) if a.id > nights[1]} == {"ended"}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("period", [600, 1500])
def test_a_feature_that_flaps_is_always_under_an_alert_and_raises_few(fault, period):
    x, starts = amounts(60_000), range(3000, 59_000, period)
    for start in starts:
        x[start : start + 300, 0] = FAULTS[fault](x[start : start + 300, 0])
    alerts = MonitorDriver("ab").events(x)
    assert len(firing(alerts)) <= 10
    for start in starts:
        so_far = [alert for alert in alerts if alert.id < start + 400]
        assert len(firing(so_far)) > len(resolved(so_far))


@pytest.mark.parametrize(
    ("first", "later", "expected"),
    [
        ("missing", "larger", "unit"),
        ("missing", "stuck", "stuck"),
        ("missing", "removed", "removed"),
        ("stuck", "removed", "removed"),
    ],
)
def test_an_alert_that_stays_open_does_not_hide_another_fault_of_its_feature(
    first, later, expected
):
    x = amounts(11_000)
    x[10_000:, 0] = FAULTS[later](x[10_000:, 0])
    x[2000:, 0] += 0 * FAULTS[first](x[2000:, 0])  # its gaps go on
    x[2000:10_000, 0] = FAULTS[first](x[2000:10_000, 0])
    assert changes(MonitorDriver("ab").events(x)) == [("a", first), ("a", expected)]


def test_a_feature_that_shares_the_alert_of_a_stuck_one_is_soon_watched_again():
    x = amounts(11_000)
    x[2000:, 0] = 17
    x[2000:, 1] *= 100
    x[10_000:, 1] *= 100
    alerts = MonitorDriver("ab").events(x)
    assert [len(alert.figures["features"]) for alert in alerts] == [2, 1]
    assert alerts[1].figures["features"][0]["factor"] == pytest.approx(100, rel=0.2)


def test_a_nightly_outage_does_not_use_up_the_alerts_of_other_features():
    x = amounts(20_000)
    x[(np.arange(20_000) % 1440 < 300) & (np.arange(20_000) > 2000), 0] = 17
    x[19_000:, 1] *= 100
    assert ("b", "unit") in changes(MonitorDriver("ab").events(x[:19_400], every_ms=60_000))


SEASONS = {
    "hour": lambda hours, noise: hours % 24 // 1,
    "text_hour": lambda hours, noise: categories(hours % 24 // 1),
    "weekday": lambda hours, noise: hours // 24 % 7,
    "is_night": lambda hours, noise: hours % 24 < 6,
    "temperature": lambda hours, noise: 15 + 6 * np.sin(hours * np.pi / 12) + noise,
    "sunlight": lambda hours, noise: np.sin((hours - 6) * np.pi / 12).clip(0) * np.exp(noise / 5),
}


@pytest.mark.parametrize("name", SEASONS)
@pytest.mark.parametrize("hourly", [60, 200])
def test_a_seasonal_feature_falls_quiet(name, hourly):
    hours = 7 + np.arange(20 * 24 * hourly) / hourly
    x = SEASONS[name](hours, np.random.default_rng(0).normal(size=len(hours)))
    alerts = MonitorDriver([name]).events(x[:, None], every_ms=3_600_000 // hourly)
    assert len(firing(alerts)) == len(resolved(alerts))
    assert [alert for alert in firing(alerts) if alert.id > len(x) * 0.7] == []
