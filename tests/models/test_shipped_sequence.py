"""The shipped checkpoint, and the benchmarks that judge it."""

from itertools import permutations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

from benchmarks.sequence import cc18, learning, probes
from benchmarks.sequence.learners import in_context, mean_auc, part
from harness.driver import Driver, accuracy, prequential, real_stream, threshold_task
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.files.sample_file import SampleFile
from icsl_stream.models.networks.sequence.checkpoint import SHIPPED, read_config
from icsl_stream.settings import Settings


@pytest.fixture(scope="module")
def shipped():
    return in_context(SHIPPED, members=1, device="cpu")


def test_it_is_small_and_has_learned_from_ordered_tables_as_long_as_the_default_cache():
    config = read_config(SHIPPED)
    assert SHIPPED.stat().st_size < 5e6
    assert config.trained_rows >= 1250
    assert not config.shuffles_rows


def test_it_ranks_real_tables_well(shipped):
    assert min(mean_auc(shipped, table) for table in learning.real_tables().values()) > 0.98


def test_accuracy_rises_with_the_context_and_falls_to_chance_with_shuffled_labels(shipped):
    short, middling, long = (learning.accuracy(shipped, rows, tasks=4) for rows in (8, 64, 512))
    assert short + 0.1 < middling < long - 0.1
    assert learning.accuracy(shipped, 256, tasks=4, shuffled=True) == pytest.approx(0.25, abs=0.07)


def test_it_follows_a_rule_that_turns_into_its_opposite():
    rows, labels = threshold_task(300)
    labels[200:] = [{"up": "down", "down": "up"}[label] for label in labels[200:]]
    predictions = Driver(model="sequence", refresh=100).run(*prequential(rows, labels))
    assert accuracy(predictions[220:], labels[220:]) > 0.9


def test_it_beats_the_majority_class_on_noaa():
    rows = SampleFile(real_stream("noaa"), limit=800)
    result = backtest(rows, Settings(model="sequence"), "default", 0)
    assert result.fallbacks == 0
    assert result.accuracy > result.baselines["majority"].accuracy + 0.03


def test_the_probes_are_the_known_tables_and_every_encoding_gets_the_same_answers(shipped):
    monks = probes.monks_1()
    assert (len(monks.y), monks.y.sum()) == (432, 216)
    rows, answers = np.random.default_rng(0).permutation(958), []
    for codes in permutations(range(3)):
        boards = probes.tic_tac_toe(dict(zip("xob", codes, strict=True)))
        assert (len(boards.y), boards.y.sum()) == (958, 626)
        answers.append(shipped(part(boards, rows[:60]), boards.x[rows[-20:]]))
    assert all(np.array_equal(each, answers[0]) for each in answers)


@pytest.mark.parametrize("source", ["file", "OpenML"])
def test_the_cc18_protocol_runs_on_a_table_with_text_and_gaps(
    source, tmp_path, monkeypatch, capsys
):
    x, y = load_iris(return_X_y=True, as_frame=True)
    frame = pd.DataFrame({"sepal": x.iloc[:, 1], "petal": pd.cut(x.iloc[:, 3], 3, labels=[*"sml"])})
    frame.iloc[::40] = np.nan
    frame.assign(label=y).to_csv(tmp_path / "iris.csv", index=False)
    fetched = SimpleNamespace(data=frame, target=y.astype("category"), details={"name": "iris"})
    monkeypatch.setattr(cc18, "fetch_openml", lambda data_id, as_frame: {61: fetched}[data_id])
    words = ["--files", str(tmp_path / "iris.csv")] if source == "file" else ["--ids", "61"]
    cc18.main(["--members", "2", *words])
    name, ours, forest = capsys.readouterr().out.splitlines()[-1].strip("| ").split(" | ")
    assert name == "mean"
    assert min(float(ours), float(forest)) > 0.93
