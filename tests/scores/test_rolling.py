import json

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from harness.driver import Driver, event, history, label, prequential, threshold_task
from harness.processes import ROOT
from icsl_stream.engine.monitoring.scores import stored_scores
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.transaction import Section
from icsl_stream.errors import StoredFormatError
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.scores.history import MAX_POINTS, Point, ScoreHistory
from icsl_stream.scores.rolling import RollingScores, Window


def rolling(driver):
    return stored_scores(driver.store, "default")[0].summary()["rolling"]


def points(driver):
    return unpack(stored_scores(driver.store, "default")[1], ScoreHistory).points


def noisy_task(count, noise, seed=0):
    rows, _ = threshold_task(count, seed)
    shifts = np.random.default_rng(seed + 1).normal(0, noise, count)
    return rows, ["up" if row["a"] + s > 0 else "down" for row, s in zip(rows, shifts, strict=True)]


def test_rolling_scores_equal_scikit_learns_over_their_stated_windows():
    rows, truth = noisy_task(1450, 0.7)
    driver = Driver()
    predicted = [each.label for each in driver.run(*prequential(rows, truth))]
    scores, latest = rolling(driver), slice(-950, None)
    assert scores["labels"] == 950
    assert scores["accuracy"] == pytest.approx(
        metrics.accuracy_score(truth[latest], predicted[latest]), abs=1e-6
    )
    assert scores["baseline_accuracy"] == pytest.approx(
        metrics.accuracy_score(truth[latest], truth[-951:-1]), abs=1e-6
    )
    pairs = list(zip(truth, predicted, strict=True))
    for name, own in scores["classes"].items():
        found = [p == name for t, p in pairs if t == name][-own["labels"] :]
        right = [t == name for t, p in pairs if p == name][-own["predictions"] :]
        assert 100 < len(found) <= 200
        assert (own["recall"], own["precision"]) == pytest.approx(
            (np.mean(found), np.mean(right)), abs=1e-6
        )
        assert (own["label_share"], own["predicted_share"]) == pytest.approx(
            (truth.count(name) / 1450, predicted.count(name) / 1449), abs=1e-6
        )
    recalls = [own["recall"] for own in scores["classes"].values()]
    assert scores["balanced_accuracy"] == pytest.approx(np.mean(recalls), abs=2e-6)
    assert [point.wrong for point in points(driver)] == [
        sum(t != p for t, p in pairs[start : start + 100]) for start in range(100, 1400, 100)
    ]
    whole = driver.counts().summary() | stored_scores(driver.store, "default")[0].summary()
    schema = json.loads((ROOT / "topics/schemas/score.json").read_text())
    jsonschema.validate({"stream": "default"} | whole, schema)
    assert set(whole) == set(schema["properties"]) - {"stream"}


@pytest.mark.parametrize("noise", [0.1, 0.7, 3])
def test_the_estimate_is_near_the_accuracy_that_outstanding_labels_will_show(noise):
    rows, truth = noisy_task(3000, noise)
    driver = Driver()
    driver.run(*prequential(rows[:2000], truth[:2000]))
    driver.run(*(event(id, rows[id]) for id in range(2000, 3000)))
    estimate = rolling(driver)["estimated_accuracy"]
    driver.run(*(label(id, truth[id]) for id in range(2000, 3000)))
    accuracy = rolling(driver)["accuracy"]
    standard_error = (accuracy * (1 - accuracy) / 1000) ** 0.5
    assert estimate == pytest.approx(accuracy, abs=3 * standard_error)


def test_a_fall_in_the_recall_of_a_rare_class_shows_although_accuracy_hardly_moves():
    scores = RollingScores()
    scores.name_classes(["genuine", "fraud", "typo"])
    scores.add_labels([EventState(row=0, label=2, predicted=0)])
    entries = [EventState(row=row) for row in range(1, 150_001)]
    for entry in entries:
        entry.label, entry.last_label = int(entry.row % 500 == 0), 0
        entry.predicted = entry.label * (entry.row <= 100_000)
    scores.add_to_mix(entries)
    scores.add_labels(entries)
    summary = scores.summary()["rolling"]
    fraud = summary["classes"]["fraud"]
    assert summary["accuracy"] == summary["baseline_accuracy"] > 0.997
    assert (fraud["recall"], fraud["labels"], fraud["precision"]) == (0.5, 200, 1)
    assert fraud["label_share"] == pytest.approx(0.002, abs=2e-4)
    assert summary["balanced_accuracy"] == 0.75  # the typo has gone from it
    assert len(pack(scores)) < 500


