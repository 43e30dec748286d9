"""What the service makes of streams that the engine holds up, or has removed."""

import urllib3

from harness.driver import command, event
from harness.processes import free_port, wait_for
from icsl_stream.kafka.internal.progress import CommitMetadata
from tests.support.log import TOPICS, Logs, new_table


def test_records_that_wait_in_the_engine_count_as_lag_also_after_a_restart(tmp_path, monkeypatch):
    monkeypatch.setattr("icsl_stream.engine.engine.EXPIRIES_PER_STEP", 300)
    logs = Logs()
    logs.add_input([event(id, {}) for id in range(2000)])
    processor = logs.run(logs.start(new_table(tmp_path), model="majority"))
    offset = len(logs.values[TOPICS.ordered])
    logs.arrived_ms = 1234
    logs.add_input([command("reset"), event("next", {})], first_offset=2000)
    logs.run_round(processor)
    logs.arrived_ms = 5678
    logs.add_tick(1)

    processor = logs.start(new_table(tmp_path), model="majority")
    steps = 0
    while processor.engine.held_up:
        commit = processor.commit()
        assert (commit.offset, processor.oldest_undone_ms) == (offset, 1234)
        assert CommitMetadata.parse(commit.metadata).is_unfinished
        logs.run_round(processor)
        steps += 1
    assert steps > 1
    assert logs.predictions()[-1]["id"] == "next"
    commit = processor.commit()
    assert (commit.offset, processor.oldest_undone_ms) == (offset + 2, None)
    assert not CommitMetadata.parse(commit.metadata).is_unfinished


def test_a_stream_that_gives_up_its_place_leaves_the_scores_and_all_that_shows_them(deployment):
    def is_shown(stream):
        pages = (
            urllib3.request("GET", f"http://127.0.0.1:{port}/{path}") for path in ("", "metrics")
        )
        return [stream in page.data.decode() for page in pages]

    port = free_port()
    deployment.env["ICSL_MAX_STREAMS"] = "1"
    deployment.create(partitions=1).worker("--web-port", port)
    deployment.send([event(1, {"a": 1}, stream="leaver")])
    wait_for(lambda: all(is_shown("leaver")))
    deployment.icsl("memory", "reset", "--stream", "leaver", "--yes")
    deployment.send([event(1, {"a": 1}, stream="newcomer")])
    assert list(deployment.settle()) == ["newcomer"]
    assert [m.value() for m in deployment.read("scores") if m.key() == b"leaver"][-1] is None
    wait_for(lambda: all(is_shown("newcomer")) and not any(is_shown("leaver")))
