"""The part of a stream's feature stage that gives each event its history features."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from msgspec import Struct, field

from icsl_stream.constants import LabelValue
from icsl_stream.engine.state.event_state import EventId, EventState
from icsl_stream.engine.state.key_table import KeyTable, SweepState
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.columns import Columns
from icsl_stream.features.history import counting
from icsl_stream.features.history.layout import NO_SLOT, Key, Layout, places_of
from icsl_stream.features.history.places import KeyPlaces, key_places, tracked_places
from icsl_stream.features.history.plan import OFF, HistoryPlan
from icsl_stream.features.history.survey import SURVEY_EVENTS, Survey
from icsl_stream.memory.rows import as_matrix, take_columns
from icsl_stream.settings import StreamSettings

PLAN, COUNTERS = "plan", "counters"  # the names under which the two are stored
FIRST_SURVEY_END = 512  # events; a smaller stream has no history
LONGEST_SURVEY_INTERVAL = 32_768  # events
SOON_EVENTS = 1024  # so that a stream whose columns keep changing is not always being surveyed
NEVER = 1 << 62
RECORDS_IN_RAM = 200_000
VERSION_BYTES = 4  # at the start of `EventState.history`
_GAP = np.float16(np.nan).tobytes()


class HistoryCounters(Struct, array_like=True):
    """The part that changes with every event."""

    survey_end: int = 0  # a count of events
    survey: Survey | None = None
    labels: int = 0
    # Keys expire by this clock. It follows the events' times, and counts a second for an event
    # that has none.
    clock_s: float = 0
    last_ms: int = 0
    latest_ms: int = 0  # that two events in a row have reached, so that one wrong time does no harm
    sweep: SweepState = field(default_factory=SweepState)


@dataclass(slots=True)
class HistoryBatch:
    """The events and labels of a micro-batch in their order. One step can be both."""

    ids: Sequence[EventId]
    events: Sequence[EventState]
    is_event: Sequence[bool]
    slots: Sequence[int]  # of the labels' classes, or `NO_SLOT`
    x: np.ndarray  # [steps, the layout's columns]
    history: np.ndarray  # [events, the layout's codes]: in float32, but rounded as it is stored


class _LayoutCache:
    """The arrays that counting needs, which are valid until the layout or the columns change."""

    def __init__(self, layout: Layout, columns: Columns, idle_s: float) -> None:
        self.layout = layout
        self.column_count = len(columns.known)
        self.tag = layout.version.to_bytes(VERSION_BYTES)
        self.sources: dict[bytes, np.ndarray] = {}  # `places_of` the values, by an earlier tag
        self.tracked = tracked_places(layout, columns)
        self.record_width = counting.record_width(len(layout.classes))
        self.counter = counting.Counter(
            key_places(layout.keys, columns),
            idle_s,
            layout.places,
            np.empty(len(layout.keys) * layout.key_width),
            np.empty(len(layout.keys), np.uint32),
        )


class HistoryStage:
    """Counts a stream's events and labels by key, and writes each event's history vector.

    Steps gather until `count`, which must come before any other change. Every so often a survey of
    the latest events revises the layout.
    """

    def __init__(
        self,
        transaction: StateTransaction,
        stream_state: StreamState,
        columns: Columns,
        settings: StreamSettings,
    ) -> None:
        self._namespace = StateNamespace(transaction, Section.HISTORY, stream_state.stream)
        self._stream_state = stream_state
        self._columns = columns
        self._idle_s = settings.label_wait.total_seconds()
        self._is_on = settings.has_history
        self._setting = settings.key_names if self._is_on else OFF
        self.plan = self._namespace.get(HistoryPlan, PLAN) or HistoryPlan()
        first_end = max(FIRST_SURVEY_END, stream_state.encoded + SURVEY_EVENTS)
        self._counters = counters = self._namespace.get(HistoryCounters, COUNTERS) or (
            HistoryCounters(first_end)
        )
        if self.layout.version and self.plan.setting != self._setting:
            end = first_end if self._is_on else stream_state.encoded
            counters.survey_end = min(counters.survey_end, end)
        elif not self.layout.version:
            is_needed = self._is_on or settings.has_long_memory
            counters.survey_end = min(counters.survey_end, first_end) if is_needed else NEVER
        self._table = KeyTable(transaction, stream_state.stream, counters.sweep)
        self._steps: list[tuple[EventId, EventState, bool, int]] = []
        self._numbers: list[float] = []  # the rows of `steps` for `counting.count`
        self._surveyed: list[bytes] = []
        self._layout_cache: _LayoutCache | None = None
        self._saved_plan = self.plan.revision
        self._unsaved: dict[str, object] = {}

    @property
    def layout(self) -> Layout:
        """Its version is 0 until the first survey has ended."""
        return self.plan.layout

    @property
    def labels(self) -> int:
        """How many labels have been counted."""
        return self._counters.labels

    @property
    def is_survey_over(self) -> bool:
        return self._stream_state.encoded >= self._counters.survey_end

    def add_event(self, event_id: EventId, event: EventState, assumed: LabelValue | None) -> None:
        """A label that is `assumed` counts straight after the event, until another one comes."""
        counters = self._counters
        position = self._stream_state.encoded
        if position > counters.survey_end - SURVEY_EVENTS:
            self._surveyed.append(event.vector)
        if not self.plan.layout.version:
            return
        if event.has_time:
            reached_ms = min(event.time_ms, counters.last_ms)
            counters.last_ms = event.time_ms
            if reached_ms > counters.latest_ms:
                counters.clock_s += (reached_ms - (counters.latest_ms or reached_ms)) / 1000
                counters.latest_ms = reached_ms
        else:
            counters.clock_s += 1
        slot = NO_SLOT if assumed is None else self._note_label(event, assumed)
        time_s = event.time_ms / 1000 if event.has_time else -position
        self._steps.append((event_id, event, True, slot))
        self._numbers += 1, slot, time_s, counters.clock_s

    def add_label(self, event_id: EventId, event: EventState, label: LabelValue) -> None:
        if self.plan.layout.version:
            slot = self._note_label(event, label)
            self._steps.append((event_id, event, False, slot))
            self._numbers += 0, slot, 0, self._counters.clock_s

    def count(self) -> HistoryBatch | None:
        """Work through the steps that have gathered, if there are any."""
        counters = self._counters
        if not self._steps:
            return None
        ids, events, is_event, slots = zip(*self._steps, strict=True)
        steps = np.array(self._numbers, float).reshape(-1, 4)
        self._steps = []
        self._numbers = []
        self._unsaved[COUNTERS] = counters
        cached = self._current()
        x = as_matrix([event.vector for event in events])
        asked = list(compress(events, is_event))
        history = np.empty((len(asked), len(cached.layout.codes)), np.float32)
        if cached.layout.keys:
            keys = cached.counter.keys
            rows = self._rows_of(keys, x)
            ranks = np.empty((len(x), len(keys.ranked), 2), np.uint32)
            counting.count(cached.counter, self._table.records, rows, x, steps, history, ranks)
            for at, slot in enumerate(slots):
                if slot != NO_SLOT:
                    events[at].label_ranks = ranks[at].tobytes()
        else:
            history.fill(np.nan)
        stored = self.write(asked, history)
        if len(self._table) > RECORDS_IN_RAM:
            self._save_records()
        x = self.tracked(x)
        return HistoryBatch(ids, events, is_event, slots, x, stored.astype(np.float32))

    def write(self, events: Sequence[EventState], history: np.ndarray) -> np.ndarray:
        """Keep the vectors with their events. Returns them as they are stored, in float16."""
        tag = self._current().tag
        stored = history.astype(np.float16)
        data = stored.tobytes()
        size = 2 * history.shape[1]
        for at, event in enumerate(events):
            event.history = tag + data[at * size : (at + 1) * size]
        return stored

    def values(self, stored: bytes) -> bytes:
        """An `EventState.history` as the float16 values of the present layout."""
        cached = self._current()
        if stored.startswith(cached.tag):
            return stored[VERSION_BYTES:]
        places = cached.sources.get(tag := stored[:VERSION_BYTES])
        if places is None:
            codes = self.plan.past_codes.get(int.from_bytes(tag)) if tag else None
            places = cached.sources[tag] = places_of(codes, cached.layout.codes)
        return np.frombuffer(stored[VERSION_BYTES:] + _GAP, np.float16)[places].tobytes()

    def read(self, stored: Sequence[bytes]) -> np.ndarray:
        """These values of `EventState.history` as [events, codes] of the present layout."""
        values = np.frombuffer(b"".join(map(self.values, stored)), np.float16)
        return values.reshape(len(stored), len(self.layout.codes)).astype(np.float32)

    def tracked(self, x: np.ndarray) -> np.ndarray:
        """Of events' vectors, the layout's columns."""
        return take_columns(x, self._current().tracked)

    def vectors_of(self, tracked: np.ndarray) -> list[bytes]:
        """The reverse of `tracked`, with the other columns missing."""
        x = np.full((len(tracked), len(self._columns.known)), np.nan)
        x[:, self._current().tracked] = tracked
        return [row.tobytes() for row in x]

    def relabel(self, event: EventState, label: LabelValue | None) -> None:
        """Replace the label that was counted for the event, or with None take it back."""
        slot = NO_SLOT if label is None else self.plan.slot_of(label)
        pairs = memoryview(event.label_ranks).cast("I")
        ranks = dict(zip(pairs[::2], pairs[1::2], strict=True))
        for key, record in self._records_of(event.vector):
            if key.id in ranks:
                labelled_s = float(event.labelled_s)
                counting.relabel(record, ranks[key.id], labelled_s, event.class_slot, slot)
        event.class_slot = slot

    def forget(self, event: EventState) -> None:
        """Erase an event and its label from its keys' records."""
        if event.history or event.label_ranks:
            self.relabel(event, None)
            self.forget_vector(event.vector, was_counted=bool(event.history))

    def forget_vector(self, vector: bytes, *, was_counted: bool = True) -> None:
        """Erase an event, but not its label, from its keys' records.

        One value cannot be taken out of a moving average, so those averages start again.
        """
        for _, record in self._records_of(vector, with_dropped=True):
            record[counting.EVENTS] -= was_counted
            record[counting.LAST_S : counting.LABELS] = np.nan
            if record[counting.EVENTS] <= 0:
                record[:] = 0

    def erase(self, name: str, vector: bytes) -> None:
        """Erase the records of the vector's values for all keys that have this feature."""
        for key, record in self._records_of(vector, with_dropped=True):
            if name in key.names:
                record[:] = 0

    def end_survey(self, worth: Mapping[int, float], labels: Sequence[LabelValue]) -> None:
        """Revise the layout. `worth` is that of the keys by id, and `labels` are the classes."""
        counters = self._counters
        events = self._stream_state.encoded
        self._add_to_survey()
        profiles = (counters.survey or Survey.empty()).profiles(self._columns.known)
        counters.survey = None
        counters.survey_end = events + min(events, LONGEST_SURVEY_INTERVAL)
        self._unsaved[COUNTERS] = counters
        if unknown := self.plan.revise(profiles, worth, self._setting, events):
            logging.getLogger("icsl").warning(
                "The setting keys names features that the stream %r does not have: %s",
                self._stream_state.stream,
                ", ".join(map(repr, unknown)),
            )
        for label in filter(self.plan.lacks_class, labels):
            self.plan.add_class(label)

    def survey_soon(self) -> None:
        """The stream has a new column, which may be a key."""
        counters = self._counters
        if self.layout.version:
            soon = self._stream_state.encoded + SOON_EVENTS
            counters.survey_end = min(counters.survey_end, soon)
            self._unsaved[COUNTERS] = counters

    def keep_columns(self, kept: list[int]) -> None:
        """The stream's columns have been cut down to those that had these numbers."""
        self._layout_cache = None
        self._add_to_survey()
        if self._counters.survey:
            self._counters.survey.keep(kept)
            self._unsaved[COUNTERS] = self._counters
        self.plan.keep_columns(self._columns.known)

    def drop_records(self) -> bool:
        """Prepare for the deletion of the stream's state. Returns whether that can come now."""
        self._unsaved[COUNTERS] = self._counters
        return self._table.shrink()

    def save(self) -> None:
        self._add_to_survey()
        if self._counters.sweep.records and (len(self._table) or self._unsaved):
            self._save_records()
        if self._saved_plan != self.plan.revision:
            self._saved_plan = self.plan.revision
            self._unsaved[PLAN] = self.plan
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def _add_to_survey(self) -> None:
        counters = self._counters
        if self._surveyed:
            counters.survey = counters.survey or Survey.empty()
            counters.survey.add(as_matrix(self._surveyed))
            self._surveyed = []
            self._unsaved[COUNTERS] = counters

    def _rows_of(self, keys: KeyPlaces, x: np.ndarray) -> np.ndarray:
        """Per vector and key, the row of its record in the table, or -1."""
        addresses = np.empty((len(x), len(keys.ids)), np.uint64)
        counting.find_addresses(keys, x, addresses)
        return self._table.places(addresses, self._current().record_width)

    def _records_of(
        self, vector: bytes, *, with_dropped: bool = False
    ) -> list[tuple[Key, np.ndarray]]:
        keys = list(self.layout.keys)
        keys += [Key(0, names, ()) for names, _ in self.plan.dropped if with_dropped]
        if not keys:
            return []
        places = key_places(keys, self._columns) if with_dropped else self._current().counter.keys
        (rows,) = self._rows_of(places, as_matrix([vector]))
        return [(key, self._table.records[at]) for key, at in zip(keys, rows) if at >= 0]  # noqa: B905

    def _note_label(self, event: EventState, label: LabelValue) -> int:
        event.class_slot = self.plan.slot_of(label)
        event.labelled_s = self._counters.clock_s
        event.long_row = self._counters.labels
        self._counters.labels += 1
        return event.class_slot

    def _current(self) -> _LayoutCache:
        cached = self._layout_cache
        layout = self.plan.layout
        if not (
            cached and cached.layout is layout and cached.column_count == len(self._columns.known)
        ):
            cached = self._layout_cache = _LayoutCache(layout, self._columns, self._idle_s)
        return cached

    def _save_records(self) -> None:
        written = self._table.save()
        self._table.sweep(self._counters.clock_s, self._idle_s, counting.SEEN_S, written)
        self._unsaved[COUNTERS] = self._counters
