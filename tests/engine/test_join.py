import pytest

from harness.driver import (
    Driver,
    assert_same_answers,
    event,
    label,
    prequential,
    threshold_task,
)
from icsl_stream.engine import cache, engine
from icsl_stream.messages.inputs import Tick

X = {"x": 1}
DAY = 86_400_000


def test_status_goes_from_null_through_warming_up_to_ok():
    predictions = Driver().run(*prequential(*threshold_task(102)))
    assert (predictions[0].label, predictions[0].probabilities) == (None, {})
    assert all(prediction.label for prediction in predictions[1:])
    assert [p.status for p in predictions] == ["warming_up"] * 100 + ["ok"] * 2
    assert [p.labels_seen for p in predictions] == list(range(102))


def test_ids_compare_as_text_and_come_back_as_sent():
    driver = Driver()
    (prediction,) = driver.run(event(17, X), label("17", "a"))
    assert (prediction.id, driver.counts().labels_seen) == (17, 1)


def test_streams_share_neither_ids_nor_memory():
    driver = Driver()
    driver.run(*prequential([X], ["a"], stream="one"), *prequential([X], ["b"], stream="two"))
    asked = driver.run(event(9, X, stream="one"), event(9, X, stream="two"))
    assert [p.probabilities for p in asked] == [{"a": 1}, {"b": 1}]


def test_an_early_label_is_hidden_from_its_event_and_then_learned():
    driver = Driver()
    driver.run(*prequential([X], ["old"]), label(1, "new"))
    assert driver.counts().early_labels == 1
    own, following = driver.run(event(1, X), event(2, X))
    assert (own.probabilities, own.labels_seen) == ({"old": 1}, 1)
    assert (set(following.probabilities), following.labels_seen) == ({"old", "new"}, 2)
    assert driver.counts().early_labels == 0


def test_of_several_early_labels_the_last_is_learned_and_the_others_are_counted():
    driver = Driver()
    driver.run(label(1, "a"), label(1, "A "), label(1, "a"), label(1, "bad"), label(1, "BAD"))
    driver.run(event(1, X))
    assert driver.ask("show")["classes"] == {"bad": 1}
    assert (driver.counts().replaced_labels, driver.counts().duplicates) == (3, 1)


def test_records_sent_twice_count_once():
    records, driver = prequential(*threshold_task(150)), Driver()
    twice = driver.run(*(record for record in records for _ in range(2)), *records)
    assert_same_answers(twice, Driver().run(*records), tolerance=0)
    counts = driver.counts()
    assert (counts.events, counts.labels_seen, counts.duplicates) == (150, 150, 600)


def test_a_duplicate_is_known_in_any_key_order_and_after_new_features():
    driver = Driver()
    driver.run(event(1, {"a": 1, "b": "x"}), event(2, {"c": 1}))
    assert driver.run(event(1, {"b": "x", "a": 1.0, "d": None})) == []
    assert driver.dead_letters == []


@pytest.mark.parametrize("other", [{"x": 2}, {"x": 1, "y": 1}, {}])
def test_an_id_that_returns_with_other_features_is_a_dead_letter(other):
    driver = Driver()
    assert len(driver.run(event(1, X), label(1, "a"), event(1, other))) == 1
    (letter,) = driver.dead_letters
    assert "other features" in letter.reason


def test_corrections_replace_labels_in_memory_and_in_the_score():
    rows, labels = threshold_task(300)
    driver = Driver()
    driver.run(*prequential(rows, labels))
    before = driver.counts().accuracy.value
    driver.run(*(label(id, "up" if y == "down" else "down") for id, y in enumerate(labels)))
    driver.restart()
    assert driver.run(event("new", {"a": 1.5, "b": 0, "c": 0}))[0].label == "down"
    counts = driver.counts()
    assert (counts.labels_seen, counts.corrections) == (300, 300)
    assert counts.accuracy.value == pytest.approx(1 - before)


def test_the_score_is_that_of_the_published_prediction():
    """These are predicted from one class. When their labels come, the model would do well."""
    rows, labels = threshold_task(400)
    driver = Driver()
    driver.run(*prequential(rows[:100], ["up"] * 100), *map(event, range(100, 400), rows[100:]))
    driver.run(*map(label, range(100, 400), labels[100:]))
    assert driver.counts().accuracy.value == labels[100:].count("up") / 300


def test_predictions_that_were_warming_up_are_counted_and_not_scored():
    rows, labels = threshold_task(600)
    driver = Driver()
    driver.run(*map(event, range(400), rows), *map(label, range(400), labels))
    assert (driver.counts().warming_up, driver.counts().accuracy.value) == (400, None)
    driver.run(*prequential(rows[400:], labels[400:], first=400), label(0, "odd"))
    assert (driver.counts().warming_up, driver.counts().accuracy.scored) == (400, 200)
    assert driver.counts().accuracy.value > 0.95


