"""Each record is taken in once, however the router jumps and whenever the ordered topic goes."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from harness.driver import event
from icsl_stream.kafka.internal.envelope import position_marker
from icsl_stream.kafka.internal.progress import Cursor, TopicLayout
from icsl_stream.worker.processing import inbox
from tests.support.log import TOPICS, Logs, new_table

INPUT, IDS, ORIGIN = ("t", 0), {"t": "id"}, "id/0"


@given(st.lists(st.tuples(st.integers(0, 40), st.lists(st.integers(1, 9), max_size=3)), max_size=9))
def test_a_cursor_knows_just_what_has_been_routed(runs):
    cursor, routed = Cursor(), set()
    for at, counts in runs:
        cursor = cursor.after(replace(position_marker({INPUT: range(at, at)}, IDS), is_start=True))
        for count in counts:
            routed |= set(offsets := range(at, at := at + count))
            cursor = cursor.after(position_marker({INPUT: offsets}, IDS))
        assert {offset for offset in range(70) if cursor.has_passed(ORIGIN, offset)} == routed
        assert cursor.position(ORIGIN) == min(set(range(at, 70)) - routed)


@pytest.mark.parametrize("seed", range(8))
def test_streams_that_had_overtaken_do_nothing_twice_in_a_new_topic(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(inbox, "BATCH_RECORDS", 4)
    chance, logs, overtakings = random.Random(seed), Logs(), 0
    streams = chance.choices("abcd", [12, 4, 2, 1], k=400)
    records = [event(id, {}, stream=stream) for id, stream in enumerate(streams)]
    ordered, position = logs.values[TOPICS.ordered], 0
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
