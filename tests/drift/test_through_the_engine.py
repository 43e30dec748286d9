"""Drift alerts as the engine gives them."""

import struct
from dataclasses import asdict
from functools import cache
from itertools import islice, pairwise
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.driver import Driver, command, event, history, label, prequential, threshold_task
from icsl_stream.engine.state.transaction import Section
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.generator import CONCEPT_ROWS, FAULTY_ROWS, demo_payments
from icsl_stream.messages.outputs import AlertKind
from icsl_stream.settings import Settings
from tests.worker.test_end_to_end import assert_valid

KINDS = get_args(AlertKind)[:6]  # the others are operational


def quick_driver():
    return Driver(model="majority")


@cache
def troubled_records():
    random, records = np.random.default_rng(0), []
    for at in range(5400):
        features = {"x": random.normal(3 * (1000 < at < 1400)), "zone": f"z{random.integers(4)}"}
        features |= {"rare": random.normal()} if random.random() < 0.1 else {}
        features |= {"extra": random.lognormal()} if at > 1500 else {}
        classes = ["no"] * 9 + ["yes"] * (9 if 900 < at < 1300 else 1)
        classes = ["odd"] if at > 1700 and at % 200 == 0 else classes
        records.append(event(at, features, at=1000 * at + 1))
        if at >= 7 and not 2000 < at < 2300:
            records.append(label(at - 7, str(random.choice(classes)), at=1000 * at + 1))
    return records


@cache
def troubled_alerts():
    driver = quick_driver()
    driver.run(*troubled_records())
    return driver.alerts


def test_each_kind_fires_and_is_resolved_in_the_documented_form():
    alerts = troubled_alerts()
    episodes = [(alert.figures["episode"], alert.state) for alert in alerts]
    assert sorted(episodes) == [
        (f"{k}-1", s) for k in sorted(KINDS) for s in ("firing", "resolved")
    ]
    assert all(alert.figures["since_ms"] and alert.figures["since_id"] for alert in alerts)
    assert_valid("alert", [asdict(alert) for alert in alerts])


def test_a_reset_follows_up_the_alerts_that_are_firing():
    driver = quick_driver()
    driver.run(*troubled_records()[:4270], command("reset"))
    firing, resolved = (
        sorted(alert.figures["episode"] for alert in driver.alerts if alert.state == state)
        for state in ("firing", "resolved")
    )
    assert firing == resolved
    closed = {alert.kind for alert in driver.alerts if alert.figures.get("outcome") == "reset"}
    assert closed >= {"new_class", "schema_change", "labels_stalled"}
    assert_valid("alert", [asdict(alert) for alert in driver.alerts])


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 5000), st.integers(1, 40), st.booleans()), max_size=12))
def test_alerts_are_the_same_across_batches_and_restarts(runs):
    """Each run is a stretch of single records, and perhaps of restarts."""
    records, driver = troubled_records(), quick_driver()
    cuts = {at: restarts for start, size, restarts in runs for at in range(start, start + size)}
    for start, end in pairwise([0, *sorted(cuts), len(records)]):
        driver.run(*records[start:end])
        if cuts.get(end):
            driver.restart(model="majority")
    assert driver.alerts == troubled_alerts()


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        (lambda row: row | {"d": "new"}, {"d": "added"}),
        (lambda row: {"a": row["a"], "b": row["b"], "C": row["c"]}, {"C": "added", "c": "removed"}),
        (lambda row: row | {"b": f"{row['b']:.0f} EUR"}, {"b": "type"}),
    ],
)
def test_a_changed_schema_is_one_alert_and_needs_no_label(later, expected):
    rows, driver = threshold_task(1500)[0], quick_driver()
    driver.run(*(event(at, row if at < 1000 else later(row)) for at, row in enumerate(rows)))
    (alert,) = driver.alerts
    assert alert.kind == "schema_change"
    assert {each["name"]: each["change"] for each in alert.figures["features"]} == expected


def test_events_without_features_are_watched_too():
    driver = quick_driver()
    driver.run(*(event(at, {"a": 1} if at > 600 else {}) for at in range(900)))
    assert [alert.kind for alert in driver.alerts] == ["schema_change"]


def test_imported_classes_and_features_are_not_reported():
    (rows, labels), driver = threshold_task(2000), quick_driver()
    driver.run(*prequential(rows[:1000], labels[:1000]))
    driver.run(history([row | {"old": 1} for row in rows[:300]], ["gone"] * 300, first=5000))
    driver.run(*prequential(rows[1000:], ["gone", *labels[1001:]], 1000))
    assert driver.counts().labels_seen == 2300
    assert driver.alerts == []


def test_a_class_that_a_correction_brings_is_new():
    (rows, labels), driver = threshold_task(400), quick_driver()
    *records, last = prequential(rows, labels)
    driver.run(*records, label(17, "sideways"), last)
    assert [(a.kind, a.figures["since_id"]) for a in driver.alerts] == [("new_class", 17)]


@pytest.mark.parametrize("count", [1, 129, 1030, 1300])
def test_nothing_of_forgotten_events_stays_in_the_monitors(count):
    (rows, labels), driver = threshold_task(count), quick_driver()
    for row in rows[1000:]:
        row["a"] += 5
    rows[-1]["income"] = 123456.789
    ids = [f"person-{at}" for at in range(count)]
    for id, row, value in zip(ids, rows, labels, strict=True):
        driver.run(event(id, row), label(id, value))

    def stored():
        entries = driver.store.entries.items()
        return b"".join(
            value for key, value in entries if key[:1] in (Section.DRIFT, Section.STREAM)
        )

    assert b"person-" in stored()
    driver.run(command("forget", ids=ids))
    assert b"person-" not in stored()
    assert struct.pack("d", 123456.789) not in stored()


def test_the_state_is_small_and_most_of_it_is_seldom_written():
    driver, rows = quick_driver(), np.random.default_rng(0).normal(size=(2200, 100)).tolist()
    events = [
        event(at, dict(zip(map(str, range(100)), row, strict=True))) for at, row in enumerate(rows)
    ]
    driver.run(*events[:-1])
    before = dict(driver.store.entries)
    driver.run(events[-1])
    observer = {
        key: value for key, value in driver.store.entries.items() if key[:1] == Section.DRIFT
    }
    assert sum(map(len, observer.values())) < 100 * 1000
    assert sum(len(value) for key, value in observer.items() if value is not before[key]) < 100 * 25


def test_the_demo_stream_shows_a_changed_rule_and_a_changed_unit():
    result = backtest(islice(demo_payments(), FAULTY_ROWS.start + 500), Settings(), "s")
    rises = [each for each in result.alerts if (each.kind, each.state) == ("error_rise", "firing")]
    assert CONCEPT_ROWS < int(rises[0].id) < CONCEPT_ROWS + 300
    assert all(int(each.id) > FAULTY_ROWS.start for each in rises[1:])
    (drift,) = [each for each in result.alerts if each.kind == "feature_drift"]
    assert drift.figures["features"][0]["factor"] == pytest.approx(1000, rel=0.1)


@pytest.mark.parametrize(
    ("default", "stalls"), [({}, 1), ({"default_label": "ok", "default_after": 100}, 0)]
)
def test_labels_that_never_come_are_a_stall_unless_there_is_a_default(default, stalls):
    driver = Driver(model="majority", label_wait=300, **default)
    driver.run(*(event(at, {"x": at % 7}, at=1000 * at + 1) for at in range(1000)))
    assert [alert.kind for alert in driver.alerts] == ["labels_stalled"] * stalls
