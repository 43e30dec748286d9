import random
from contextlib import suppress

import pytest

from harness.driver import event, prequential, threshold_task
from icsl_stream.errors import IcslError
from icsl_stream.kafka.internal.progress import TopicLayout
from icsl_stream.worker.processing import inbox
from icsl_stream.worker.state import journal, snapshot
from tests.support.log import CrashError, Logs, new_table
from tests.support.stored import memories


def filled_logs():
    """A busy stream and two quiet ones, with ticks, late labels and records routed twice."""
    chance = random.Random(0)
    logs = Logs()
    timed = []
    for stream, count in [("busy", 150), ("quiet", 25), ("rare", 6)]:
        for number, record in enumerate(prequential(*threshold_task(count), stream=stream)):
            late = chance.choice([0, 0, 0, 30, 90]) if "label" in record else 0
            timed.append(record | {"at": 1 + 500 * (number // 2) // count + late})
    records = sorted(timed, key=lambda record: record["at"])
    for start in range(0, len(records), 15):
        first = max(0, start - chance.choice([0, 0, 20]))
        logs.add_input(records[first : start + 15], first)
        if chance.random() < 0.3:
            logs.add_tick(records[start]["at"] + chance.choice([0, 60]))
    logs.add_tick(700)
    return logs


def by_id(predictions):
    return sorted(predictions, key=lambda prediction: (prediction["stream"], prediction["id"]))


@pytest.mark.parametrize("seed", range(6))
def test_crashes_overtaking_and_trimming_lose_and_change_nothing(tmp_path, monkeypatch, seed):
    calm = filled_logs()
    logs = filled_logs()
    chance = random.Random(seed)
    undisturbed = calm.run(calm.start(new_table(tmp_path), label_wait="50ms"))
    monkeypatch.setattr(journal, "PART_BYTES", 6000)
    monkeypatch.setattr(inbox, "BATCH_RECORDS", 10)
    monkeypatch.setattr(snapshot, "MIN_GROWTH_BYTES", 20_000)
    monkeypatch.setattr(snapshot, "SLICE_BYTES", 100)

    tables = [new_table(tmp_path) for _ in range(2)]
    crashes = -1
    processor = None
    while not processor:
        crashes += 1
        table = chance.choice([*tables, new_table(tmp_path)])
        logs.writes_left = chance.randint(1, 50)
        with suppress(CrashError):
            processor = logs.run(logs.start(table, label_wait="50ms"), chance.randint(1, 12))

    assert crashes > 5
    assert logs.first > 0
    assert undisturbed.engine.counts()["busy"].late_labels > 0
    assert processor.engine.counts() == undisturbed.engine.counts()
    assert memories(table) == memories(undisturbed.journal.table)
    for actual, expected in zip(by_id(logs.predictions()), by_id(calm.predictions()), strict=True):
        assert actual == expected | {
            "probabilities": pytest.approx(expected["probabilities"], abs=1e-4)
        }


def test_a_recreated_input_topic_is_read_from_its_start(tmp_path):
    logs = Logs()
    logs.add_input([event(1, {"x": 1})], topic_id="old")
    logs.add_input([event(2, {"x": 1})], topic_id="new")
    logs.run(logs.start(new_table(tmp_path)))
    assert [prediction["id"] for prediction in logs.predictions()] == [1, 2]


def test_a_repartitioned_internal_topic_is_refused(tmp_path):
    logs = filled_logs()
    logs.run(logs.start(new_table(tmp_path), layout=TopicLayout("id", 4)))
    with pytest.raises(IcslError, match="among 4 partitions"):
        logs.start(new_table(tmp_path), layout=TopicLayout("id", 8))
