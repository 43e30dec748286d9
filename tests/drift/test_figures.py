"""An alert's figures and its date, recomputed from the records."""

import re
from collections import Counter
from datetime import timedelta
from itertools import combinations

import numpy as np
import pytest

from benchmarks.alerts.detection import FEATURE_CHANGES, changed_features
from benchmarks.alerts.monitor_driver import MonitorDriver
from benchmarks.alerts.streams import categories, in_order_met
from examples.payments import START, Random, payment
from harness.driver import Driver, event, label, threshold_task
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.samples import Sample
from icsl_stream.settings import Settings

MINUTE_MS = 60_000
START_MS = 1_800_000_000_000


def assert_true_of_labels(alert, labels, predicted):
    """`labels` and `predicted` are the classes' names, by row."""
    figures, end = alert.figures, int(alert.id) + 1
    rows = np.arange(end)
    wrong = (labels != predicted)[:end]
    if alert.kind == "error_rise":
        own = rows if figures["class"] is None else rows[labels[:end] == figures["class"]]
        rows = rows[own[-figures["labels_now"]] :]
        own = own[-figures["labels_now"] :]
        assert figures["error_now"] == pytest.approx(wrong[own].mean(), abs=1e-5)
        assert f"over the last {len(own):,} labels" in alert.message
    elif alert.kind == "class_shift":
        rows = rows[-figures["labels_now"] :]
    elif alert.state == "resolved":
        rows = rows[-figures["labels_since"] :]
    else:
        assert labels.tolist().index(figures["classes"][0]["name"]) == figures["labels_before"]
        return
    if alert.state == "firing":
        assert int(figures["since_id"]) == rows[0]
    for each in figures["classes"]:
        own = np.flatnonzero(labels[:end] == each["name"])
        if "share_now" in each:
            assert each["share_now"] == pytest.approx(np.isin(rows, own).mean(), abs=1e-5)
            continue
        own = own[-each["labels_now"] :]
        assert each["recall_now"] == pytest.approx(1 - wrong[own].mean(), abs=1e-5)
        if figures["class"] is None:
            assert own.tolist() == rows[labels[rows] == each["name"]].tolist()


def test_the_figures_of_wild_labels_are_true():
    seen = Counter()
    for seed in range(12):
        random, labels, wrong = np.random.default_rng(seed), [], []
        shares, errors = np.array([4, 4, 1, 0.0]), np.full(4, 0.05)
        for _ in range(8):
            stretch = random.choice(4, random.integers(300, 5000), p=shares / shares.sum())
            labels += stretch.tolist()
            wrong += (random.random(len(stretch)) < errors[stretch]).tolist()
            changing = shares if random.random() < 0.35 else errors
            changing[random.integers(4, size=random.integers(1, 4))] = random.choice([0.05, 0.6])
        labels, wrong = in_order_met(np.array(labels))[0], np.array(wrong)
        names = np.array([*"abcd"])
        for alert in MonitorDriver(classes="abcd").labels(labels, wrong):
            if alert.figures.get("outcome") == "superseded":
                continue
            assert_true_of_labels(alert, names[labels], names[(labels + wrong) % 4])
            seen[alert.kind, alert.state, alert.figures.get("class") is None] += 1
    assert len(seen) == 8


def test_the_usual_figures_are_those_of_the_labels_before():
    random = np.random.default_rng(0)
    labels = np.append(0, random.random(3199) < 0.3)
    wrong = random.random(3200) < np.where(np.arange(3200) < 3008, 0.1, 0.6)
    figures = MonitorDriver().labels(labels, wrong)[0].figures
    before = slice(100, 100 + figures["labels_before"])
    assert 2900 < before.stop <= 3008
    assert figures["error_before"] == pytest.approx(wrong[before].mean(), abs=1e-5)
    for each in figures["classes"]:
        own = wrong[before][labels[before] == "ab".index(each["name"])]
        assert each["recall_before"] == pytest.approx(1 - own.mean(), abs=0.01)


