import sys
from datetime import date
from decimal import Decimal
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import checks, datasets, evaluate, feature_extraction, metrics, preprocessing

from harness.driver import threshold_task
from icsl_stream import StreamClassifier
from icsl_stream.errors import IcslError
from icsl_stream.estimator import saved
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.generator import drifting_payments
from icsl_stream.settings import Settings

PAYMENTS = list(islice(drifting_payments(), 900))


def answers(model, samples, delay, start=0):
    found = []
    for row in range(start, len(samples)):
        found.append(model.predict_proba_one(samples[row].features))
        if row >= delay:
            model.learn_one(samples[row - delay].features, samples[row - delay].label)
    return found


def trained(**options):
    model = StreamClassifier(**options)
    rows, labels = threshold_task(150)
    model.learn_many(pd.DataFrame(rows), pd.Series(labels))
    return model


def test_it_passes_rivers_checks_and_skips_none():
    assert not StreamClassifier()._unit_test_skips()
    checks.check_estimator(StreamClassifier())


def test_it_learns_in_a_pipeline_with_late_labels():
    model = preprocessing.StandardScaler() | StreamClassifier()
    score = evaluate.progressive_val_score(datasets.Phishing(), model, metrics.ROCAUC(), delay=20)
    assert score.get() > 0.93


@pytest.mark.parametrize("delay", [0, 37])
def test_it_answers_as_a_backtest_does(delay):
    expected = []
    backtest(PAYMENTS, Settings(), "s", delay, on_predictions=lambda new, *_: expected.extend(new))
    found = answers(StreamClassifier(), PAYMENTS, delay)
    assert found == [pytest.approx(each.probabilities, abs=1e-3) for each in expected]


def test_asking_twice_or_about_other_events_changes_nothing():
    curious = StreamClassifier()
    for features, label, *_ in PAYMENTS[:300]:
        for asked in (features, PAYMENTS[310].features, features):
            curious.predict_one(asked)
        curious.learn_one(features, label)
    expected = answers(StreamClassifier(), PAYMENTS[:320], 0)[300:]
    assert answers(curious, PAYMENTS[:320], 0, start=300) == [
        pytest.approx(each, abs=1e-3) for each in expected
    ]


@pytest.mark.parametrize("as_frame", [pd.DataFrame, pa.Table.from_pylist])
def test_frames_give_what_single_rows_give(as_frame):
    rows = [
        sample.features | {"gap": None if row % 3 else 1.5} for row, sample in enumerate(PAYMENTS)
    ]
    labels = [sample.label for sample in PAYMENTS]
    many, one = StreamClassifier(), StreamClassifier()
    many.learn_many(as_frame(rows[:400]), labels[:400])
    for row, label in zip(rows[:400], labels, strict=False):
        one.learn_one(row, label)
    table = many.predict_proba_many(as_frame(rows[400:450]))
    expected = [one.predict_proba_one(row)["fraud"] for row in rows[400:450]]
    assert type(table) is type(as_frame(rows))
    assert np.asarray(table["fraud"]) == pytest.approx(expected, abs=1e-3)


def test_pandas_keeps_its_index_and_its_types_are_understood():
    frame = pd.DataFrame(
        {
            0: pd.array([1, 2, None, 4] * 40, "Int64"),
            "kind": pd.Categorical(list("abab") * 40),
            "at": pd.to_datetime(["2024-01-01", None] * 80),
        },
        index=range(1000, 1160),
    )
    labels, model = (
        pd.Series([True, False, True, None] * 40, frame.index, "boolean"),
        StreamClassifier(),
    )
    assert model.predict_many(frame).isna().all()
    model.learn_many(frame, labels)
    predicted = model.predict_many(frame)
    assert (predicted.index == frame.index).all()
    assert (predicted == labels).dropna().tolist() == [True] * 120
    assert model.predict_proba_many(frame[:0]).shape == (0, 2)


