import struct
from typing import get_args

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.driver import (
    Driver,
    accuracy,
    assert_same_answers,
    command,
    event,
    history,
    label,
    prequential,
    threshold_task,
)
from icsl_stream.constants import MemoryName
from icsl_stream.engine import engine, memory_commands
from icsl_stream.messages.inputs import Tick

ROWS, LABELS = threshold_task(700)
SECRET = {"a": 0.123456789, "b": 2.5, "c": 1.0, "email": "ada@example.org"}
SMALL = {"short_term_rows": 40, "long_term_rows": 20}


def exported(driver):
    return [tuple(row) for _, row in _plain(driver.ask("export")["rows"])]


def _plain(page):
    return [(index, (row.id, row.label, row.features)) for index, row in page]


def traces(driver):
    """Which of the secret's parts are anywhere in the store."""
    stored = b"".join(key + value for key, value in driver.store.entries.items())
    parts = b"person-17", b"ada@example.org", struct.pack("d", SECRET["a"])
    return [part for part in parts if part in stored]


def test_an_import_starts_a_stream_warm_and_publishes_nothing():
    driver = Driver()
    assert driver.run(history(ROWS[:500], LABELS[:500])) == []
    predictions = driver.run(*(event(f"e{n}", row) for n, row in enumerate(ROWS[500:])))
    assert {(p.status, p.labels_seen) for p in predictions} == {("ok", 500)}
    assert accuracy(predictions, LABELS[500:]) > 0.95
    counts = driver.counts()
    assert (counts.events, counts.imported, counts.pending) == (200, 500, 200)
    assert driver.alerts == []


def test_an_import_skips_known_ids_and_its_rows_can_be_corrected():
    driver = Driver()
    driver.run(event(0, ROWS[0]), label(1, "odd"))
    driver.run(history(ROWS[:10], LABELS[:10]), history(ROWS[:10], LABELS[:10]), label(2, "late"))
    assert driver.replies == [{"imported": 9, "skipped": 1}, {"imported": 0, "skipped": 10}]
    assert [row[:2] for row in exported(driver)[:2]] == [(1, "odd"), (2, "late")]
    assert (driver.counts().early_labels, driver.counts().accuracy.scored) == (0, 0)


def test_an_import_past_the_class_limit_changes_nothing():
    driver = Driver(max_classes=2)
    driver.run(*prequential(ROWS[:20], LABELS[:20]))
    before = driver.ask("show")
    driver.run(history([ROWS[20], SECRET], ["up", "third"], first=20))
    assert "max_classes" in driver.replies[-1]["error"]
    assert driver.ask("show") == before


def test_an_export_gives_the_rows_as_they_were_sent_page_by_page(monkeypatch):
    rows = [row | {"zone": f"z{n % 3}", "note": "x" * 101} for n, row in enumerate(ROWS[:150])]
    driver = Driver()
    driver.run(*prequential(rows, [n % 2 for n in range(150)]), event("waiting", SECRET))
    driver.restart()
    note = {"note": exported(driver)[0][2]["note"]}
    assert note["note"].startswith("#")
    assert exported(driver) == [(n, n % 2, row | note) for n, row in enumerate(rows)]
    monkeypatch.setattr(memory_commands, "PAGE_BYTES", 300)
    page = driver.ask("export", start=100)
    assert (page["rows"][0][0], page["end"]) == (100, 150)
    assert len(page["rows"]) < 10


@pytest.mark.parametrize("labels_after", [None, 0, 30])
@pytest.mark.parametrize("memory", [name for name in get_args(MemoryName) if name != "paper"])
def test_a_forgotten_event_leaves_no_trace(memory, labels_after):
    """Whether it is waiting, fresh or settled."""
    driver = Driver(memory=memory, **SMALL)
    driver.run(*prequential(ROWS[:70], LABELS[:70]), event("person-17", SECRET))
    if labels_after is not None:
        later = prequential(ROWS[:labels_after], LABELS[:labels_after], first=70)
        driver.run(label("person-17", "up"), *later)
    assert len(traces(driver)) == 3
    assert driver.ask("forget", ids=["person-17", "nobody"]) == {"found": [True, False]}
    assert traces(driver) == []
    assert (driver.counts().pending, driver.counts().forgotten) == (0, 1)
    predictions = driver.run(*prequential(ROWS[200:260], LABELS[200:260], first=200))
    assert {p.model for p in predictions} == {"builtin"}
    assert "fallback" not in {p.status for p in predictions}


def test_a_row_is_forgotten_after_its_id_has_expired():
    driver = Driver(label_wait="1s")
    driver.run(event("person-17", SECRET, at=1), label("person-17", "up", at=2))
    driver.run(*prequential(ROWS[:30], LABELS[:30], at=9000), Tick(20_000))
    assert driver.ask("forget", ids=["person-17"]) == {"found": [True]}
    assert traces(driver) == []
    assert len(exported(driver)) == 30


def test_a_stream_goes_on_once_all_its_rows_are_forgotten():
    driver = Driver()
    driver.run(*prequential(ROWS[:5], LABELS[:5]), command("forget", ids=list("01234")))
    driver.restart()
    assert driver.ask("show")["rows"] == 0
    predictions = driver.run(*prequential(ROWS[:200], LABELS[:200], first=5))
    assert predictions[0].label is None
    assert accuracy(predictions[100:], LABELS[100:200]) > 0.9


def test_after_a_reset_of_many_steps_a_stream_is_as_new_and_others_are_untouched(monkeypatch):
    monkeypatch.setattr(engine, "EXPIRIES_PER_STEP", 50)
    again = prequential([row | {"on": True} for row in ROWS[:120]], LABELS[:120])
    driver = Driver()
    driver.run(event("person-17", SECRET), *prequential(ROWS[:200], LABELS[200:400]))
    driver.run(*prequential(ROWS[:30], LABELS[:30], stream="other"))
    driver.predictions.clear()
    driver.step(command("reset"), *again)
    assert driver.engine.held_up
    driver.restart()
    driver.settle()
    assert_same_answers(driver.predictions, Driver().run(*again))
    assert (driver.replies, traces(driver)) == ([{}], [])
    assert (driver.counts().events, driver.counts("other").labels_seen) == (120, 30)


@pytest.mark.parametrize("action", ["show", "export", "forget", "reset"])
def test_a_command_does_not_start_a_stream(action):
    driver = Driver()
    assert driver.ask(action, stream="typo") == {"error": "there is no stream 'typo'"}
    assert driver.engine.counts() == {}


@settings(max_examples=10)
@given(st.data())
def test_commands_give_the_same_answers_however_records_are_batched(data):
    records = prequential(ROWS[:120], LABELS[:120])
    for _ in range(4):
        at = data.draw(st.integers(2, len(records)))
        recent = [str(at // 2 - back) for back in range(data.draw(st.integers(1, 3)))]
        choices = [
            command("forget", ids=recent),
            history(ROWS[300:330], LABELS[300:330], 1000 + at),
        ]
        records.insert(at, data.draw(st.sampled_from([*choices, command("reset")])))
    whole, cut = Driver(**SMALL), Driver(**SMALL)
    whole.run(*records)
    whole.settle()
    while records:
        size = data.draw(st.integers(1, 60))
        cut.step(*records[:size])
        records = records[size:]
        if data.draw(st.booleans()):
            cut.restart(**SMALL)
    cut.settle()
    assert_same_answers(cut.predictions, whole.predictions)
    assert (cut.replies, exported(cut)) == (whole.replies, exported(whole))
