import json
import subprocess
import sys

import pandas as pd
import pytest

from harness.processes import error_of, icsl


@pytest.fixture
def rows(tmp_path):
    days = pd.date_range("2024-01-01", periods=300)
    frame = pd.DataFrame({"at": days, "x": [n % 4 for n in range(300)]})
    frame["known"] = days + pd.Timedelta(days=3)
    frame["label"] = ["ok" if x else "fraudé" for x in frame["x"]]
    frame.to_parquet(tmp_path / "rows.parquet")
    frame.drop(columns="known").to_csv(tmp_path / "rows.csv", date_format="%d/%m/%Y")
    return tmp_path / "rows.csv"


def test_a_delay_in_time_with_missing_labels_and_both_outputs(rows):
    predictions = rows.with_name("out.csv")
    report = rows.with_name("out.html")
    flags = "--time-column", "at", "--missing-labels", 0.3, "--json"
    outputs = "--predictions", predictions, "--report", report
    result = json.loads(icsl("evaluate", rows, *flags, "--delay", "3d", *outputs).stdout)
    scores = {"accuracy", "kappa", "temporal_kappa", "macro_f1", "log_loss", "ece", "pr_auc"}
    for each in (result, result["baselines"]["last_label"], result["baselines"]["majority"]):
        assert all(isinstance(each[score], float) for score in scores)
    assert result["positive"]["label"] == "fraudé"
    written = pd.read_csv(predictions)[100:]
    assert (written["truth"] == written["predicted"]).mean() == result["accuracy"]
    assert f"{result['accuracy']:.2%}" in report.read_text("utf-8")

    by_column = "--label-time-column", "known"
    same = json.loads(icsl("evaluate", rows.with_suffix(".parquet"), *flags, *by_column).stdout)
    assert same | {"events_per_cpu_second": 0} == result | {"events_per_cpu_second": 0}


def test_scores_are_printed_beside_the_baselines_in_any_locale(rows):
    lines = icsl("evaluate", rows, env={"PYTHONIOENCODING": "ascii"}).stdout.splitlines()
    assert lines[6].split() == ["model", "last", "label", "majority"]
    assert lines[7].split()[2:] == ["50.00%", "75.00%"]
    assert lines[-1].startswith("PR-AUC is for 'fraudé': 25.00% of the rows")


def test_the_demo_reads_other_formats(rows):
    done = icsl("demo", rows.with_suffix(".parquet"), "--json")
    assert json.loads(done.stdout)["predictions"] == 300


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--delay 3d", "a time needs --time-column"),
        ("--delay 1.5 --time-column at", "expected a number of events, or a time"),
        ("--label-time-column at", "it needs --time-column"),
        ("--missing-labels nan", "from 0 to 1"),
        ("--predictions out.xlsx", "ends in .csv or .jsonl"),
        ("--report out.csv", "ends in .html"),
    ],
)
def test_a_bad_flag_is_explained(rows, flags, message):
    assert message in error_of("evaluate", rows, *flags.split())


def test_the_input_is_never_overwritten(rows):
    before = rows.read_bytes()
    assert "is the input file" in error_of("evaluate", rows, "--predictions", rows)
    assert rows.read_bytes() == before


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "icsl_stream", "--help"]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & {"confluent_kafka", "msgspec", "numpy", "pydantic", "rich", "torch"}


def test_the_scores_say_which_rows_they_cover(rows):
    assert "150 labelled rows, without 150 that" in icsl("evaluate", rows, "--delay", 50).stdout
    result = json.loads(icsl("evaluate", rows, "--delay", 50, "--score-from", 20, "--json").stdout)
    assert (result["warming_up"], result["scored"], result["score_from"]) == (150, 280, 20)
