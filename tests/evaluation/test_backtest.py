import pytest

from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.csv_file import CsvFile
from icsl_stream.evaluation.samples import Sample
from icsl_stream.settings import Settings
from tests.support.driver import real_stream


@pytest.mark.parametrize(("name", "study"), [("elec", 0.9492), ("noaa", 0.8088)])
def test_the_builtin_model_is_within_half_a_point_of_the_study(name, study):
    assert backtest(CsvFile(real_stream(name)), Settings(), "s").accuracy >= study - 0.005


def test_accuracy_starts_at_row_101_and_counts_a_null_as_wrong():
    samples = [Sample({"x": 1}, "a")] * 200
    assert backtest(samples, Settings(), "s").accuracy == 1
    # Row 150 is the first to have seen a label.
    assert backtest(samples, Settings(), "s", delay=149).accuracy == 0.5
    assert backtest(samples[:100], Settings(), "s").accuracy is None


def test_rows_without_labels_are_predicted_but_not_scored():
    samples = [Sample({"x": 1}, None if row % 2 else "a") for row in range(300)]
    result = backtest(samples, Settings(), "s", delay=5)
    assert (result.events, result.predictions, result.accuracy, result.alerts) == (300, 300, 1, [])
