from datetime import timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.driver import Driver, assert_same_answers, event, label
from icsl_stream.engine import engine
from icsl_stream.errors import IcslError
from icsl_stream.evaluation.backtest import backtest
from icsl_stream.evaluation.samples import Sample
from icsl_stream.messages.inputs import Tick
from icsl_stream.settings import Settings, checked_settings, load_settings

CARDS = {"default_label": "genuine", "default_after": "1s"}


def payments(count, latest_ms=900, seed=0):
    """One a millisecond. Only frauds, about 5%, are ever labelled."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(count, 2)).round(3)
    frauds = rng.random(count) < 1 / (1 + np.exp(5.2 - 2.6 * x[:, 0]))
    rows = [{"a": a, "b": b} for a, b in x.tolist()]
    came = {n: 1 + n + int(rng.integers(1, latest_ms)) for n in np.flatnonzero(frauds).tolist()}
    records = [event(n, row, at=1 + n) for n, row in enumerate(rows)]
    records += [label(n, "fraud", at=at) for n, at in came.items()]
    return sorted(records, key=lambda record: (record["at"], "label" in record)), rows, came


def test_labels_that_come_early_do_not_skew_the_probabilities():
    records, _, came = payments(5000)
    driver = Driver(**CARDS)
    predictions = driver.run(*records)
    assert {(p.status, p.label) for p in predictions[:1000]} == {("warming_up", "genuine")}
    assert {p.status for p in predictions[1100:]} == {"ok"}
    chances = [p.probabilities.get("fraud", 0) for p in predictions]
    assert np.mean(chances[2000:]) == pytest.approx(len(came) / 5000, rel=0.3)

    fair = [label(n, "fraud" if n in came else "genuine", at=1001 + n) for n in range(5000)]
    fair += [record for record in records if "features" in record]
    fair = Driver(long_memory_mb=0).run(*sorted(fair, key=lambda record: record["at"]))
    alone = Driver(**CARDS, long_memory_mb=0).run(*records)  # the trees use a label at once
    assert_same_answers(alone[1100:], fair[1100:])
    driver.run(Tick(10_000))
    counts = driver.counts()
    assert (counts.labels_seen, counts.pending, counts.held_labels) == (5000, 0, 0)
    assert counts.assumed_labels == 5000 - len(came)
    assert driver.ask("show")["classes"] == {"genuine": 5000 - len(came), "fraud": len(came)}


def test_a_label_after_the_default_is_a_correction():
    driver = Driver(**CARDS)
    driver.run(event(1, {"a": 1}, at=1), event(2, {"a": 2}, at=2), Tick(1001))
    assert driver.ask("show")["classes"] == {"genuine": 1}
    driver.run(label(1, "fraud", at=5000))
    assert driver.ask("show")["classes"] == {"genuine": 1, "fraud": 1}
    assert (driver.counts().labels_seen, driver.counts().corrections) == (2, 1)


def test_a_jump_past_the_label_wait_loses_no_label():
    driver = Driver(label_wait="2s", **CARDS)
    driver.run(label(1, "fraud", at=1), event(1, {"a": 1}, at=2), event(2, {"a": 2}, at=3))
    driver.restart(label_wait="2s", **CARDS)
    driver.run(Tick(10**9))
    assert (driver.counts().labels_seen, driver.counts().expired_events) == (2, 0)


def test_an_event_that_comes_long_after_its_label_is_still_learned():
    driver = Driver(label_wait="2s", **CARDS)
    driver.run(label(1, "fraud", at=1), event(1, {"a": 1}, at=1900), Tick(2500))
    driver.run(Tick(3000))
    assert driver.ask("show")["classes"] == {"genuine": 0, "fraud": 1}


def test_the_setting_covers_waiting_events_and_gives_up_held_labels_when_it_goes():
    driver = Driver()
    driver.run(event(1, {"a": 1}, at=1), event(2, {"a": 2}, at=900), event(3, {"a": 3}, at=901))
    driver.restart(**CARDS)
    driver.run(label(2, "fraud", at=950), Tick(1500))
    assert (driver.counts().assumed_labels, driver.counts().held_labels) == (1, 1)
    driver.restart()
    driver.settle()
    assert driver.ask("show")["classes"] == {"genuine": 1, "fraud": 1}
    assert (driver.counts().pending, driver.counts().held_labels) == (1, 0)


@settings(max_examples=10)
@given(st.data())
def test_steps_ticks_and_restarts_change_no_answer(data):
    records = payments(300, latest_ms=200)[0]
    records = [r | {"at": r["at"] + 500 * (r["at"] > 200)} for r in records]  # with a pause
    own = {"default_label": "genuine", "default_after": "100ms", "label_wait": "400ms"}
    expected, driver = Driver(**own).run(*records), Driver(**own)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "EXPIRIES_PER_STEP", data.draw(st.integers(20, 400)))
        while records:
            size = data.draw(st.integers(1, 80))
            batch, records = records[:size], records[size:]
            driver.step(*batch, *[Tick(r["at"]) for r in records[: data.draw(st.integers(0, 1))]])
            if data.draw(st.booleans()):
                driver.restart(**own)
        driver.settle()
    assert_same_answers(driver.predictions, expected)


def test_a_backtest_shows_what_the_worker_publishes():
    records, rows, came = payments(1500, latest_ms=400)
    own = {"default_label": "genuine", "default_after": "200ms"}
    # Half a millisecond on, as the worker puts events first within one.
    samples = [
        Sample(row, "fraud", None, (1 + n) / 1000, (came[n] + 0.5) / 1000)
        if n in came
        else Sample(row, None, None, (1 + n) / 1000)
        for n, row in enumerate(rows)
    ]
    answers = []
    result = backtest(
        samples,
        Settings(**own),
        "default",
        timedelta(0),
        on_predictions=lambda p, *_: answers.extend(p),
    )
    for actual, expected in zip(answers, Driver(**own).run(*records), strict=True):
        assert actual.probabilities == pytest.approx(expected.probabilities, abs=1e-3)
    assert (result.events, result.labels_seen) == (1500, 1500)


def test_in_a_backtest_a_delay_in_rows_takes_the_place_of_default_after():
    _, rows, came = payments(3000)
    blank = [Sample(row, "fraud" if n in came else None) for n, row in enumerate(rows)]
    filled = [each._replace(label=each.label or "genuine") for each in blank]
    result = backtest(blank, Settings(**CARDS), "default", 200)
    assert result.log_loss == pytest.approx(backtest(filled, Settings(), "default", 200).log_loss)


def test_a_backtest_without_times_is_refused():
    with pytest.raises(IcslError, match="default_after needs the time of each row"):
        backtest([Sample({"a": 1}, None)], Settings(**CARDS), "default")


def test_a_threshold_decides_the_label_and_leaves_the_probabilities(monkeypatch):
    monkeypatch.setenv("ICSL_THRESHOLDS", "fraud=0.1")
    records = payments(2000)[0]
    plain = Driver(**CARDS).run(*records)
    keen = Driver(thresholds=load_settings().thresholds, **CARDS).run(*records)
    assert_same_answers(keen, plain)
    assert [p.label == "fraud" for p in keen] == [
        p.probabilities.get("fraud", 0) >= 0.1 for p in keen
    ]
    assert [p.label for p in keen].count("fraud") > 2 * [p.label for p in plain].count("fraud")


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"default_label": 0}, "default_label and default_after need each other"),
        (CARDS | {"default_after": "120d"}, "shorter than label_wait"),
        (CARDS | {"default_label": " "}, "default_label: expected a class"),
        ({"thresholds": {"fraud": 20}}, "thresholds.fraud"),
        ({"thresholds": "0.2"}, "expected CLASS=SHARE"),
    ],
)
def test_a_bad_setting_is_named(values, cause):
    with pytest.raises(IcslError, match=cause):
        checked_settings(values)