def test_the_tutorials_error_rise_is_true_and_dated_by_its_events():
    random, published = Random(0), []
    rows = [payment(row, random, 1 if row < 5000 else 100) for row in range(5800)]
    times = [(row.pop("time") - START).total_seconds() + START_MS / 1000 for row in rows]
    labels = [row.pop("outcome") for row in rows]
    samples = [
        Sample({name: row[name] for name in ("amount", "km_from_home")}, outcome, time_s=time_s)
        for row, outcome, time_s in zip(rows, labels, times, strict=True)
    ]
    result = backtest(
        samples,
        Settings(thresholds={"fraud": 0.2}),
        "cards",
        timedelta(days=3),
        on_predictions=lambda predictions, *_: published.extend(p.label for p in predictions),
    )
    assert [alert.kind for alert in result.alerts[:2]] == ["feature_drift", "error_rise"]
    for alert in result.alerts[:2]:
        since = int(alert.figures["since_id"])
        assert abs(since - 5000) < (32 if alert.kind == "error_rise" else 128)
        assert alert.figures["since_ms"] == 1000 * times[since]
        assert str(np.datetime64(int(times[since]), "s")).replace("T", " ") in alert.message
    assert_true_of_labels(result.alerts[1], np.array(labels), np.array(published))


def late_alerts(labels, delays, rows=None, **settings):
    """An event comes each minute, and its label so many minutes later."""
    records = []
    for row, (value, delay) in enumerate(zip(labels, delays, strict=True)):
        time_ms = START_MS + row * MINUTE_MS
        records.append(event(row, rows[row] if rows else {"x": 1}, at=time_ms))
        records.append(label(row, value, at=time_ms + 1 + int(delay * MINUTE_MS)))
    driver = Driver(**settings)
    records = [record for record in records if record["at"] <= time_ms]
    driver.run(*sorted(records, key=lambda record: record["at"]))
    return driver.alerts


def test_live_alerts_about_late_labels_are_dated_by_their_events():
    random = np.random.default_rng(0)
    shares = np.where(np.arange(4500) < 2500, 0.1, 0.45)
    labels = np.where(random.random(4500) < shares, "yes", "no").tolist()
    labels[3000] = "odd"
    alerts = late_alerts(labels, [1000] * 4500, model="majority")
    dates = {a.kind: a.figures["since_id"] for a in alerts if a.state == "firing"}
    expected = {"error_rise": 2500, "class_shift": 2500, "new_class": 3000}
    assert dates == pytest.approx(expected, abs=64)
    for alert in alerts:
        assert alert.figures["since_ms"] == START_MS + alert.figures["since_id"] * MINUTE_MS


@pytest.mark.parametrize("seed", range(3))
def test_labels_that_come_in_any_order_date_a_change_by_the_newest(seed):
    rows, labels = threshold_task(4600, seed)
    labels[4000:] = ["up" if row["b"] > 0 else "down" for row in rows[4000:]]
    alerts = late_alerts(labels, np.random.default_rng(seed).exponential(700, 4600), rows)
    alert = next(alert for alert in alerts if alert.kind == "error_rise")
    assert 3950 < alert.figures["since_id"] < 4400


def test_a_class_whose_labels_come_later_than_the_others_dates_its_own_fall():
    rows, _ = threshold_task(6500)
    fraud = np.array([row["a"] > 1.5 for row in rows])
    for number, row in enumerate(rows):
        if row["a"] > 1.5:  # the gap leaves no stray error before the change to date it by
            row["a"] = row["a"] + 1 if number < 5000 else 2 - row["a"]
    labels = np.where(fraud, "fraud", "fine").tolist()
    alerts = late_alerts(labels, np.where(fraud, 1000, 0), rows)
    alert = next(a for a in alerts if a.kind == "error_rise" and a.id > 5000)
    assert abs(alert.figures["since_id"] - 5000) < 200


