"""The hard cases that need a model that really learns."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.driver import (
    Driver,
    accuracy,
    assert_same_answers,
    event,
    prequential,
    threshold_task,
)
from icsl_stream.training.priors.streams import draw_stream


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
    assert predicted == pytest.approx(rare[20_000:].mean(), rel=0.25)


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


@pytest.mark.filterwarnings("error::RuntimeWarning")
@settings(max_examples=150)
@given(st.lists(runs, min_size=2, max_size=12))
def test_any_values_give_probabilities(runs):
    rows, labels = zip(*((row, y) for row, y, times in runs for _ in range(times)), strict=True)
    for prediction in Driver(short_term_rows=20).run(*prequential(rows, labels))[1:]:
        assert sum(prediction.probabilities.values()) == pytest.approx(1, abs=1e-5)


def test_thousands_of_categories_are_learned_from_a_few_labels_each():
    random = np.random.default_rng(0)
    shops, risky = random.integers(2000, size=9000).tolist(), (random.random(2000) < 0.5).tolist()
    rows = [
        row | {"shop": f"s{shop}"} for row, shop in zip(threshold_task(9000)[0], shops, strict=True)
    ]
    assert late_accuracy(rows, [risky[shop] for shop in shops]) > 0.95


def test_a_gap_can_be_the_signal():
    rows, labels = threshold_task(800)
    rows = [{"b": row["b"]} | ({"flag": 1} if row["a"] > 0 else {}) for row in rows]
    assert late_accuracy(rows, labels) > 0.99


def test_two_columns_that_agree_can_be_the_signal():
    random = np.random.default_rng(0)
    billed, elsewhere = random.integers(150, size=(2, 1200)).tolist()
    same = (random.random(1200) < 0.6).tolist()
    shipped = [a if is_same else b for a, b, is_same in zip(billed, elsewhere, same, strict=True)]
    rows = [{"billed": f"c{a}", "shipped": f"c{b}"} for a, b in zip(billed, shipped, strict=True)]
    assert late_accuracy(rows, same) > 0.97


def test_a_few_useful_features_are_found_among_a_thousand():
    x = np.random.default_rng(0).normal(size=(1500, 1000)).round(2)
    rows = [{f"f{at}": value for at, value in enumerate(row)} for row in x.tolist()]
    assert late_accuracy(rows, (x[:, 700] + x[:, 900] > 0).tolist()) > 0.93


def test_a_hundred_classes():
    random = np.random.default_rng(0)
    labels = random.integers(100, size=2500)
    x = random.normal(size=(100, 8))[labels] + 0.2 * random.normal(size=(2500, 8))
    rows = [dict(zip("abcdefgh", row, strict=True)) for row in x.tolist()]
    assert late_accuracy(rows, labels.tolist()) > 0.95


def test_a_class_that_left_the_short_term_memory_is_known_when_it_returns():
    rows, labels = threshold_task(3000)
    for at in range(0, 600, 10):
        rows[at]["b"], labels[at] = rows[at]["b"] + 9, "odd"
    driver = Driver(short_term_rows=500)
    driver.run(*prequential(rows, labels))
    assert driver.run(event("back", {"a": 0.3, "b": 9, "c": 0}))[0].probabilities["odd"] > 0.1


def with_delay(rows, labels, delay):
    events, answers = (prequential(rows, labels)[first::2] for first in (0, 1))
    order = [*range(0, 2 * len(rows), 2), *range(2 * delay + 1, 2 * (delay + len(rows)), 2)]
    return [(events + answers)[at] for at in np.argsort(order)]


@pytest.mark.parametrize("seed", range(6))
def test_batches_restarts_and_the_future_are_invisible_on_streams_of_the_prior(seed):
    stream = draw_stream(np.random.default_rng([7, seed]), longest=2500)
    records = with_delay(list(stream.features()), stream.y.tolist(), delay=[0, 3, 40][seed % 3])
    whole, pieces, random = Driver().run(*records), Driver(), np.random.default_rng(seed)
    cuts = np.cumsum(random.choice([1, 1, 1, 2, 9, 70], len(records)))
    for start, stop in pairwise([0, *cuts[cuts < len(records)], None]):
        if random.random() < 0.01:
            pieces.restart()
        pieces.run(*records[start:stop])
    assert_same_answers(pieces.predictions, whole)

    cut = len(records) * 2 // 3
    future = [
        each | {"label": "other"} if "label" in each else each | {"features": {"f0": 1e6}}
        for each in records[cut:]
    ]
    asked = sum("features" in each for each in records[:cut])
    assert_same_answers(Driver().run(*records[:cut], *future)[:asked], whole[:asked])
