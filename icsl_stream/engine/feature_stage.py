"""The first stage of a stream's pipeline: it turns an event's features into a vector."""

from functools import lru_cache

import numpy as np
from msgspec import Struct, field

from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.renumbering import Renumbering
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.columns import Column, Columns, category_code, text_hash
from icsl_stream.features.reader import Features, category_key
from icsl_stream.memory.rows import as_matrix, take_columns, widened

COLUMNS, USAGE = "columns", "usage"  # the names under which the two are stored
AS_SPELT = -1  # the `columns_version` of an event whose categories were hashed as they were spelt

# At `max_features`, a column may give way if it is rare or unused.
RARE_SHARE = 0.01  # of the events since it was added
UNUSED_EVENTS = 1000  # in a row
FREED_SHARE = 0.25  # of `max_features`: freeing many places at once makes refits rare
EVENTS_BETWEEN_SWEEPS = 64  # at least, since each sweep costs a refit
COUNTED_AT_ONCE = 256  # vectors


def _no_counts() -> np.ndarray:
    return np.zeros(0, np.int64)


class ColumnState(Struct, array_like=True):
    """A stream's columns, as they are stored."""

    known: list[Column] = []
    numbers: Renumbering = field(default_factory=Renumbering)
    next_sweep: int = 0  # the count of events from which columns may give way again
    # The sorted codes in rows of table format 2, which hashed each category as it was spelt.
    spelt_codes: np.ndarray = field(default_factory=_no_counts)


class Usage(Struct, array_like=True):
    """Per column, how many events have had it. Only gaps change this, so a stream whose events
    are complete need not store it again."""

    added_at: np.ndarray = field(default_factory=_no_counts)  # the count of events before it
    missed: np.ndarray = field(default_factory=_no_counts)  # later events that lacked it
    idle: np.ndarray = field(default_factory=_no_counts)  # the latest of those, in a row

    def add_columns(self, count: int, events: int) -> None:
        self.added_at = np.append(self.added_at, np.full(count, events))
        self.missed = np.append(self.missed, np.zeros(count, np.int64))
        self.idle = np.append(self.idle, np.zeros(count, np.int64))

    def count(self, x: np.ndarray) -> None:
        """Count the next events."""
        gaps = np.isnan(widened(x, len(self.idle)))
        self.missed = self.missed + gaps.sum(0)
        self.idle = np.where(gaps.all(0), self.idle + len(x), gaps[::-1].argmin(0))