def test_python_values_are_read_as_their_json_would_be():
    model = trained()
    plain = model.predict_proba_one({"a": 0.5, "b": 1, "d": "2024-01-01"})
    fancy = {"a": np.float32(0.5), "b": Decimal(1), "c": pd.NA, "d": date(2024, 1, 1)}
    assert model.predict_proba_one(fancy) == plain
    assert model.predict_proba_one({"a": "0.5", "b": np.True_, "c": np.nan}) == plain


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda model: model.learn_one({"a": 1}, None), "'label' must be"),
        (lambda model: model.learn_one({"a": 1}, float("nan")), "'label' must be"),
        (lambda model: model.learn_one([1, 2], "up"), "must be a dict"),
        (
            lambda model: model.learn_many(pd.DataFrame({"a": [1, 2]}), ["up"]),
            "2 rows, but y has 1",
        ),
        (lambda model: model.learn_many(pd.DataFrame({"a": range(9)}), range(9)), "max_classes"),
        (lambda model: model.predict_many([[1, 2]]), "must be a data frame"),
    ],
)
def test_bad_input_names_its_cause_and_teaches_nothing(call, cause):
    model = trained(max_classes=5)
    with pytest.raises(ValueError, match=cause):
        call(model)
    assert model.predict_proba_one({"a": 1}) == trained().predict_proba_one({"a": 1})


@pytest.mark.parametrize("option", [{"model": "forest"}, {"refresh": 0}, {"max_waiting": 0}])
def test_a_bad_parameter_is_named(option):
    with pytest.raises(IcslError, match=next(iter(option))):
        StreamClassifier(**option)


def test_tabpfn_runs_behind_the_same_calls(checkpoint, tmp_path):
    model = trained(model="tabpfn", checkpoint=checkpoint)
    model.save(tmp_path / "model")
    expected = model.predict_proba_one({"a": 1})
    assert set(expected) == {"up", "down"}
    assert StreamClassifier.load(tmp_path / "model").predict_proba_one({"a": 1}) == expected


def test_a_loaded_model_carries_on_with_its_waiting_predictions(tmp_path):
    model = StreamClassifier(short_term_rows=200, long_term_rows=30)
    for stop in (300, 500):
        answers(model, PAYMENTS[:stop], 37, start=stop - 200 if stop > 300 else 0)
        model.save(tmp_path / "model")
    unpickled = []
    sys.addaudithook(lambda event, what: event == "pickle.find_class" and unpickled.append(what))
    loaded = StreamClassifier.load(str(tmp_path / "model"))
    assert (loaded.short_term_rows, unpickled) == (200, [])
    expected = answers(model, PAYMENTS, 37, start=500)
    assert answers(loaded, PAYMENTS, 37, start=500) == [
        pytest.approx(p, abs=1e-3) for p in expected
    ]


def test_a_damaged_or_foreign_file_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "model"
    trained().save(path)
    good = path.read_bytes()
    monkeypatch.setattr(saved, "FORMAT_VERSION", 99)
    newer = saved.to_bytes({}, {}, [])
    monkeypatch.undo()
    for data, cause in [
        (good[:-1], "damaged"),
        (b"\x80\x04N.", "not a saved"),
        (newer, "version 99"),
    ]:
        path.write_bytes(data)
        with pytest.raises(IcslError, match=cause):
            StreamClassifier.load(path)
    with pytest.raises(IcslError, match="cannot read"):
        StreamClassifier.load(tmp_path / "absent")


def test_word_counts_past_the_feature_limit_are_learned_with_one_warning(caplog):
    model = feature_extraction.BagOfWords(ngram_range=(1, 2)) | StreamClassifier(max_features=50)
    for number in range(300):
        text = f"order{number} {'refund' if number % 2 else 'thanks'}"
        model.predict_one(text)
        model.learn_one(text, number % 2)
    assert [model.predict_one(f"another {word}") for word in ("thanks", "refund")] == [0, 1]
    assert ["cap of 50 features" in record.message for record in caplog.records] == [True]


def test_a_label_that_means_unknown_is_as_a_missing_one():
    model = StreamClassifier()
    model.learn_many(pd.DataFrame({"x": [1, 2, 3]}), ["Fraud", "n/a", "FRAUD"])
    with pytest.raises(ValueError, match="unknown"):
        model.learn_one({"x": 4}, "N/A")
    assert model.predict_proba_one({"x": 1}) == {"Fraud": 1}


def test_the_state_stays_small_whatever_is_asked_or_learned(tmp_path):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(12_000, 30)))
    model = StreamClassifier(max_waiting=500, long_memory_mb=1)
    model.learn_many(x, x.iloc[:, :10].idxmax(axis=1))
    model.predict_many(x[:3000])
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 3.5e6 + 2**20 + 1e6  # the last for the trees
