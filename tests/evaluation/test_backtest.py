import csv
import sys
from datetime import timedelta
from itertools import islice
from math import inf

import pytest

from harness.driver import assert_same_answers, real_stream
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.evaluation.generator import drifting_payments
from icsl_stream.evaluation.samples import Sample
from icsl_stream.settings import Settings


@pytest.mark.parametrize(("name", "target"), [("elec", 0.955), ("noaa", 0.815), ("rialto", 0.88)])
def test_the_builtin_model_is_accurate_and_calibrated_on_real_streams(name, target):
    result = backtest(SampleFile(real_stream(name)), Settings(), "s")
    assert result.accuracy >= target
    assert result.ece < 0.02


def test_rows_that_are_warming_up_are_counted_and_in_no_score():
    samples = [Sample({"x": 1}, "a")] * 400
    result = backtest(samples, Settings(), "s", delay=149)
    assert (result.warming_up, result.scored) == (249, 151)
    for scores in result, *result.baselines.values():
        assert (scores.accuracy, scores.log_loss) == (1, 0)
    assert backtest(samples[:100], Settings(), "s").accuracy is None


@pytest.mark.parametrize(("first", "accuracy"), [(0, 0.25), (100, 0.5), (150, 1), (200, None)])
def test_score_from_scores_every_later_row_and_counts_a_null_as_wrong(first, accuracy):
    """Row 150 is the first to have seen a label."""
    result = backtest([Sample({"x": 1}, "a")] * 200, Settings(), "s", 149, score_from=first)
    assert result.accuracy == result.baselines["majority"].accuracy == accuracy
    assert result.scored == 200 - first


def test_the_positive_class_may_be_named_in_another_spelling():
    samples = [Sample({"x": 1}, label) for label in ("ok", "ok", "Fraud", "other") * 50]
    positive = backtest(samples, Settings(), "s", positive="fraud").positive
    assert (positive.label, positive.true_rate) == ("Fraud", 0.25)


def test_rows_without_labels_are_predicted_but_not_scored():
    samples = [Sample({"x": 1}, None if row % 2 else "a") for row in range(300)]
    result = backtest(samples, Settings(), "s", delay=5)
    assert (result.events, result.predictions, result.accuracy, result.alerts) == (300, 300, 1, [])


def predictions_of(samples, delay, **options):
    found = []
    result = backtest(
        samples, Settings(), "s", delay, on_predictions=lambda new, *_: found.extend(new), **options
    )
    return result, found


@pytest.mark.parametrize("delay", [0, 100])
def test_the_last_label_baseline_agrees_with_the_published_one(delay):
    path = real_stream("ozone")
    with path.with_name("baselines.csv").open() as file:
        published = {tuple(row[:4]): row[4] for row in csv.reader(file)}
    result = backtest(SampleFile(path), Settings(), "s", delay, score_from=100)
    expected = float(published["ozone", "2534", "nochange", str(delay)])
    assert result.baselines["last_label"].accuracy == pytest.approx(expected, abs=5e-5)


def test_labels_compare_as_the_engine_compares_them():
    samples = [Sample({"x": 1}, label) for label in ("1.0", "1", " 1") * 50]
    result = backtest(samples, Settings(), "s", positive="1.00")
    assert (result.accuracy, result.positive.true_rate) == (1, 1)
    with pytest.raises(IcslError, match="'2' is not among the labels: '1'"):
        backtest(samples, Settings(), "s", positive="2")


def test_missing_labels_are_scored_but_never_learned():
    samples = list(islice(drifting_payments(), 600))
    runs = [predictions_of(samples, 3, missing_labels=0.3, seed=seed) for seed in (0, 0, 1)]
    (result, first), (_, again), (_, other) = runs
    assert first == again != other
    assert result.scored == 600 - result.warming_up
    assert first[-1].labels_seen == pytest.approx(0.7 * 600, abs=35)
    blind = backtest(samples, Settings(), "s", missing_labels=1, score_from=100)
    assert [scores.accuracy for scores in (blind, *blind.baselines.values())] == [0, 0, 0]


def test_a_delay_in_time_equals_one_by_count_on_evenly_spaced_rows(monkeypatch):
    monkeypatch.setattr("icsl_stream.evaluation.backtest.STEP_RECORDS", 100)
    rows = enumerate(islice(drifting_payments(), 800))
    samples = [sample._replace(time_s=1.7e9 + row / 10) for row, sample in rows]
    (timed, by_time), (counted, by_count) = (
        predictions_of(samples, delay) for delay in (timedelta(seconds=30.1), 300)
    )
    assert_same_answers(by_time, by_count)
    assert timed.baselines == counted.baselines


def labels_seen(times, delay_s=0):
    samples = [Sample({"x": 1}, "a", None, *each) for each in times]
    return [p.labels_seen for p in predictions_of(samples, timedelta(seconds=delay_s))[1]]


def test_each_label_comes_at_its_own_time_and_never_before_its_event():
    assert labels_seen([(0, 3), (1, inf), (2, 0), (2.5, 9), (3, 9)]) == [0, 0, 0, 1, 2]


def test_an_event_waits_for_its_label_however_many_rows_pass(monkeypatch):
    monkeypatch.setattr("icsl_stream.evaluation.backtest.STEP_RECORDS", 100)
    times = [(row, 900 if row == 200 else row) for row in range(1000)]
    assert labels_seen(times)[899:901] == [898, 900]


def test_a_row_out_of_order_comes_at_the_latest_time_so_far(caplog):
    assert labels_seen([(10,), (0,), (14,), (15,)], delay_s=5) == [0, 0, 0, 2]
    assert "out of time order" in caplog.text
    with pytest.raises(IcslError, match="sort the file by time, oldest first"):
        labels_seen([(-row,) for row in range(200)], delay_s=5)


@pytest.mark.parametrize("delay", [20, timedelta(seconds=20)])
def test_events_whose_labels_never_come_are_not_kept(delay):
    def note(_):
        blocks.append(sys.getallocatedblocks())

    blocks, samples = [], (Sample({"x": row + 0.5}, "a", None, row) for row in range(40_000))
    backtest(samples, Settings(), "s", delay, note, missing_labels=0.999)
    assert max(blocks[2:]) - blocks[1] < 5000
