import random
from contextlib import suppress

import pytest

from icsl_stream.errors import IcslError
from icsl_stream.service import journal
from tests.support.driver import event, label, prequential, threshold_task
from tests.support.log import CrashError, Logs, new_db


def filled_logs():
    logs, records = Logs(), prequential(*threshold_task(120))
    for start in range(0, len(records), 15):
        logs.add_input(records[start : start + 15], start)
    return logs


@pytest.mark.parametrize("seed", range(4))
def test_crashes_at_any_write_lose_and_change_nothing(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(journal, "PART_BYTES", 3000)
    calm, logs, chance = filled_logs(), filled_logs(), random.Random(seed)
    processor, calm_engine = calm.start(new_db(tmp_path))
    calm.run(processor)

    db, crashes, finished = new_db(tmp_path), -1, False
    while not finished:
        crashes += 1
        db = new_db(tmp_path) if chance.random() < 0.3 else db
        logs.writes_left = chance.randint(1, 40)
        with suppress(CrashError):
            processor, engine = logs.start(db)
            logs.run(processor)
            finished = True

    assert crashes > 5
    assert engine.counts() == calm_engine.counts()
    for actual, expected in zip(logs.predictions(), calm.predictions(), strict=True):
        assert actual == expected | {
            "probabilities": pytest.approx(expected["probabilities"], abs=1e-4)
        }


def test_records_that_were_routed_twice_are_read_once(tmp_path):
    logs, records = Logs(), [event(1, {"x": 1}), label(1, "a"), label(1, "b")]
    logs.add_input(records)
    logs.add_input([*records[1:], event(2, {"x": 1})], first_offset=1)
    processor, engine = logs.start(new_db(tmp_path))
    logs.run(processor)
    counts = engine.counts()["default"]
    assert (counts.events, counts.corrections, counts.duplicates) == (2, 1, 0)


def test_a_recreated_input_topic_is_read_from_its_start(tmp_path):
    logs = Logs()
    logs.add_input([event(1, {"x": 1})], topic_id="old")
    logs.add_input([event(2, {"x": 1})], topic_id="new")
    logs.run(logs.start(new_db(tmp_path))[0])
    assert [prediction["id"] for prediction in logs.predictions()] == [1, 2]


def test_a_repartitioned_internal_topic_is_refused(tmp_path):
    logs = filled_logs()
    logs.run(logs.start(new_db(tmp_path), layout="id/4")[0])
    with pytest.raises(IcslError, match="more partitions"):
        logs.start(new_db(tmp_path), layout="id/8")
