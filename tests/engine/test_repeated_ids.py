"""An id that comes again: as a duplicate, for another event, or as a new version of its event."""

import pytest

from harness import driver as engine
from harness.driver import event, label, threshold_task
from icsl_stream.testing import Driver

CARDS = {"default_label": "genuine", "default_after": "30d"}
REPLACE = {"events": {"repeats": "replace"}}


def two_runs_of_ids(driver):
    """Ids start again from 0 halfway. Returns the accuracy on new events afterwards."""
    rows, labels = threshold_task(900)
    for number, (row, truth) in enumerate(zip(rows[:600], labels, strict=False)):
        driver.send_event(event(number % 300, row))
        driver.send_label(label(number % 300, truth))
    answers = [driver.send_event(event(id, rows[id]))["label"] for id in range(600, 900)]
    return sum(a == b for a, b in zip(answers, labels[600:], strict=True)) / 300


def test_ids_that_start_again_spoil_no_row_and_raise_one_alert():
    driver = Driver()
    assert two_runs_of_ids(driver) > 0.95
    assert (driver.counts()["labels_seen"], driver.counts()["corrections"]) == (300, 0)
    assert len(driver.dead_letters) == 600
    assert "could be for either event" in driver.dead_letters[-1]["reason"]
    assert [(alert["kind"], alert["id"]) for alert in driver.alerts] == [("ids_reused", 0)]


def test_the_label_of_a_reused_id_is_refused_while_its_first_event_waits_and_after_a_restart():
    driver = Driver()
    driver.send_event(event(1, {"amount": 5}))
    driver.send_event(event(1, {"amount": 980}))
    driver.restart()
    driver.send_label(label(1, "fraud"))
    assert (driver.counts()["labels_seen"], len(driver.dead_letters)) == (0, 2)


def test_a_reused_id_takes_the_default_label_only_if_no_label_was_refused():
    driver = Driver(**CARDS)
    for id in 1, 2, 3:
        driver.send_event(event(id, {"amount": 5}))
    driver.send_label(label(1, "fraud"))  # before the id is reused, so it counts
    for id in 1, 2, 3:
        driver.send_event(event(id, {"amount": 980}))
    driver.send_label(label(2, "fraud"))
    driver.advance("31d")
    counts = driver.counts()
    assert (counts["labels_seen"], counts["assumed_labels"], counts["pending"]) == (2, 1, 1)


@pytest.mark.parametrize(
    "change",
    [
        {"events": {"categories": ["zip"]}},
        {"events": {"ignore": ["zip"]}},
        {"events": {"decimal": ","}},
        {"max_features": 1},
    ],
)
def test_a_duplicate_is_one_whatever_has_become_of_the_settings(change):
    driver, record = Driver(), event(1, {"zip": 4011, "amount": "1,200"})
    driver.send_event(record)
    driver.restart(**change)
    assert driver.send_event(record) is None
    assert (driver.counts()["duplicates"], driver.dead_letters) == (1, [])


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"a": 1, "word": "plumless"}, {"a": 1, "word": "buckeroo"}),  # they have one CRC-32
        ({"a": 1, "b": 2, "left out": 3}, {"a": 1, "b": 2, "left out": 4}),
    ],
)
def test_events_with_one_vector_and_other_values_are_no_duplicates(first, second):
    driver = Driver(max_features=2)
    driver.send_event(event(1, first))
    driver.send_event(event(1, second))
    assert (driver.counts()["duplicates"], len(driver.dead_letters)) == (0, 1)


def test_with_replace_ids_may_start_again():
    driver = Driver(**REPLACE)
    assert two_runs_of_ids(driver) > 0.95
    counts = driver.counts()
    assert (counts["labels_seen"], counts["replaced"], counts["corrections"]) == (600, 300, 0)
    assert driver.dead_letters == []
    assert "ids_reused" not in [alert["kind"] for alert in driver.alerts]


@pytest.mark.parametrize("is_labelled_between", [False, True])
def test_a_new_version_is_predicted_and_becomes_the_ids_only_row(is_labelled_between):
    driver = engine.Driver(**REPLACE)
    driver.run(event(1, {"amount": 5}), *[label(1, "draft")] * is_labelled_between)
    driver.restart(**REPLACE)
    assert len(driver.run(event(1, {"amount": 6}), event(1, {"amount": 6}))) == 1
    assert driver.counts().pending == 1
    driver.run(label(1, "fraud"), label(1, "fraud"))
    assert [(r.id, r.label, r.features) for _, r in driver.ask("export")["rows"]] == [
        (1, "fraud", {"amount": 6})
    ]
    assert (driver.counts().pending, driver.ask("show")["classes"]) == (0, {"fraud": 1})


def test_a_new_version_waits_anew_and_is_forgotten_with_the_old_one():
    driver = engine.Driver(label_wait="1s", **REPLACE)
    driver.run(event("ada", {"old": 1}, at=1), label("ada", "a"), event("ada", {"new": 1}, at=900))
    driver.run(event(2, {"x": 1}, at=1500))
    assert (driver.counts().pending, driver.counts().expired_events) == (2, 0)
    assert driver.ask("forget", ids=["ada"]) == {"found": [True]}
    stored = b"".join(key + value for key, value in driver.store.entries.items())
    assert [part for part in (b"ada", b"old", b"new") if part in stored] == []


def test_an_update_of_a_fraud_does_not_turn_it_genuine():
    driver = Driver(**CARDS, **REPLACE)
    for id in 1, 2:
        driver.send_event(event(id, {"amount": 5}))
    driver.send_label(label(1, "fraud"))
    driver.advance("20d")
    driver.send_event(event(1, {"amount": 6}))  # keeps its held label, and its time
    driver.advance("11d")
    assert (driver.counts()["labels_seen"], driver.counts()["assumed_labels"]) == (2, 1)
    for id in 1, 2:
        driver.send_event(event(id, {"amount": 7}))
    driver.advance("31d")
    assert (driver.counts()["labels_seen"], driver.counts()["pending"]) == (3, 1)


def test_refused_records_can_be_sent_again_once_replace_is_set():
    driver, again = Driver(), (event(1, {"amount": 980}), label(1, "fraud"))
    driver.send_event(event(1, {"amount": 5}))
    for settings in {}, REPLACE:
        driver.restart(**settings)
        driver.send_event(again[0])
        driver.send_label(again[1])
    assert (driver.counts()["labels_seen"], len(driver.dead_letters)) == (1, 2)