class FeatureStage:
    """Keeps a stream's columns within `max_features`, and encodes events over them.

    A new feature gets a column while there is room. After that, rare and unused columns give way,
    and a feature that still finds no room is left out of its event.
    """

    def __init__(
        self, transaction: StateTransaction, stream_state: StreamState, limit: int
    ) -> None:
        self._namespace = StateNamespace(transaction, Section.COLUMNS, stream_state.stream)
        self._stream_state = stream_state
        self._limit = limit
        self._state = self._namespace.get(ColumnState, COLUMNS) or ColumnState()
        self._usage = self._namespace.get(Usage, USAGE) or Usage()
        self._uncounted: list[bytes] = []
        self._has_gaps = bool(self._usage.idle.any())  # whether events need counting at all
        self._unsaved: dict[str, object] = {}
        self.columns = Columns(self._state.known)
        self._state.known = self.columns.known
        self._choose_code()

    def encode(self, features: Features) -> EventState | None:
        """A new event's state, or None if one of its features has no column."""
        if (vector := self.columns.encode(features)) is None:
            return None
        self._stream_state.encoded += 1
        self._has_gaps = self._has_gaps or len(features) < len(self.columns.known)
        if self._has_gaps:
            self._uncounted.append(vector)
            if len(self._uncounted) == COUNTED_AT_ONCE:
                self._count()
        texts = self.columns.texts(features)
        return EventState(vector, texts, columns_version=self._state.numbers.version)

    def add_columns(self, features: Features) -> Features:
        """Add columns for the new features, as far as there is room. Returns those that fit."""
        new = self.columns.lacking(features)
        if len(new) > (room := max(0, self._limit - len(self.columns.known))):
            new = new[: (room + 1) // 2]  # one event must not take all that is left
        if new:
            self._count()
            self.columns.add(new)
            self._usage.add_columns(len(new), self._stream_state.encoded)
            self._note_change()
        place_of = self.columns.place_of
        return {name: v for name, v in features.items() if place_of(name, v) is not None}

    def giving_way(self, features: Features) -> list[int]:
        """The columns to remove, if these features would pass the limit. The event's own stay."""
        events = self._stream_state.encoded
        usage = self._usage
        excess = len(self.columns.known) + len(self.columns.lacking(features)) - self._limit
        if excess <= 0 or events < self._state.next_sweep:
            return []
        uses = self._uses()
        shares = np.where(usage.idle < UNUSED_EVENTS, uses / (events - usage.added_at).clip(1), 0)
        shares[uses <= 1] = -1  # a key that has never repeated
        own = (self.columns.place_of(name, value) for name, value in features.items())
        shares[[at for at in own if at is not None]] = 1
        rare = np.argsort(shares, kind="stable")[: (shares < RARE_SHARE).sum()]
        count = max((shares < 0).sum(), excess + int(FREED_SHARE * self._limit))
        if len(rare):
            self._state.next_sweep = events + EVENTS_BETWEEN_SWEEPS
        return rare[:count].tolist()

    def uncount(self, vector: bytes) -> None:
        """Take back an event, which is forgotten or replaced."""
        self._count()
        had = ~np.isnan(widened(as_matrix([vector]), len(self.columns.known))[0])
        self._usage.missed = self._usage.missed + had
        self._unsaved[USAGE] = self._usage

    def forget(self, vectors: list[bytes], remembered: np.ndarray) -> list[int]:
        """Take back these events. Returns the columns that no other has had."""
        for vector in vectors:
            self.uncount(vector)
        if len(codes := self._state.spelt_codes):
            stays = ~np.isin(codes, as_matrix(vectors)) | np.isin(codes, remembered)
            self._state.spelt_codes = codes[stays]
            self._choose_code()
            self._note_change()
        is_gone = np.isnan(widened(remembered, len(self.columns.known))).all(0)
        return np.flatnonzero(is_gone & (self._uses() <= 0)).tolist()

    def keep(self, kept: list[int]) -> None:
        """Remove all columns but those with these numbers."""
        self._count()
        usage = self._usage
        self._usage = Usage(usage.added_at[kept], usage.missed[kept], usage.idle[kept])
        self._state.numbers.keep(kept)
        self.columns.keep(kept)
        self._note_change()

    def update(self, event: EventState) -> None:
        """Bring an event's vector up to the present columns."""
        if event.columns_version == self._state.numbers.version:
            return
        x = np.frombuffer(event.vector)
        if event.columns_version == AS_SPELT:
            codes = {text_hash(text): self.columns.code(text) for text in event.texts}
            x = np.array([codes.get(value, value) for value in x.tolist()], float)
        sources = np.array(self.sources(max(0, event.columns_version)), int)
        if event.vector and len(sources):
            x = np.where(sources < 0, np.nan, take_columns(x[None], sources)[0])
        event.vector = x[: len(sources)].tobytes()
        event.columns_version = self._state.numbers.version

    def sources(self, version: int) -> list[int]:
        """The numbers that the first columns had in that version, or -1 for those it lacked."""
        numbers = self._state.numbers
        if version == numbers.version:
            return list(range(len(self.columns.known)))
        return numbers.sources(version)

    def save(self) -> None:
        self._count()
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def _uses(self) -> np.ndarray:
        self._count()
        return self._stream_state.encoded - self._usage.added_at - self._usage.missed

    def _count(self) -> None:
        if self._uncounted:
            self._usage.count(as_matrix(self._uncounted))
            self._unsaved[USAGE] = self._usage
            self._uncounted = []
            self._has_gaps = bool(self._usage.idle.any())

    def _note_change(self) -> None:
        self._unsaved = {COLUMNS: self._state, USAGE: self._usage}

    def _choose_code(self) -> None:
        """A category that old rows hold under one of its spellings keeps that spelling's code."""
        stored = self._state.spelt_codes

        def code(text: str) -> int:
            key = category_key(text)
            for spelt in map(text_hash, (text, key, key.upper(), key.title())):
                if spelt in stored[stored.searchsorted(spelt) :][:1]:
                    return spelt
            return category_code(text)

        self.columns.code = lru_cache(256)(code) if len(stored) else category_code