def test_labels_of_several_types_are_one_class_that_keeps_its_first_type():
    labels = [1, 1.0, "1", True, "true", "1.0"]
    driver = Driver()
    driver.run(*prequential([{"x": x} for x in (0, 0, 0, 1, 1, 0)] * 5, labels * 5))
    driver.restart()
    one, true = driver.run(event("a", {"x": 0}), event("b", {"x": 1}))
    assert list(one.probabilities) == ["1", "true"]
    assert (repr(one.label), repr(true.label)) == ("1", "True")


def test_unmatched_records_expire_after_the_wait_and_are_counted_across_a_restart():
    driver = Driver()
    driver.run(event(1, X, at=DAY), label(2, "a", at=DAY), Tick(121 * DAY))
    assert (driver.counts().pending, driver.counts().early_labels) == (1, 1)
    driver.restart()
    driver.run(Tick(121 * DAY + 1))
    counts = driver.counts()
    assert (counts.pending, counts.expired_events) == (0, 1)
    assert (counts.early_labels, counts.expired_labels) == (0, 1)


def test_labels_for_expired_events_raise_one_alert_and_are_not_learned():
    driver = Driver(label_wait="1s")
    driver.run(event(1, X), event(2, X), label(1, "a", at=1500), label(2, "a", at=1600))
    assert [(alert.kind, alert.id) for alert in driver.alerts] == [("labels_late", 1)]
    assert (driver.counts().late_labels, driver.counts().labels_seen) == (2, 0)


def test_expiry_is_spread_over_steps_and_decides_the_same(monkeypatch):
    monkeypatch.setattr(engine, "EXPIRIES_PER_STEP", 10)
    driver = Driver(label_wait="1s")
    driver.run(*(event(id, X, stream=stream) for id in range(50) for stream in ("default", "idle")))
    driver.restart(label_wait="1s")
    driver.run(Tick(1500), label(49, "a"))
    assert (driver.counts().late_labels, driver.counts().labels_seen) == (1, 0)
    steps = 1
    while driver.engine.has_work_due:
        driver.run()
        steps += 1
    assert steps == 10
    for counts in driver.engine.counts().values():
        assert (counts.pending, counts.expired_events) == (0, 50)
    assert driver.engine.cache.lacks("idle")


def test_streams_leave_ram_when_idle_and_come_back_whole(monkeypatch):
    driver = Driver()
    driver.run(*prequential(*threshold_task(120)))
    assert not driver.engine.cache.lacks("default")
    monkeypatch.setattr(cache, "IDLE_S", 0)
    driver.run()
    assert driver.engine.cache.lacks("default")
    assert driver.run(event("next", {"a": 2, "b": 0, "c": 0}))[0].label == "up"


def test_each_stream_has_its_own_wait():
    driver = Driver(streams={"quick": {"label_wait": "1s"}})
    driver.run(event(1, X), event(1, X, stream="quick"))
    driver.run(Tick(2000))
    assert (driver.counts().pending, driver.counts("quick").pending) == (1, 0)


def test_reaching_the_cap_drops_the_oldest_and_raises_an_alert():
    driver = Driver(max_ids=3)
    driver.run(*(event(id, X) for id in range(5)), label(4, "a"))
    assert [(alert.kind, alert.id) for alert in driver.alerts] == [("waiting_cap", 3)]
    counts = driver.counts()
    assert (counts.expired_events, counts.pending, counts.labels_seen) == (2, 2, 1)


def test_labels_past_the_class_limit_are_refused_and_their_events_keep_waiting():
    driver = Driver(max_classes=3)
    driver.run(label(4, "early"), *prequential([X] * 4, "abcd"), event(4, X), label(3, "a"))
    assert [b'"label": "d"' in letter.source.value for letter in driver.dead_letters] == [
        True,
        False,
    ]
    assert all("limit of 3 classes" in letter.reason for letter in driver.dead_letters)
    assert (driver.counts().labels_seen, driver.counts().pending) == (4, 1)


def test_stored_state_stops_growing():
    driver, sizes = Driver(memory="paper", refresh=100, label_wait="100ms"), []
    for part in range(5):
        rows, labels = threshold_task(1500, seed=part)
        rows = [row | {"token": f"{part}-{at}x"} for at, row in enumerate(rows)]
        records = prequential(rows, labels, first=10_000 + 1500 * part)
        driver.run(*(record | {"at": record["id"]} for record in records))
        sizes.append(sum(map(len, driver.store.entries.values())))
    assert sizes[4] < 1.04 * sizes[2]  # the checkpoints of the track record are still filling up


def test_a_change_of_concept_raises_an_alert_and_a_steady_stream_none():
    rows, labels = threshold_task(4000)
    driver = Driver()
    driver.run(*prequential(rows[:3000], labels[:3000]))
    assert driver.alerts == []
    driver.run(
        *prequential(rows[3000:], ["up" if r["b"] > 0 else "down" for r in rows[3000:]], 3000)
    )
    assert driver.alerts[0].kind == "error_rise"
    assert 3000 < driver.alerts[0].id < 3100
    assert driver.alerts[0].figures["error_now"] > 0.2 > driver.alerts[0].figures["error_before"]
