"""Internal topics as each format version wrote them. Never regenerate these files."""

from pathlib import Path

import pytest

from icsl_stream.messages.binary import unpack
from tests.support.driver import command
from tests.support.log import Logs, new_table
from tests.support.stored import memories


@pytest.mark.parametrize("name", ["version-2.msgpack"])
def test_stored_state_opens_and_carries_on(tmp_path, name):
    """A trimmed changelog, with 110 learned rows, a waiting event and an early label. Their
    partners are still unread."""
    logs = Logs()
    stored = (Path(__file__).parent / "formats" / name).read_bytes()
    logs.first, values = unpack(stored, tuple[int, dict[str, list[bytes]]])
    logs.values.update(values)
    processor = logs.run(logs.start(new_table(tmp_path)))
    counts, last = processor.engine.counts()["default"], logs.predictions()[-1]
    assert (counts.events, counts.labels_seen, counts.pending) == (112, 112, 0)
    assert (last["id"], last["status"], last["label"]) == ("early", "ok", "down")
    assert len(memories(processor.journal.table)["default"]) == 112
    logs.add_input([command("forget", ids=["5"])], topic_id="later")
    logs.run(processor)
    assert 5 not in [row.index for row in memories(processor.journal.table)["default"]]