def test_the_figures_of_a_stall_are_true():
    delays = np.where(np.arange(2000) // 500 == 2, 10_000, 0)
    alert, follow_up = late_alerts(["yes"] * 2000, delays, model="majority")
    for each in (alert, follow_up):
        assert each.figures["since_id"] == 999
        assert each.figures["events_since"] == each.id - 999
        assert each.figures["silent_s"] == pytest.approx(60 * (each.id - 999), abs=0.01)
        assert each.figures["usual_pause_s"] == 60


def assert_true_of_values(alert, column, at):
    """The column changes from the row `at` on."""
    (figures,) = alert.figures["features"]
    change, count = figures["change"], figures["count_now"]
    assert re.search(rf"last {count:,} (values|events)", alert.message)
    assert alert.figures["events_since"] == alert.id + 1 - alert.figures["since_id"]
    column = column[: alert.id + 1]
    rows = np.arange(len(column))
    if change not in ("missing", "added", "removed"):
        rows = rows[~np.isnan(column)]
    bounds = re.search(r"values (?:above (\S+)|below (\S+)|between (\S+) and (\S+))", alert.message)
    measures = {
        "shift": lambda own: column[own].mean(),
        "unit": lambda own: np.exp(np.log(column[own]).mean()),
        "stuck": lambda own: np.mean(column[own] == column[own - 1]),
        "repeats": lambda own: np.mean(column[own] == column[own - 1]),
        "missing": lambda own: np.isnan(column[own]).mean(),
        "added": lambda own: 1 - np.isnan(column[own]).mean(),
        "removed": lambda own: 1 - np.isnan(column[own]).mean(),
        "new_categories": lambda own: 1 - np.isin(column[own], column[:at]).mean(),
        "spread": lambda own: np.mean(
            (column[own] > float(bounds[1] or bounds[3] or "-inf"))
            & (column[own] <= float(bounds[2] or bounds[4] or "inf"))
        ),
    }
    slack = 0.02 if change == "spread" else 0.005  # bounds are rounded, and hashes collide
    assert figures["now"] == pytest.approx(measures[change](rows[-count:]), rel=1e-5, abs=slack)
    before = measures[change](rows[rows < at])
    assert figures["before"] == pytest.approx(before, rel=0.1, abs=0.02)


@pytest.mark.parametrize("change", FEATURE_CHANGES)
def test_the_figures_of_a_lasting_change_in_a_feature_are_true(change):
    x, names, at = changed_features(0, change)
    assert_true_of_values(MonitorDriver(names).events(x)[0], x[:, 0], at)


@pytest.mark.parametrize(
    ("change", "length", "fault"),
    [
        ("missing", 60, lambda x: x * np.nan),
        ("repeats", 110, lambda x: x * 0),
        ("spread", 110, lambda x: x * 100),
        ("spread", 2000, lambda x: 20 + (x - 20) * np.tile([3, -3], 1000)),
        ("repeats", 2000, lambda x: x[::2].repeat(2)),
    ],
)
def test_the_figures_of_brief_and_subtle_changes_are_true(change, length, fault):
    x = np.random.default_rng(0).normal(20, 3, 5000)
    x[2048 : 2048 + length] = fault(x[2048 : 2048 + length])
    alert = MonitorDriver("a").events(x[:, None])[0]
    assert alert.figures["features"][0]["change"] == change
    assert_true_of_values(alert, x, 2048)


@pytest.mark.parametrize("share", [0.1, 1])
def test_the_figures_of_a_feature_with_gaps_are_true(share):
    random = np.random.default_rng(0)
    x = np.where(random.random(30_000) < share, random.normal(20, 3, 30_000), np.nan)
    x[:2000] = np.nan
    x[20_000:] += 6
    added, _, shift, *_ = MonitorDriver("a").events(x[:, None])
    assert_true_of_values(added, x, 2000)
    assert_true_of_values(shift, x, 20_000)


def test_the_figures_of_another_mix_are_those_of_one_group_of_categories():
    random = np.random.default_rng(0)
    shares = [0.25] * 4, [0.05, 0.05, 0.2, 0.7]
    x = np.concatenate([random.choice(4, 2000, p=each) for each in shares])
    alert = MonitorDriver(["text"]).events(categories(x)[:, None])[0]
    (figures,) = alert.figures["features"]
    latest = x[: alert.id + 1][-figures["count_now"] :]
    groups = [group for size in (1, 2, 3) for group in combinations(range(4), size)]
    pairs = [(len(group) / 4, np.isin(latest, group).mean().round(4)) for group in groups]
    assert (round(figures["before"] * 4) / 4, figures["now"]) in pairs
