import numpy as np
import pytest

from harness.driver import Driver, assert_same_answers, event, prequential, threshold_task

ROWS, LABELS = threshold_task(600)


def test_reasons_name_the_nearest_events_and_the_feature_that_decides():
    driver = Driver()
    driver.run(*prequential(ROWS, LABELS))
    driver.restart()
    clear = [n for n, row in enumerate(ROWS) if abs(row["a"]) > 1]
    for twin in (clear[0], clear[-1]):  # a settled row, and a fresh one
        plain, asked = driver.run(
            event(f"p{twin}", ROWS[twin]), event(-twin - 1, ROWS[twin], explain=True)
        )
        assert plain.reasons is None
        nearest, *others = asked.reasons.neighbours
        assert (nearest.id, nearest.label, nearest.distance) == (twin, LABELS[twin], 0)
        assert [other.label for other in others] == [LABELS[twin]] * 4
        (name, weight), *lighter = asked.reasons.features.items()
        assert name == "a"
        assert weight > 5 * max(abs(each) for _, each in lighter)


def test_reasons_change_no_prediction_and_name_only_earlier_events():
    rows = [row | {"zone": "xyz"[n % 3]} if n > 50 else row for n, row in enumerate(ROWS[:150])]
    records = prequential([{}, *rows[1:]], LABELS[:150])
    explained = Driver(reasons=True).run(*records)
    assert_same_answers(explained, Driver().run(*records))
    assert explained[0].reasons.neighbours == []
    for prediction in explained[1:]:
        assert 0 <= max(each.id for each in prediction.reasons.neighbours) < prediction.id


def test_among_many_features_a_telling_category_weighs_most():
    rng = np.random.default_rng(0)
    zones = rng.choice(["north", "south", "east"], 500).tolist()
    noise = rng.normal(size=(500, 100)).round(2).tolist()
    rows = [
        dict(zip(map(str, range(100)), x, strict=True), zone=z)
        for x, z in zip(noise, zones, strict=True)
    ]
    driver = Driver()
    driver.run(*prequential(rows, [zone == "north" for zone in zones]))
    (asked,) = driver.run(event("new", rows[0] | {"zone": "north", "0": 0}, explain=True))
    assert next(iter(asked.reasons.features)) == "zone"
    assert [each.label for each in asked.reasons.neighbours] == [True] * 5
    assert asked.probabilities["true"] == pytest.approx(1, abs=0.1)
