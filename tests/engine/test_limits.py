"""No limit is used up for good: features, classes and streams give up their places."""

import random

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
from icsl_stream.engine.monitoring.scores import stored_scores
from icsl_stream.messages.inputs import Tick

ROWS, LABELS = threshold_task(1500)
SMALL = {"short_term_rows": 40, "long_term_rows": 20}


def features_of(driver):
    shown = driver.ask("show")
    return shown["numbers"] + shown["categories"]


def stored(driver):
    return b"".join(key + value for key, value in driver.store.entries.items())


def kinds(driver):
    return [alert.kind for alert in driver.alerts]


@pytest.mark.parametrize("width", [1999, 2000, 5000])
def test_one_wide_event_costs_later_ones_nothing(width):
    driver = Driver()
    driver.run(event("wide", {"blob": list(range(width))}))
    predictions = driver.run(*prequential(ROWS[:300], LABELS[:300]))
    assert accuracy(predictions[100:], LABELS[100:300]) > 0.9
    assert set("abc") <= set(features_of(driver))
    assert (driver.dead_letters, kinds(driver)) == ([], ["feature_cap"])
    assert len(driver.predictions) == 301


def test_keys_that_never_repeat_give_way_to_a_new_feature_that_does():
    rows = [{"b": row["b"], f"key{id}": 1} for id, row in enumerate(ROWS)]
    rows[700:] = [row | {"a": ROWS[id]["a"]} for id, row in enumerate(rows[700:], 700)]
    driver = Driver(max_features=100)
    predictions = driver.run(*prequential(rows, LABELS))
    assert accuracy(predictions[1200:], LABELS[1200:]) > 0.9
    assert len(features_of(driver)) <= 100
    assert driver.counts().dropped_features >= 1400
    assert (driver.dead_letters, kinds(driver).count("feature_cap")) == ([], 1)


def test_features_in_use_keep_their_places_and_unused_ones_lose_them():
    driver = Driver(max_features=3, model="majority")
    driver.run(*(event(id, {"a": 1, "b": 1, "old": 1}) for id in range(50)))
    driver.run(*(event(id, {"a": 1, "b": 1, "new": 1}) for id in range(50, 1000)))
    assert features_of(driver) == ["a", "b", "old"]
    driver.run(*(event(id, {"a": 1, "b": 1, "new": 1}) for id in range(1000, 1100)))
    assert features_of(driver) == ["a", "b", "new"]


def test_events_that_waited_while_columns_went_are_learned_with_their_own_values():
    rows = [{f"key{id}": id, "z": -id} | ({"late": id} if id > 100 else {}) for id in range(300)]
    driver = Driver(max_features=10, model="majority")
    driver.run(*map(event, range(300), rows))
    driver.restart(max_features=10, model="majority")
    driver.run(*(label(id, "a") for id in range(300)))
    exported = [row.features for _, row in driver.ask("export")["rows"]]
    assert all(found.items() <= row.items() for found, row in zip(exported, rows, strict=True))
    assert [found["z"] for found in exported] == [row["z"] for row in rows]
    assert exported[-1]["late"] == 299


def test_an_import_with_too_many_features_is_learned():
    driver = Driver(max_features=20)
    rows = [row | {f"key{id}": 1} for id, row in enumerate(ROWS[:300])]
    driver.run(history(rows, LABELS[:300]))
    assert (driver.replies, kinds(driver)) == ([{"imported": 300, "skipped": 0}], ["feature_cap"])
    assert accuracy(driver.run(*map(event, range(300, 400), ROWS[300:])), LABELS[300:400]) > 0.9


@pytest.mark.parametrize("way", ["corrected", "forgotten"])
def test_classes_without_rows_give_up_their_places(way):
    driver = Driver(max_classes=4)
    driver.run(*prequential(ROWS[:2], ["typo", "tpyo"]), event("waiting", {"a": 2}))
    driver.run(*prequential(ROWS[2:200], LABELS[2:200], first=2), event("late", {"a": -2}))
    if way == "corrected":
        driver.run(label(0, LABELS[0]), label(1, LABELS[1]))
    else:
        driver.ask("forget", ids=["0", "1"])
    assert b"typo" not in stored(driver)
    driver.restart(max_classes=4)
    (prediction,) = driver.run(event("next", {"a": 2}))
    assert (prediction.label, set(prediction.probabilities)) == ("up", {"up", "down"})

    correct = driver.counts().accuracy.correct
    driver.run(label("late", "down"), label("waiting", "new"), label("next", "newer"))
    assert driver.counts().accuracy.correct == correct + 1
    assert list(driver.ask("show")["classes"])[2:] == ["new", "newer"]
    assert "typo" not in stored_scores(driver.store, "default")[0].summary()["rolling"]["classes"]
    assert driver.dead_letters == []


