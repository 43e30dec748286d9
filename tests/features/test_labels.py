import numpy as np
import pytest

from icsl_stream.engine.prediction_stage import Thresholds
from icsl_stream.errors import BadRecordError, IcslError
from icsl_stream.evaluation.backtest import SampleFeed
from icsl_stream.evaluation.samples import Sample
from icsl_stream.features.classes import Classes
from icsl_stream.settings import checked_settings
from icsl_stream.testing import Driver


def test_spellings_of_a_label_are_one_class_spelt_as_it_first_came():
    classes = Classes([], 3)
    labels = ["Fraud", "FRAUD", " fraud.", "a", "A", "\uff26raud"]
    assert [classes.number(label) for label in labels] == [0, 0, 0, 1, 2, 0]
    assert classes.names == classes.values == ["Fraud", "a", "A"]


def test_stored_classes_match_by_their_exact_spelling_first():
    classes = Classes(["Fraud", "fraud", "n/a"], 100)
    assert [classes.number(label) for label in ("fraud", "Fraud", "FRAUD", "n/a")] == [1, 0, 0, 2]
    assert not classes.is_missing("N/A")
    assert classes.is_missing("null")


@pytest.mark.parametrize("label", ["n/a", " N/A", "#N/A", "NaN", "null", "?"])
def test_a_label_that_means_unknown_is_a_dead_letter_and_its_event_still_waits(label):
    driver = Driver()
    driver.send_label({"id": 1, "label": label})
    driver.send_event({"id": 1, "features": {"x": 1}})
    driver.send_label({"id": 1, "label": label})
    assert driver.counts()["labels_seen"] == 0
    driver.send_label({"id": 1, "label": "none"})
    driver.send_label({"id": 1, "label": label})
    assert ["unknown" in letter["reason"] for letter in driver.dead_letters] == [True] * 3
    assert driver.send_event({"id": 2, "features": {"x": 1}})["probabilities"] == {"none": 1}


def test_only_an_import_can_make_such_a_label_a_class():
    classes = Classes([], 100)
    with pytest.raises(BadRecordError, match="unknown"):
        classes.check_all(["ok", "n/a"])
    classes.admit(["ok", "n/a"])
    classes.check_all(["ok", "n/a"])
    assert classes.number("n/a") == 0
    with pytest.raises(IcslError, match=r"default_label: .*unknown"):
        checked_settings({"default_label": "n/a", "default_after": "1d"})


def test_the_default_label_and_its_other_spellings_are_one_class():
    driver = Driver(default_label="Genuine", default_after="1d")
    for number in range(2):
        driver.send_event({"id": number, "features": {"x": number}})
    driver.send_label({"id": 0, "label": "GENUINE"})
    driver.advance("2d")
    assert driver.counts()["labels_seen"] == 2
    assert driver.send_event({"id": 2, "features": {}})["probabilities"] == {"Genuine": 1}


def test_a_backtests_truths_are_spelt_as_a_worker_would_publish_them():
    labels = ["GENUINE", "Fraud", "fraud", "n/a", None]
    feed = SampleFeed([Sample({}, label) for label in labels], 2, 0, 0, "Genuine")
    expected = ["Genuine", "Fraud", "Fraud", "Genuine", "Genuine"]
    assert [sample.label for sample in feed] == feed.take(5)[0] == expected


def test_a_threshold_finds_its_class_in_any_spelling():
    shares, thresholds = np.array([[0.5, 0.3, 0.2]]), Thresholds({"fraud": 0.1})
    assert thresholds.choose(shares, ["ok", "FRAUD", "late"]).tolist() == [1]
    assert thresholds.choose(shares, ["ok", "Fraud", "fraud"]).tolist() == [2]
