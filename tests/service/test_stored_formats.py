"""Internal topics as each format version wrote them. Never regenerate these files."""

from pathlib import Path

import pytest

from icsl_stream.messages.binary import unpack
from tests.support.log import Logs, new_db


@pytest.mark.parametrize("name", ["version-1.msgpack"])
def test_stored_state_opens_and_carries_on(tmp_path, name):
    """110 learned rows, a waiting event and an early label; their partners are still unread."""
    logs = Logs()
    stored = (Path(__file__).parent / "formats" / name).read_bytes()
    logs.values.update(unpack(stored, dict[str, list[bytes]]))
    processor, engine = logs.start(new_db(tmp_path))
    logs.run(processor)
    counts, last = engine.counts()["default"], logs.predictions()[-1]
    assert (counts.events, counts.labels_seen, counts.pending) == (112, 112, 0)
    assert (last["id"], last["status"], last["label"]) == ("early", "ok", "down")
