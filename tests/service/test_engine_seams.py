"""What the service makes of streams that the engine holds up, or has removed."""

from icsl_stream.service.progress import CommitNote
from tests.support.driver import command, event
from tests.support.log import TOPICS, Logs, new_table


def test_records_that_wait_in_the_engine_count_as_lag_also_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("icsl_stream.engine.engine.EXPIRIES_PER_STEP", 300)
    logs = Logs()
    logs.add_input([event(id, {}) for id in range(2000)])
    processor = logs.run(logs.start(new_table(tmp_path), model="majority"))
    offset, logs.arrived_ms = len(logs.values[TOPICS.ordered]), 1234
    logs.add_input([command("reset"), event("next", {})], first_offset=2000)
    logs.run_round(processor)
    logs.arrived_ms = 5678
    logs.add_tick(1)

    processor = logs.start(new_table(tmp_path), model="majority")
    steps = 0
    while processor.engine.held_up:
        commit = processor.commit()
        assert (commit.offset, processor.oldest_undone_ms) == (offset, 1234)
        assert CommitNote.parse(commit.note).is_unfinished
        logs.run_round(processor)
        steps += 1
    assert steps > 1
    assert logs.predictions()[-1]["id"] == "next"
    commit = processor.commit()
    assert (commit.offset, processor.oldest_undone_ms) == (offset + 2, None)
    assert not CommitNote.parse(commit.note).is_unfinished
