"""The part of a stream's feature stage that gives each event its history features."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from types import ModuleType

import numpy as np
from msgspec import Struct, field

from icsl_stream.constants import LabelValue
from icsl_stream.engine.state.event_state import EventId, EventState
from icsl_stream.engine.state.key_table import KeyTable, SweepState
from icsl_stream.engine.state.stream_state import StreamState
from icsl_stream.engine.state.transaction import Section, StateNamespace, StateTransaction
from icsl_stream.features.columns import Columns
from icsl_stream.features.dates import CALENDAR, calendar
from icsl_stream.features.history.layout import (
    NO_SLOT,
    NUMBERS_PER_KEY,
    Key,
    Layout,
    translated,
)
from icsl_stream.features.history.places import KeyPlaces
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
    is_event: np.ndarray
    slots: np.ndarray  # of the labels' classes, or `NO_SLOT`
    x: np.ndarray  # [steps, the layout's columns]
    history: np.ndarray  # [events, the layout's codes], in float16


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
        self._steps: list[tuple[EventId, EventState, bool, int, float, float]] = []
        self._surveyed: list[bytes] = []
        self._places: KeyPlaces | None = None
        self._placed = 0, 0  # the layout's version and the count of columns that those are for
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
        self._steps.append((event_id, event, True, slot, time_s, counters.clock_s))

    def add_label(self, event_id: EventId, event: EventState, label: LabelValue) -> None:
        if self.plan.layout.version:
            slot = self._note_label(event, label)
            self._steps.append((event_id, event, False, slot, 0, self._counters.clock_s))

    def count(self) -> HistoryBatch | None:
        """Work through the steps that have gathered, if there are any."""
        counters = self._counters
        if self._surveyed:
            counters.survey = counters.survey or Survey.empty()
            counters.survey.add(as_matrix(self._surveyed))
            self._surveyed = []
            self._unsaved[COUNTERS] = counters
        if not self._steps:
            return None
        ids, events, *fields = zip(*self._steps, strict=True)
        self._steps = []
        self._unsaved[COUNTERS] = counters
        steps = np.array(fields, float).T.copy()
        is_event = steps[:, 0] > 0
        slots = steps[:, 1].astype(int)
        x = as_matrix([event.vector for event in events])
        asked = [event for event, is_new in zip(events, fields[0], strict=True) if is_new]
        layout = self.layout
        history = np.full((len(asked), len(layout.codes)), np.nan, np.float16)
        if layout.keys:
            features, ranks = self._run(x, steps, len(asked))
            history[:, len(CALENDAR) : layout.input_count] = features[:, layout.places]
            times = steps[is_event, 2]
            parts = np.column_stack(calendar(times))
            history[:, : len(CALENDAR)] = np.where(times[:, None] > 0, parts, np.nan)
            for at in np.flatnonzero(slots != NO_SLOT).tolist():
                events[at].label_ranks = ranks[at].tobytes()
        self.write(asked, history)
        if len(self._table) > RECORDS_IN_RAM:
            self._save_records()
        return HistoryBatch(ids, events, is_event, slots, self.tracked(x), history)

    def write(self, events: Sequence[EventState], history: np.ndarray) -> None:
        version = self.layout.version.to_bytes(VERSION_BYTES)
        data = history.tobytes()
        size = 2 * history.shape[1]
        for start, event in zip(range(0, len(data), size), events, strict=True):
            event.history = version + data[start : start + size]

    def read(self, stored: Sequence[bytes]) -> np.ndarray:
        """These values of `EventState.history` as [events, codes] of the present layout."""
        layout = self.layout
        parts = [np.empty((0, len(layout.codes)), np.float16)]
        for tag, group in groupby(stored, key=lambda each: each[:VERSION_BYTES]):
            run = list(group)
            version = int.from_bytes(tag)
            codes = layout.codes if version == layout.version else self.plan.past_codes.get(version)
            if codes is None or not tag:
                parts.append(np.full((len(run), len(layout.codes)), np.nan, np.float16))
                continue
            values = np.frombuffer(b"".join(run), np.float16).reshape(len(run), -1)
            parts.append(translated(values[:, VERSION_BYTES // 2 :], codes, layout.codes))
        return np.concatenate(parts)

    def tracked(self, x: np.ndarray) -> np.ndarray:
        """Of events' vectors, the layout's columns."""
        return take_columns(x, self._current_places().tracked)

    def vectors_of(self, tracked: np.ndarray) -> list[bytes]:
        """The reverse of `tracked`, with the other columns missing."""
        x = np.full((len(tracked), len(self._columns.known)), np.nan)
        x[:, self._current_places().tracked] = tracked
        return [row.tobytes() for row in x]

    def relabel(self, event: EventState, label: LabelValue | None) -> None:
        """Replace the label that was counted for the event, or with None take it back."""
        slot = NO_SLOT if label is None else self.plan.slot_of(label)
        pairs = memoryview(event.label_ranks).cast("I")
        ranks = dict(zip(pairs[::2], pairs[1::2], strict=True))
        for key, record in self._records_of(event.vector):
            if key.id in ranks:
                _counting().relabel(record, ranks[key.id], event.labelled_s, event.class_slot, slot)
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
            counting = _counting()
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
        self._places = None
        if self._counters.survey:
            self._counters.survey.keep(kept)
            self._unsaved[COUNTERS] = self._counters
        self.plan.keep_columns(self._columns.known)

    def drop_records(self) -> bool:
        """Prepare for the deletion of the stream's state. Returns whether that can come now."""
        self._unsaved[COUNTERS] = self._counters
        return self._table.shrink()

    def save(self) -> None:
        if self._counters.sweep.records and (len(self._table) or self._unsaved):
            self._save_records()
        if self._saved_plan != self.plan.revision:
            self._saved_plan = self.plan.revision
            self._unsaved[PLAN] = self.plan
        self._namespace.update(self._unsaved)
        self._unsaved = {}

    def _run(self, x: np.ndarray, steps: np.ndarray, events: int) -> tuple[np.ndarray, np.ndarray]:
        """Each event's features for all keys, and each step's pairs of a key's id and a rank."""
        counting = _counting()
        layout = self.layout
        places = self._current_places()
        addresses = counting.addresses(np.array(x), places.key_columns, places.seeds)
        rows = self._table.places(addresses, counting.record_width(len(layout.classes)))
        numbers = np.arcsinh(take_columns(x, places.numbers) / places.units)
        features = np.full((events, len(layout.keys), layout.key_width), np.nan, np.float32)
        ranks = np.zeros(rows.shape, np.uint32)
        counting.count(
            self._table.records,
            rows,
            places.key_ids,
            np.ascontiguousarray(numbers).reshape(*rows.shape, NUMBERS_PER_KEY),
            steps,
            self._idle_s,
            features,
            ranks,
        )
        counted = places.counts_labels
        pairs = np.empty((len(rows), len(counted), 2), np.uint32)
        pairs[..., 0] = places.key_ids[counted]
        pairs[..., 1] = ranks[:, counted]
        return features.reshape(events, rows.shape[1] * layout.key_width), pairs

    def _records_of(
        self, vector: bytes, *, with_dropped: bool = False
    ) -> list[tuple[Key, np.ndarray]]:
        keys = list(self.layout.keys)
        keys += [Key(0, names, ()) for names, _ in self.plan.dropped if with_dropped]
        if not keys:
            return []
        counting = _counting()
        places = KeyPlaces(keys, self._columns) if with_dropped else self._current_places()
        x = np.array(as_matrix([vector]))
        addresses = counting.addresses(x, places.key_columns, places.seeds)
        (rows,) = self._table.places(addresses, counting.record_width(len(self.layout.classes)))
        return [(key, self._table.records[at]) for key, at in zip(keys, rows) if at >= 0]  # noqa: B905

    def _note_label(self, event: EventState, label: LabelValue) -> int:
        event.class_slot = self.plan.slot_of(label)
        event.labelled_s = self._counters.clock_s
        event.long_row = self._counters.labels
        self._counters.labels += 1
        return event.class_slot

    def _current_places(self) -> KeyPlaces:
        layout = self.layout
        if not self._places or self._placed != (layout.version, len(self._columns.known)):
            self._places = KeyPlaces(layout.keys, self._columns, layout)
            self._placed = layout.version, len(self._columns.known)
        return self._places

    def _save_records(self) -> None:
        written = self._table.save()
        self._table.sweep(self._counters.clock_s, self._idle_s, _counting().SEEN_S, written)
        self._unsaved[COUNTERS] = self._counters


def _counting() -> ModuleType:
    """Numba is slow to import, and a small stream never needs it."""
    from icsl_stream.features.history import counting

    return counting
