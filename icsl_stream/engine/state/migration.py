"""Reads the state of table format 2 as that of format 3.

A table can hold 50 million ids a stream, so nothing is rewritten at the start. A `StreamState`
or a join entry is converted whenever it is read, and the rest of a stream when it is first loaded.
"""

from array import array
from collections.abc import Iterable, Iterator
from itertools import islice
from math import isnan, nan

import numpy as np
from msgspec import Raw, Struct, ValidationError, field

from icsl_stream.constants import LabelValue
from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.label_flow import LabelFlow
from icsl_stream.drift.new_classes import NewClasses
from icsl_stream.engine.feature_stage import AS_SPELT, COLUMNS, USAGE, ColumnState, Usage
from icsl_stream.engine.join.entry import JoinEntry, JoinStage, digest
from icsl_stream.engine.join.expiry_queue import QueuePosition
from icsl_stream.engine.join.ripening import RipeningState
from icsl_stream.engine.learner import MODEL, ModelState
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.row_store import RowStore
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.engine.stream_memory import MEMORY, MemoryState
from icsl_stream.features.columns import Column, Columns, text_hash
from icsl_stream.features.reader import Features
from icsl_stream.memory.rows import Rows, as_matrix, stacked, widened
from icsl_stream.messages.binary import unpack
from icsl_stream.messages.inputs import Label
from icsl_stream.scores.counts import WARM_UP, Counts

ENOUGH_USES = 1000  # once every column has so many, further waiting events are not counted


class _QueueV2(Struct, array_like=True):
    """A `QueuePosition` of format 2."""

    first: int = 0
    end: int = 0
    taken: int = 0
    size: int = 0
    oldest_ms: int | None = None
    unripe: "_QueueV2 | None" = None  # its newer part, which `default_after` had yet to reach

    def upgraded(self) -> QueuePosition:
        return QueuePosition(self.first, self.end, self.taken, self.size, self.oldest_ms)


class _StreamStateV2(Struct, array_like=True):
    """A `StreamState` of format 2."""

    stream: str
    counts: Counts
    queue: _QueueV2
    unused: Raw
    alerted_ms: dict[str, int]
    clock_ms: int
    last_label: int = -1
    label_block: LabelBlock = field(default_factory=LabelBlock)
    label_flow: LabelFlow = field(default_factory=LabelFlow)
    new_classes: NewClasses = field(default_factory=NewClasses)


class EntryV2(Struct, array_like=True):
    """A join entry, which a saved classifier of version 1 also had for each waiting prediction."""

    stage: JoinStage
    digest: bytes
    position: int
    labels_before: int
    predicted: int
    label: int
    row: int
    vector: bytes  # only while it waited
    note: bytes
    early: Label | None
    since_ms: int
    confidence: float = 0.0
    last_label: int = -1
    texts: tuple[str, ...] = ()
    page: int = 0
    has_whole_id: bool = False

    def event(self) -> EventState:
        # Labels that were learned then were scored by their event's position.
        earlier = self.position if self.stage is JoinStage.LEARNED else self.labels_before
        return EventState(
            vector=self.vector,
            texts=self.texts,
            time_ms=self.since_ms,
            position=self.position,
            labels_before=self.labels_before,
            last_label=self.last_label,
            predicted=self.predicted,
            confidence=self.confidence,
            is_scored=earlier >= WARM_UP,
            note=self.note,
            label=self.label,
            row=self.row,
            columns_version=AS_SPELT,
        )


class _SnapshotV2(Struct, array_like=True):
    """The `MemoryState` and `ModelState` of format 2, which were one value."""

    labels_seen: int = 0
    revision: int = 0
    classes: list[LabelValue] = []
    class_totals: list[int] = []
    state_format: str = ""
    model_state: bytes = b""
    memory_format: str = ""
    memory_state: bytes = b""
    run_start: int = 0


