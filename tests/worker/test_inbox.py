"""Streams take turns in a partition, and still get each record once."""

import random
import time
from threading import Event

import pytest

from harness.driver import event, label, prequential, threshold_task
from icsl_stream.engine import cache, ensemble_stage
from icsl_stream.kafka.internal.progress import TopicLayout
from icsl_stream.worker.processing import inbox
from tests.support.log import TOPICS, Logs, new_table


def test_a_quiet_stream_overtakes_a_busy_ones_backlog(tmp_path):
    logs = Logs()
    logs.add_input([*(event(id, {}) for id in range(20_000)), event(0, {}, stream="quiet")])
    logs.run(logs.start(new_table(tmp_path)), envelopes_per_round=100)
    streams = [prediction["stream"] for prediction in logs.predictions()]
    assert len(streams) == 20_001
    assert streams.index("quiet") <= 2 * inbox.BATCH_RECORDS


@pytest.mark.parametrize("restarts", [False, True])
def test_a_stream_that_waits_for_its_trees_holds_up_no_other(tmp_path, monkeypatch, restarts):
    records = [event(0, {}, stream="quiet"), *prequential(*threshold_task(1800), stream="busy")]
    calm, logs = Logs(), Logs()
    for each in calm, logs:
        each.add_input(records)
    calm.run(calm.start(new_table(tmp_path)))

    may_fit, fit_trees = Event(), ensemble_stage.fit_trees
    monkeypatch.setattr(ensemble_stage, "fit_trees", lambda *a: may_fit.wait(60) and fit_trees(*a))
    monkeypatch.setattr(cache, "SHARED_S", 600)
    processor = logs.run(logs.start(new_table(tmp_path), waits_for_trees=False))
    logs.add_input([event(1, {}, stream="quiet")], len(records))
    logs.run(processor)
    assert list(processor.engine.held_up) == ["busy"]
    assert 1000 < len(logs.predictions()) < 1200
    assert [logs.predictions()[-1][field] for field in ("stream", "id")] == ["quiet", 1]

    may_fit.set()
    if restarts:
        processor = logs.start(new_table(tmp_path), waits_for_trees=False)
    while logs.run(processor).engine.held_up:
        time.sleep(0.01)
    assert [each for each in logs.predictions() if each["stream"] == "busy"] == [
        each for each in calm.predictions() if each["stream"] == "busy"
    ]


def test_records_that_were_routed_twice_are_read_once(tmp_path):
    logs = Logs()
    records = [event(1, {"x": 1}), label(1, "a"), label(1, "b")]
    logs.add_input(records)
    logs.add_input([*records[1:], event(2, {"x": 1})], first_offset=1)
    counts = logs.run(logs.start(new_table(tmp_path))).engine.counts()["default"]
    assert (counts.events, counts.corrections, counts.duplicates) == (2, 1, 0)


@pytest.mark.parametrize("seed", range(8))
def test_streams_that_had_overtaken_do_nothing_twice_in_a_new_topic(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(inbox, "BATCH_RECORDS", 4)
    chance = random.Random(seed)
    logs = Logs()
    overtakings = 0
    streams = chance.choices("abcd", [12, 4, 2, 1], k=400)
    records = [event(id, {}, stream=stream) for id, stream in enumerate(streams)]
    ordered = logs.values[TOPICS.ordered]
    position = 0
    for generation in range(6):
        ordered.clear()
        while position < len(records):
            count = chance.randint(1, 9)
            logs.add_input(records[position : position + count], position)
            position += count
        for _ in range(chance.randint(1, 2)):  # a restart has to read some envelopes again
            processor = logs.start(
                new_table(tmp_path), TopicLayout(f"id-{generation}", 1), model="majority"
            )
            for _ in range(chance.randint(1, 5)):
                logs.run_round(processor, envelopes=chance.randint(1, 30))
        overtakings += bool(processor.progress.behind)
        position = processor.progress.start.position(f"{TOPICS.features}id/0")
    counts = logs.run(processor).engine.counts()
    assert overtakings >= 2
    assert sum(own.events for own in counts.values()) == len(records)
    assert sum(own.duplicates for own in counts.values()) == 0
    assert processor.inbox.overtakings == []
    assert list(processor.journal.table.scan(b"!cursor")) == []
