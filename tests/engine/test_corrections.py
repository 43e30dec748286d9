"""Wrong labels that are corrected later must leave the stream as if they had never come."""

import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from harness.driver import Driver, assert_same_answers, event, label, prequential
from icsl_stream.messages.inputs import Tick

SMALL = {"short_term_rows": 60, "long_term_rows": 20}


def payments(count, seed=0, bias=-5.5):
    """Rows, and their classes: about 2% are `fraud`."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 3)).round(3)
    frauds = rng.random(count) < 1 / (1 + np.exp(-bias - 2 * x[:, 0]))
    rows = [dict(zip("abc", row, strict=True)) for row in x.tolist()]
    return rows, ["fraud" if each else "genuine" for each in frauds]


def delayed(rows, labels, delay):
    records = []
    for id, row in enumerate(rows):
        records.append(event(id, row))
        records += [label(id - delay, labels[id - delay])] if id >= delay else []
    return records


def chances(predictions):
    return np.array([each.probabilities.get("fraud", 0) for each in predictions])


def inverted(truth, _):
    return "fraud" if truth == "genuine" else "genuine"


MISTAKES = {
    "inverted": inverted,
    "never fraud": lambda *_: "genuine",
    "a few inverted": lambda truth, id: truth if id % 25 else inverted(truth, id),
    "another class": lambda *_: "pending",
}


@pytest.mark.parametrize(
    ("mistake", "delay"), [*((name, 0) for name in MISTAKES), ("inverted", 500), ("inverted", 4500)]
)
def test_after_a_day_of_wrong_labels_and_their_corrections_it_predicts_as_without(mistake, delay):
    day, sizes = range(9000, 12_000), {"short_term_rows": 2000 if delay == 0 else 8000}
    rows, truth = payments(day.stop + delay + 4000)
    wrong = [MISTAKES[mistake](y, id) if id in day else y for id, y in enumerate(truth)]
    corrections = [label(id, truth[id]) for id in day]
    random.Random(0).shuffle(corrections)
    at = 2 * day.stop + delay

    clean = Driver(**sizes).run(*delayed(rows, truth, delay))[-4000:]
    records, driver = delayed(rows, wrong, delay), Driver(**sizes)
    mended = driver.run(*records[:at], *corrections, *records[at:])[-4000:]

    assert set(mended[0].probabilities) == {"genuine", "fraud"}
    assert chances(mended).mean() == pytest.approx(chances(clean).mean(), rel=0.25)
    frauds = np.array(truth[-4000:]) == "fraud"
    assert 1 / 1.5 < chances(mended).mean() / (truth.count("fraud") / len(truth)) < 1.5
    scores = [average_precision_score(frauds, chances(each)) for each in (mended, clean)]
    assert scores[0] > 0.9 * scores[1]


@pytest.mark.parametrize("memory", ["reservoir", "dual", "prototypes", "uncertainty", "retrieval"])
def test_the_rare_rows_that_wrong_labels_pushed_out_come_back(memory):
    rows, truth = payments(3000)
    frauds = {id for id in range(1000) if truth[id] == "fraud"}
    sizes = {"short_term_rows": 50, "long_term_rows": 40 if memory == "retrieval" else 200}
    driver = Driver(model="majority", memory=memory, **sizes)
    driver.run(*prequential(rows, truth[:1000] + ["fraud"] * 2000))

    def remembered():
        return frauds.intersection(row.id for _, row in driver.ask("export")["rows"])

    assert len(remembered()) < len(frauds)
    driver.restart(model="majority", memory=memory, **sizes)
    driver.run(*(label(id, "genuine") for id in range(1000, 3000)), event("next", rows[0]))
    assert remembered() == frauds


def test_a_corrected_row_that_had_left_the_memory_returns_and_can_be_forgotten():
    rows, _ = payments(1000)
    driver = Driver(**SMALL)
    driver.run(*prequential([row | {"shop": f"s{id}"} for id, row in enumerate(rows)], "a" * 1000))
    gone = min(set(range(1000)) - {row.id for _, row in driver.ask("export")["rows"]})
    driver.run(label(gone, "fraud"))
    driver.restart(**SMALL)
    (row,) = [row for _, row in driver.ask("export")["rows"] if row.label == "fraud"]
    assert (row.id, row.features) == (gone, rows[gone] | {"shop": f"s{gone}"})
    driver.ask("forget", ids=[str(gone)])
    assert driver.ask("show")["classes"] == {"a": 79}


def test_chargebacks_that_always_overtake_the_default_label_leave_the_rate_right():
    """Each is learned as genuine first, so the labels as they first came have hardly any fraud."""
    rows, truth = payments(30_000)
    records = [event(id, row, at=1 + id) for id, row in enumerate(rows)]
    records += [label(id, y, at=1500 + id) for id, y in enumerate(truth) if y == "fraud"]
    driver = Driver(default_label="genuine", default_after="500ms")
    predictions = driver.run(*sorted(records, key=lambda record: record["at"]), Tick(40_000))
    assert driver.counts().corrections == truth.count("fraud")
    assert 1 / 1.5 < chances(predictions[-8000:]).mean() / (truth.count("fraud") / 30_000) < 1.5


@settings(max_examples=6)
@given(st.data())
def test_corrections_give_the_same_answers_however_records_are_batched(data):
    rows, truth = payments(500, bias=-2)
    day = range(start := data.draw(st.integers(0, 250)), start + 100)
    wrong = [inverted(y, id) if id in day else y for id, y in enumerate(truth)]
    records = delayed(rows, wrong, data.draw(st.integers(0, 20)))
    pace = data.draw(st.integers(1, 3))
    for number, id in enumerate(day):
        records.insert(2 * day.stop + 30 + pace * number, label(id, truth[id]))
    whole, cut = Driver(**SMALL), Driver(**SMALL)
    whole.run(*records)
    while records:
        size = data.draw(st.integers(1, 120))
        cut.step(*records[:size])
        records = records[size:]
        if data.draw(st.booleans()):
            cut.restart(**SMALL)
    cut.settle()
    assert_same_answers(cut.predictions, whole.predictions)
    assert {each.status for each in whole.predictions} == {"warming_up", "ok"}
    assert cut.ask("export") == whole.ask("export")
