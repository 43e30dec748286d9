"""The hard cases that need a model that really learns."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.driver import (
    Driver,
    accuracy,
    assert_same_answers,
    event,
    prequential,
    threshold_task,
)


def late_accuracy(rows, labels, last=500):
    return accuracy(Driver().run(*prequential(rows, labels))[-last:], labels[-last:])


def test_absent_features_count_as_missing():
    driver = Driver()
    driver.run(*prequential(*threshold_task(500)))
    assert [p.label for p in driver.run(event("x", {"a": 2}), event("y", {"a": -2}))] == [
        "up",
        "down",
    ]


def test_a_feature_first_seen_at_event_5000_is_used():
    rows, labels = threshold_task(6000)
    assert late_accuracy([{"b": row["b"]} for row in rows[:5000]] + rows[5000:], labels) > 0.93


def test_a_class_first_seen_at_event_5000_is_soon_predicted():
    rows, labels = threshold_task(5300)
    for at in range(5000, 5300, 10):
        rows[at]["b"], labels[at] = rows[at]["b"] + 8, "new"
    predictions = Driver().run(*prequential(rows, labels))
    assert accuracy(predictions[5050::10], labels[5050::10]) > 0.8


def test_categories_are_learned():
    zones = np.random.default_rng(0).integers(20, size=1500).tolist()
    assert late_accuracy([{"zone": f"40{zone}AB"} for zone in zones], [z % 3 for z in zones]) > 0.98


@pytest.mark.parametrize("wild", [float("nan"), float("inf"), 1e308, 1e25, -1e12])
def test_a_wild_value_does_no_harm_later(wild):
    rows, labels = threshold_task(900)
    rows[400]["a"] = wild
    assert late_accuracy(rows, labels) > 0.96


@pytest.mark.parametrize(("scale", "shift"), [(1000, 1_767_225_600_000), (1e-9, 0), (1e9, 0)])
def test_units_do_not_matter(scale, shift):
    rows, labels = threshold_task(1000)
    scaled = [row | {"a": row["a"] * scale + shift} for row in rows]
    assert late_accuracy(scaled, labels) == pytest.approx(late_accuracy(rows, labels), abs=0.01)


@pytest.mark.parametrize("threshold", [1, 1e4, 1e7])
def test_amounts_from_a_cent_to_a_billion(threshold):
    amounts = (10 ** np.random.default_rng(0).uniform(-2, 9, 1200)).tolist()
    rows = [row | {"a": a} for row, a in zip(threshold_task(1200)[0], amounts, strict=True)]
    assert late_accuracy(rows, [amount > threshold for amount in amounts]) > 0.96


def test_the_mean_predicted_rate_of_a_rare_class_stays_near_the_true_one():
    rows, _ = threshold_task(40_000)
    rare = np.random.default_rng(1).random(len(rows)) < 0.002
    rows = [row | {"a": row["a"] + 2 * y} for row, y in zip(rows, rare.tolist(), strict=True)]
    predictions = Driver().run(*prequential(rows, rare.tolist()))
    predicted = np.mean([p.probabilities.get("true", 0) for p in predictions[20_000:]])
    assert predicted == pytest.approx(rare[20_000:].mean(), rel=0.3)


def test_batching_is_invisible_with_full_windows_and_repeated_rows():
    rows, labels = threshold_task(3000)
    records = prequential([{k: round(v) for k, v in row.items()} for row in rows], labels)
    pieces = Driver()
    for start in range(0, len(records), 7):
        if start % 1001 == 0:
            pieces.restart()
        pieces.run(*records[start : start + 7])
    assert_same_answers(pieces.predictions, Driver().run(*records), tolerance=1e-4)


values = st.floats() | st.sampled_from([0, 1, 1 + 1e-15, 1e29, -1e29, 5e-324, "x", "y", None])
runs = st.tuples(
    st.dictionaries(st.sampled_from("abc"), values), st.sampled_from("xyz"), st.integers(1, 30)
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.lists(runs, min_size=2, max_size=12))
def test_any_values_give_probabilities(runs):
    rows, labels = zip(*((row, y) for row, y, times in runs for _ in range(times)), strict=True)
    for prediction in Driver(short_term_rows=20).run(*prequential(rows, labels))[1:]:
        assert sum(prediction.probabilities.values()) == pytest.approx(1, abs=1e-5)