def test_corrections_move_every_score_and_can_be_taken_back():
    driver = Driver(model="majority")
    driver.run(*prequential([{"x": 1}] * 350, ["genuine"] * 350))
    before = rolling(driver), points(driver)
    driver.run(*(label(id, "fraud") for id in (5, 250, 340)))
    scores = rolling(driver)
    assert scores["accuracy"] == scores["baseline_accuracy"] == pytest.approx(248 / 250, abs=1e-6)
    assert (scores["classes"]["fraud"]["labels"], scores["balanced_accuracy"]) == (2, 0.5)
    assert [(p.wrong, p.baseline_wrong) for p in points(driver)] == [(0, 0), (1, 1)]
    driver.run(*(label(id, "genuine") for id in (5, 250, 340)))
    assert (rolling(driver), points(driver)) == before


@settings(max_examples=15)
@given(st.integers(0, 1000), st.lists(st.integers(1, 1100), max_size=12))
def test_scores_do_not_depend_on_batching_or_restarts(seed, cuts):
    random, records = np.random.default_rng(seed), []
    for id in range(450):
        records.append(event(id, {"x": id}, at=10 * id + 1))
        for late in random.integers(0, 60, size=random.integers(1, 3)).tolist():
            records.append(label(id - late, int(random.poisson(0.6)), at=10 * id + 2))
    whole, pieces = Driver(model="majority"), Driver(model="majority")
    whole.run(*records)
    edges = [0, *sorted(cuts), len(records)]
    for number, start in enumerate(edges[:-1]):
        pieces.run(*records[start : edges[number + 1]])
        if number % 2:
            pieces.restart(model="majority")
    assert whole.counts().corrections > 50
    assert stored_scores(pieces.store, "default")[0].summary() == (
        stored_scores(whole.store, "default")[0].summary()
    )
    assert points(pieces) == points(whole)


@given(st.lists(st.tuples(st.integers(0, 30), st.booleans()), max_size=60))
def test_a_window_counts_just_the_items_in_its_reach_in_whatever_order_they_come(changes):
    class Small(Window):
        BLOCK = 3

    window, held = Small(), {}
    for place, outcome in changes:
        if place in held:
            window.amend(place, held.pop(place), -1)
        else:
            window.amend(place, held.setdefault(place, outcome), 1)
    reached = [outcome for place, outcome in held.items() if place >= window.since]
    assert window.counts(2) == [reached.count(False), reached.count(True)]


def test_a_long_history_stays_small_loses_no_label_and_is_finest_at_its_end():
    history = ScoreHistory()
    for number in range(1, 5001):
        history.add(Point(100 * number, 1_800_000_000_000 + number, 100, 7, 9, 930))
    sizes = [point.labels for point in history.points]
    assert (len(sizes), sum(sizes), sizes[-1]) == (MAX_POINTS, 500_000, 100)
    assert max(sizes) < 50_000
    assert {(100 * p.wrong / p.labels, p.balanced) for p in history.points} == {(7, 930)}
    assert len(pack(history)) < 2200


def test_a_step_writes_only_the_scores_that_it_changed():
    driver = Driver(model="majority")
    driver.run(*prequential([{"x": 1}] * 250, "a" * 250))

    def written(*records):
        before = dict(driver.store.entries)
        driver.run(*records)
        after = driver.store.scan(Section.SCORES.value)
        return sum(value is not before[key] for key, value in after)

    assert written(event(0, {"x": 1})) == 0  # a duplicate
    assert written(*prequential([{"x": 1}] * 49, "a" * 49, first=250)) == 1
    assert written(*prequential([{"x": 1}], "a", first=299)) == 2


def test_scores_of_a_later_format_are_refused():
    driver = Driver(model="majority")
    driver.run(*prequential([{"x": 1}] * 150, "a" * 150))
    keys = [key for key, _ in driver.store.scan(Section.SCORES.value)]
    driver.store.apply({keys[0]: pack(RollingScores(version=99))})
    with pytest.raises(StoredFormatError, match="version 99"):
        rolling(driver)


def test_imported_rows_are_not_scored_and_a_reset_starts_the_scores_again():
    driver, rows = Driver(model="majority"), [{"x": 1}] * 150
    driver.run(*prequential(rows, "a" * 150), history(rows, "b" * 150, first=150), label(160, "a"))
    driver.run(*prequential(rows, "a" * 150, first=300))
    assert (rolling(driver)["labels"], driver.counts().labels_seen) == (200, 450)
    assert [point.labels for point in points(driver)] == [100, 100]
    driver.ask("reset")
    assert stored_scores(driver.store, "default") == (RollingScores(), b"")
