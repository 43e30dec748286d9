"""A year of events with their own times is learned whole, whenever and however it is loaded."""

import random
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import driver as steps
from icsl_stream.engine import engine
from icsl_stream.messages.inputs import Arrival, Tick
from icsl_stream.testing import Driver

TOPICS = {"events": {"topic": "payments", "time": "at"}, "labels": {"topic": "cases", "time": "at"}}
CARDS = {"default_label": "genuine", "default_after": "30d"}
COUNT = 400
RIPE = 367  # of them are over 30 days old


def year(driver):
    """Events, and labels a day later, by time. The last label is of yesterday."""
    chance, records = random.Random(0), []
    for id in range(COUNT):
        at = driver.now - timedelta(days=366 - 365 * id / COUNT)
        amount = chance.randint(1, 100)
        truth = "fraud" if amount > 80 else "genuine"
        records.append({"id": id, "at": at.isoformat(), "amount": amount})
        records.append({"id": id, "at": (at + timedelta(days=1)).isoformat(), "label": truth})
    return sorted(records, key=lambda record: record["at"])


def load(driver, records):
    for record in records:
        (driver.send_label if "label" in record else driver.send_event)(record)


def of_now(driver):
    return {"id": "now", "at": driver.now.isoformat(), "amount": 1}


def assert_has_learned_the_pattern(driver):
    for amount, truth in (95, "fraud"), (30, "genuine"):
        answer = driver.send_event(of_now(driver) | {"id": f"new-{amount}", "amount": amount})
        assert (answer["status"], answer["label"]) == ("ok", truth)
    assert driver.dead_letters == []


@pytest.fixture(params=["just started", "idle"])
def make_driver(request):
    def make(**more):
        driver = Driver(**TOPICS, **more)
        if request.param == "idle":
            driver.advance("1m")
        return driver

    return make


@pytest.mark.parametrize("place", [0, COUNT // 2, COUNT])
def test_one_record_stamped_now_expires_nothing(make_driver, place):
    driver = make_driver()
    records = sorted(year(driver), key=lambda record: "label" not in record)  # labels first
    load(driver, [*records[:place], of_now(driver), *records[place:]])
    assert driver.counts()["labels_seen"] == COUNT
    assert_has_learned_the_pattern(driver)


@pytest.mark.parametrize("pause", ["30s", "1d", "119d"])
@pytest.mark.parametrize("first", ["amount", "label"])
def test_events_and_labels_can_be_loaded_one_after_the_other(make_driver, first, pause):
    driver = make_driver(model="majority")
    records = year(driver)
    load(driver, [record for record in records if first in record])
    driver.advance(pause)
    driver.restart()
    load(driver, [record for record in records if first not in record])
    counts = driver.counts()
    assert (counts["labels_seen"], counts["expired_events"], counts["expired_labels"]) == (
        400,
        0,
        0,
    )


def test_with_a_default_label_an_idle_worker_predicts_as_one_that_has_just_started():
    fresh, idle = Driver(**TOPICS, **CARDS), Driver(**TOPICS, **CARDS)
    records = [record for record in year(fresh) if record.get("label") != "genuine"]
    idle.advance("1m")
    for driver in fresh, idle:
        load(driver, records)
        driver.advance("1m")
    assert idle.predictions == fresh.predictions
    assert (idle.counts()["labels_seen"], idle.counts()["corrections"]) == (RIPE + 2, 0)
    assert_has_learned_the_pattern(idle)


@pytest.mark.parametrize(
    "order", ["after a live event", "labels later", "shuffled", "setting later"]
)
def test_with_a_default_label_every_old_event_is_learned_with_its_label(make_driver, order):
    driver = make_driver(**({} if order == "setting later" else CARDS))
    records = [record for record in year(driver) if record.get("label") != "genuine"]
    events = [record for record in records if "amount" in record]
    if order == "after a live event":
        load(driver, [of_now(driver), *records])
    elif order == "shuffled":
        load(driver, random.Random(0).sample(records, len(records)))
    else:
        load(driver, events)
        driver.restart(**CARDS)
        driver.advance("1m")
        load(driver, [record for record in records if "label" in record])
    driver.advance("1d")
    assert driver.counts()["labels_seen"] == pytest.approx(RIPE + 2, abs=2)
    assert_has_learned_the_pattern(driver)
    driver.advance("31d")
    assert (driver.counts()["pending"], driver.counts()["held_labels"]) == (0, 0)


def test_a_label_that_waited_in_kafka_during_an_outage_is_not_late():
    driver = steps.Driver(label_wait="1s")
    driver.run(Arrival(1000, 0), steps.event(1, {"x": 1}, at=1000))
    driver.run(Arrival(9000, 0), steps.label(1, "a", at=1500), Tick(9000))
    assert driver.counts().labels_seen == 1


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(20, 400))
def test_steps_and_restarts_change_no_answer_whatever_the_times(seed, budget):
    own = {"default_label": "a", "default_after": "100ms", "label_wait": "400ms"}
    own |= {"model": "majority", "refresh": 1, "events": {"repeats": "replace"}}
    chance, records, now = random.Random(seed), [], 1000
    for _ in range(150):
        now += chance.choice([0, 1, 5, 40])
        id, at = chance.randrange(60), now - chance.choice([0, 0, 3, 50, 99, 500])
        kinds = [steps.event(id, {"x": chance.randrange(3)}, at), steps.label(id, "b", at)]
        records.append([Arrival(now, 0), chance.choice(kinds)])
        records += [[Tick(now)]] * (chance.random() < 0.2)
    records.append([Tick(now + 1000)])
    whole, cut = steps.Driver(**own), steps.Driver(**own)
    whole.run(*(record for each in records for record in each))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "EXPIRIES_PER_STEP", budget)
        while records:
            size = chance.randint(1, 12)
            cut.step(*(record for each in records[:size] for record in each))
            records = records[size:]
            if chance.random() < 0.5:
                cut.restart(**own)
        cut.settle()
    assert cut.predictions == whole.predictions
    assert (cut.counts(), cut.ask("export")) == (whole.counts(), whole.ask("export"))
    assert (whole.counts().pending, whole.counts().held_labels) == (0, 0)
