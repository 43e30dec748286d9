"""A deployment's state, rebuilt from its changelog alone."""

from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from icsl_stream.engine.state.migration import load_stream_state, read_stream_state
from icsl_stream.engine.state.row_store import RowStore
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.engine.stream_memory import MEMORY, MemoryState
from icsl_stream.features.columns import GAP
from icsl_stream.kafka.cluster import Cluster
from icsl_stream.memory.rows import Row
from icsl_stream.worker.state.journal import Journal
from icsl_stream.worker.state.recovery import replay_changelogs
from icsl_stream.worker.state.table import StateTable


def stored_memories(settings):
    """Each stream's remembered rows, without their notes."""
    cluster, found = Cluster(settings), {}
    for partition in cluster.partitions(cluster.topics.changelog):
        with TemporaryDirectory() as folder, closing(StateTable(Path(folder) / "table")) as table:
            replay_changelogs(cluster, {partition: Journal(table)})
            found |= memories(table)
    return found


def memories(store):
    streams = [read_stream_state(value).stream for _, value in store.scan(Section.STREAM.value)]
    return {stream: _rows(StateTransaction(store), stream) for stream in streams}


def _rows(draft, stream):
    load_stream_state(draft, stream)  # migrates a stream that no worker has loaded yet
    state = StateNamespace(draft, Section.CONTEXT, stream).get(MemoryState, MEMORY) or MemoryState()
    old, fresh = RowStore(draft, stream, state.settled).load()
    numbers = old.index.tolist(), old.labels_before.tolist(), old.y.tolist()
    rows = [*map(Row, *numbers, (x.tobytes() for x in old.x)), *fresh]
    return [
        Row(row.index, row.labels_before, row.label, _without_last_gaps(row.vector)) for row in rows
    ]


def _without_last_gaps(vector):
    """A page is as wide as the memory was when it was last written."""
    while vector.endswith(GAP):
        vector = vector[: -len(GAP)]
    return vector