@pytest.mark.parametrize("labelled", [False, True])
def test_a_feature_that_only_forgotten_events_had_goes_with_the_last_of_them(labelled):
    driver = Driver(**SMALL)
    driver.run(*(event(id, {"ada@example.org": 1, "a": 1}) for id in ("one", "two")))
    driver.run(*[label("one", "up")] * labelled, *prequential(ROWS[:300], LABELS[:300]))
    driver.ask("forget", ids=["one"])
    assert "ada@example.org" in features_of(driver)
    driver.restart(**SMALL)
    driver.ask("forget", ids=["two"])
    assert features_of(driver) == ["a", "b", "c"]
    assert b"ada@" not in stored(driver)
    assert accuracy(driver.run(*map(event, range(300, 400), ROWS[300:])), LABELS[300:400]) > 0.85


def test_a_forgotten_event_leaves_the_queue_of_the_default_label():
    driver = Driver(default_label="genuine", default_after="1s")
    driver.run(event("person-17", {"a": 1}, at=1), event(2, {"a": 1}, at=2))
    driver.run(event("person-18", {"a": 1}, at=3), event(4, {"a": 1}, at=900), Tick(1002))
    driver.ask("forget", ids=["person-17", "person-18"])
    assert b"person" not in stored(driver)
    driver.run(Tick(5000))
    assert driver.ask("show")["classes"] == {"genuine": 2}


@pytest.mark.parametrize("way", ["reset", "forgotten", "expired"])
def test_an_empty_stream_gives_up_its_place(way):
    limits = {"max_streams": 2, "label_wait": "1s"}
    driver = Driver(**limits)
    driver.run(*prequential([{}], "a", stream="kept"), event(1, {}, stream="gone"))
    driver.run(*[label(1, "a", stream="gone")] * (way != "expired"))
    assert driver.run(event(1, {}, stream="new")) == []
    assert "max_streams" in driver.dead_letters[0].reason
    emptying = {
        "reset": command("reset", stream="gone"),
        "forgotten": command("forget", stream="gone", ids=["1"]),
        "expired": Tick(1500),
    }
    driver.run(emptying[way])
    driver.restart(**limits)
    assert len(driver.run(event(1, {}, stream="new"), event(1, {}, stream="newer"))) == 1
    assert set(driver.engine.counts()) == {"kept", "new"}
    assert b"gone" not in stored(driver)


@pytest.mark.parametrize("job", ["explain", "forget", "correct"])
def test_costly_records_take_turns_with_other_streams(job):
    driver = Driver()
    driver.run(*prequential(ROWS[:300], LABELS[:300]), event(0, {}, stream="quiet"))
    costly = {
        "explain": lambda id: [event(300 + id, ROWS[id], explain=True)],
        "forget": lambda id: [command("forget", ids=[str(id)]), event(300 + id, ROWS[id])],
        "correct": lambda id: [label(id, LABELS[id + 1]), event(300 + id, ROWS[id])],
    }
    first = driver.step(
        *(r for id in range(150) for r in costly[job](id)), event(1, {}, stream="quiet")
    )
    assert "quiet" in {each.stream for each in first}
    assert 1 <= len(first) - 1 < 75
    assert "quiet" in {each.stream for each in driver.step(event(2, {}, stream="quiet"))}
    driver.restart()
    driver.settle()
    ids = [each.id for each in driver.predictions if each.stream == "default"]
    assert ids == list(range(450))
    assert not [key for key in driver.store.entries if key.startswith(b"b")]


@settings(max_examples=12)
@given(st.integers(0, 10**6), st.sampled_from(["builtin", "majority"]))
def test_places_that_come_and_go_give_the_same_answers_however_records_are_batched(seed, model):
    own = SMALL | {"max_features": 8, "max_classes": 4, "model": model}
    chance, records = random.Random(seed), []
    for id, row in enumerate(ROWS[:250]):
        records.append(event(id, row | {f"key{chance.randrange(10**6)}": "x"}))
        earlier = max(0, id - chance.randrange(30))
        records.append(label(earlier, chance.choice([LABELS[earlier]] * 9 + [f"odd{id}"])))
        if chance.random() < 0.03:
            records.append(command("forget", ids=[str(chance.randrange(id + 1))]))
    whole, cut = Driver(**own), Driver(**own)
    whole.run(*records)
    while records:
        size = chance.randint(1, 60)
        cut.step(*records[:size])
        records = records[size:]
        if chance.random() < 0.5:
            cut.restart(**own)
    cut.settle()
    assert_same_answers(cut.predictions, whole.predictions)
    assert "fallback" not in {each.status for each in whole.predictions}
    assert (cut.ask("export"), cut.ask("show")) == (whole.ask("export"), whole.ask("show"))
