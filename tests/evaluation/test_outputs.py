import csv
import json
import os
import re
import shutil
import subprocess
from dataclasses import replace

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.predictions_file import predictions_file
from icsl_stream.evaluation.report.page import render_report
from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.outputs import Alert
from icsl_stream.output_file import output_file
from icsl_stream.settings import Settings

MARKUP = '"><img src=x></title>'
CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --window-size=1200,900 --dump-dom"
)
# Runs beside the report, which allows no script of its own, and measures it as laid out.
PROBE = """<iframe src="report.html" width="1100" onload="
  const page = this.contentDocument, box = id => page.querySelector(id).getBoundingClientRect();
  document.title = JSON.stringify({
    images: page.images.length, heading: page.querySelector('h1').textContent.length,
    curve: box('polyline.model').width, alerts: page.querySelectorAll('path.alert').length,
    dots: page.querySelectorAll('circle').length, matrix: box('#confusion').right,
    classes: page.querySelectorAll('#confusion th[scope]').length})"></iframe>"""


def write_predictions(path, samples):
    with predictions_file(path, source=path.parent) as write:
        backtest(samples, Settings(), "s", on_predictions=write)
    assert list(path.parent.iterdir()) == [path]


def test_csv_has_a_column_for_each_class_and_no_formula(tmp_path):
    pairs = [("-1", "@id"), ("=A1", "k,\n1"), (None, "-2+3")]
    write_predictions(tmp_path / "out.csv", [Sample({"x": 1}, *pair) for pair in pairs])
    with (tmp_path / "out.csv").open(newline="") as file:
        header, first, second, third = csv.reader(file)
    assert ",".join(header) == "row,id,truth,predicted,status,labels_seen,p_-1,p_=A1"
    assert first == ["0", "'@id", "-1", "", "warming_up", "0", "", ""]
    assert second == ["1", "k,\n1", "'=A1", "-1", "warming_up", "1", "1.0", "0.0"]
    assert third[:3] == ["2", "'-2+3", ""]
    assert sum(map(float, third[-2:])) == pytest.approx(1, abs=1e-5)


def test_json_lines_keep_text_as_it_is(tmp_path):
    write_predictions(tmp_path / "out.jsonl", [Sample({"x": 1}, "=é")] * 2)
    assert json.loads((tmp_path / "out.jsonl").read_bytes().splitlines()[1]) == {
        "row": 1,
        "id": "1",
        "truth": "=é",
        "predicted": "=é",
        "status": "warming_up",
        "labels_seen": 1,
        "probabilities": {"=é": 1},
    }


def test_a_failed_run_leaves_the_older_output(tmp_path):
    path = tmp_path / "out.csv"
    path.write_text("older")
    with pytest.raises(IcslError, match="limit of 100 classes"):
        write_predictions(path, [Sample({"x": 1}, str(row)) for row in range(200)])
    assert [each.read_text() for each in tmp_path.iterdir()] == ["older"]


def test_an_output_that_cannot_or_must_not_be_written_fails_at_once(tmp_path):
    source, link = tmp_path / "rows.csv", tmp_path / "link.csv"
    source.touch()
    link.symlink_to(source)
    causes = {link: "is the input file", tmp_path: "regular file", tmp_path / "a/b": "No such"}
    for path, cause in causes.items():
        with pytest.raises(IcslError, match=cause), output_file(path, source):
            pytest.fail("the run began")


def report_of(classes, rows=400):
    names = [MARKUP, *map(str, range(1, classes))]
    samples = [Sample({"x": row % classes}, names[row % classes]) for row in range(rows)]
    result = backtest(samples, Settings(), "s")
    alert = Alert("s", "error_rise", "30", MARKUP, {})
    return render_report(replace(result, alerts=[alert]), MARKUP, {"Label delay": MARKUP})


@pytest.mark.parametrize(
    ("classes", "rows", "expected"),
    [(2, 400, "PR-AUC"), (60, 200, "(10 others)"), (1, 101, "100.00%"), (2, 50, "Nothing was")],
)
def test_the_report_escapes_text_and_loads_nothing(classes, rows, expected):
    page = report_of(classes, rows)
    assert expected in page
    assert not re.search(r"<img|<script|<link|url\(|https?:", page)


def test_the_report_of_40_classes_fits_a_browser(tmp_path):
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    (tmp_path / "report.html").write_text(report_of(40), "utf-8")
    (tmp_path / "probe.html").write_text(PROBE)
    flags = [*CHROMIUM_FLAGS.split(), "--allow-file-access-from-files"]
    flags += [f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    command = [chromium, *flags, (tmp_path / "probe.html").as_uri()]
    page = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
    seen = json.loads(re.search("<title>(.*)</title>", page)[1])
    assert (seen["images"], seen["heading"]) == (0, len(f"Backtest of {MARKUP}"))
    assert (seen["classes"], seen["alerts"]) == (40, 1)
    assert seen["dots"] > 0
    assert seen["curve"] > 500
    assert seen["matrix"] < 1100