def read_stream_state(stored: bytes) -> StreamState:
    try:
        return unpack(stored, StreamState)
    except ValidationError:
        old = unpack(stored, _StreamStateV2)
    unripe = old.queue.unripe
    return StreamState(
        stream=old.stream,
        counts=old.counts,
        clock_ms=old.clock_ms,
        arrived_ms=old.clock_ms,
        queue=old.queue.upgraded(),
        ripening=RipeningState({}, unripe.upgraded()) if unripe else None,
        alerted_ms=old.alerted_ms,
        last_label=old.last_label,
        has_rows=old.counts.labels_seen > 0,
        label_block=old.label_block,
        label_flow=old.label_flow,
        new_classes=old.new_classes,
    )


def read_entry(stored: bytes) -> JoinEntry:
    try:
        return unpack(stored, JoinEntry)
    except ValidationError:
        old = unpack(stored, EntryV2)
    return JoinEntry(
        stage=old.stage,
        since_ms=old.since_ms,
        page=old.page,
        record_digest=old.digest,
        event=old.event() if old.stage in (JoinStage.WAITING, JoinStage.LEARNED) else None,
        has_whole_id=old.has_whole_id,
        held=old.early,
    )


def vector_digest(features: Features, columns: Columns, sources: list[int]) -> bytes:
    """The digest by which format 2 knew an event, or none if it cannot have had this one.
    `sources` are the numbers that the columns had then."""
    values = [nan] * (1 + max(sources, default=-1))
    for name, value in features.items():
        place = columns.place_of(name, value)
        if place is None or place >= len(sources) or sources[place] < 0:
            return b""
        values[sources[place]] = text_hash(value) if isinstance(value, str) else value
    while values and isnan(values[-1]):
        values.pop()
    return digest(array("d", values).tobytes())


def load_stream_state(
    transaction: StateTransaction, stream: str, waiting: Iterable[EventState] = ()
) -> StreamState:
    """A stream's state, once the rest of it is in the present format.

    `waiting` are the events of a caller that keeps them outside the table.
    """
    states = StateNamespace(transaction, Section.STREAM, stream)
    if not (stored := states.get_packed()):
        return StreamState(stream)
    state = read_stream_state(stored)
    contexts = StateNamespace(transaction, Section.CONTEXT, stream)
    columns = StateNamespace(transaction, Section.COLUMNS, stream)
    if old := contexts.get(_SnapshotV2):
        memory = MemoryState(
            settled=old.labels_seen,
            revision=old.revision,
            classes=old.classes,
            class_totals=old.class_totals,
            strategy=old.memory_format,
            strategy_state=old.memory_state,
            run_start=old.run_start,
        )
        contexts.update({MEMORY: memory, MODEL: ModelState(old.state_format, old.model_state)})
        contexts.delete("")
    if known := columns.get(list[Column]):
        settled, fresh = RowStore(transaction, stream, old.labels_seen if old else 0).load()
        x = stacked(settled.x, Rows.of(fresh).x, as_matrix([event.vector for event in waiting]))
        x = widened(x, len(known))
        texts = x[:, [is_text for _, is_text in known]]
        codes = np.unique(texts[~np.isnan(texts)]).astype(np.int64)
        usage = _count_uses(state, x, _waiting_vectors(transaction, state))
        columns.update({COLUMNS: ColumnState(known, spelt_codes=codes), USAGE: usage})
        columns.delete("")
        states.put(state)
    return state


def _count_uses(state: StreamState, rows: np.ndarray, waiting: Iterator[bytes]) -> Usage:
    usage = Usage()
    x = rows
    usage.add_columns(rows.shape[1], events=0)
    while True:
        if len(x):
            usage.count(x)
            state.encoded += len(x)
        if (state.encoded - usage.missed).min() >= ENOUGH_USES:
            return usage
        if not len(x := as_matrix(list(islice(waiting, ENOUGH_USES)))):
            return usage


def _waiting_vectors(transaction: StateTransaction, state: StreamState) -> Iterator[bytes]:
    entries = map(read_entry, StateNamespace(transaction, Section.ID, state.stream).stored_packed())
    vectors = (e.event.vector for e in entries if e.event and e.stage is JoinStage.WAITING)
    return islice(vectors, max(0, state.counts.pending))
