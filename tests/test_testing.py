import re
import subprocess
import sys
from datetime import timedelta

import pytest

from harness.driver import assert_as_offline, event, label, prequential, threshold_task
from harness.processes import ROOT
from icsl_stream.engine import engine
from icsl_stream.errors import IcslError
from icsl_stream.testing import Driver


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_the_examples_of_the_classifier_in_the_docs_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first, second = blocks("docs/guides/python.md", "python")
    exec(first, names := {})
    assert names["model"].predict_one(names["event"]) == "genuine"
    exec(second, names)
    assert names["model"].predict_one("refund") == "complaint"


def test_the_examples_in_the_docs_pass(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "icsl.toml").write_text(blocks("docs/guides/own-topics.md", "toml")[0])
    names = {}
    exec("\n".join(blocks("docs/guides/testing.md", "python")), names)
    tests = [test for name, test in names.items() if name.startswith("test_")]
    assert len(tests) == 2
    for test in tests:
        test()


def test_flat_records_and_restarts_give_the_predictions_of_our_own_format():
    rows, labels = threshold_task(130)
    driver = Driver(events={"topic": "a", "id": "n"}, labels={"topic": "b", "id": "key"})
    for number, (row, truth) in enumerate(zip(rows, labels, strict=True)):
        driver.send_event(row | {"n": number, "label": truth})
        driver.send_label({"label": truth}, key=str(number))
        if number % 50 == 0:
            driver.restart()
    published = {(each["stream"], each["id"]): each for each in driver.predictions}
    assert_as_offline(published, prequential(rows, labels))
    assert driver.counts()["labels_seen"] == 130


def test_an_id_is_remembered_for_the_wait_from_its_arrival_whatever_its_event_time():
    driver = Driver(events={"topic": "a", "time": "at"}, label_wait="1d", start="2027-01-10")
    for number, at in enumerate(["2027-01-01", "2099-01-01", "2027-01-03", "2027-01-10T00:30"]):
        assert driver.send_event({"id": number, "at": at})
    driver.advance("24h")
    assert driver.counts()["pending"] == 4
    driver.advance(timedelta(milliseconds=1))
    assert driver.counts()["pending"] == 0


def test_a_long_job_is_finished_before_the_call_returns(monkeypatch):
    monkeypatch.setattr(engine, "EXPIRIES_PER_STEP", 2)
    driver = Driver(label_wait="1h", model="majority")
    for number in range(7):
        driver.send_event(event(number, {}))
    driver.advance("61m")
    assert driver.counts()["expired_events"] == 7
    driver.send_label(label(0, "a"))
    assert "labels_late" in [alert["kind"] for alert in driver.alerts]


def test_only_tracing_headers_and_those_asked_for_reach_the_prediction():
    driver = Driver(predictions={"headers": ["acme-*"]})
    passed = {"traceparent": b"00-1", "X-B3-TraceId": b"2", "baggage": None, "acme-tenant": b"\xff"}
    driver.send_event(event(1, {}), headers=passed | {"authorization": "secret"})
    driver.send_event(event(2, {}))
    assert [message.headers for message in driver.published] == [passed, None]


def test_a_mistake_changes_nothing_and_variables_are_not_read(monkeypatch):
    monkeypatch.setenv("ICSL_EVENTS_TOPIC", "elsewhere")
    driver = Driver()
    for mistake in (
        lambda: driver.restart(label_wait="soon"),
        lambda: driver.advance("-1h"),
        lambda: driver.send("elsewhere", {}),
        lambda: Driver(start="yesterday"),
    ):
        with pytest.raises(IcslError):
            mistake()
    driver.restart()
    assert driver.send_event(event(1, {}))["id"] == 1


def test_faust_is_not_imported():
    code = "import sys, icsl_stream.testing as t; t.Driver(); sys.exit('faust' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_header_asks_for_reasons_which_come_in_avro():
    driver = Driver(registry={"url": "http://127.0.0.1"}, predictions={"format": "avro"})
    for record in prequential(*threshold_task(20)):
        (driver.send_label if "label" in record else driver.send_event)(record)
    assert driver.predictions[-1]["reasons"] is None
    asked = driver.send_event(event(20, {"a": 2}), headers={"icsl-explain": "true"})
    assert {each["id"] for each in asked["reasons"]["neighbours"]} & set(map(str, range(20)))
