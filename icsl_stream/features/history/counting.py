"""The compiled loops that read and update the records of keys.

A record holds exponential moving averages, whose steps count the key's own events or labels. So no
window of time has to be chosen, and a busy key and a quiet one are treated alike.
"""

from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import compiled, inner
from icsl_stream.features.dates import CALENDAR, calendar
from icsl_stream.features.history.layout import (
    FIRST_RATE,
    LABEL_COUNT,
    NUMBERS_PER_KEY,
    PACE,
    RATES,
)
from icsl_stream.features.history.places import UNUSED, KeyPlaces

RECENT_STEP, USUAL_STEP = 1 / 3, 1 / 32  # of the averages of gaps and numbers
LABEL_STEPS = (1.0, 1 / 4, 1 / 32, 1 / 32, 1 / 2048)  # one for each of `RATES`
_TIMED = 3  # the sum of this step adds up the labels' times, where the others add ones
PRIOR_LABELS = 20  # a key's long-run rate starts from the stream's, which counts as so many labels
MOST_LABELS = 32  # are told as a count, or the count would become a clock

# The fields of a record. Averages come in pairs: the recent and the usual. Labels are decayed sums
# for each step: first of all labels, and then of each class but the first.
KEY_ID, SEEN_S, EVENTS, LAST_S, AVERAGES = range(5)
LABELS = AVERAGES + 2 * (1 + NUMBERS_PER_KEY)
SUMS = LABELS + 1
_STEPS = len(RATES)
ADDRESS_MASK = 0x7F7F_FFFF_FFFF_FFFF  # a scan of the table misses names with the byte 0xff
_FIRST_NUMBER = len(PACE)
_FIRST_FEATURE = len(CALENDAR)


def record_width(classes: int) -> int:
    return SUMS + _STEPS * max(1, classes)


@inner
def mixed(hashed: np.uint64, value: float) -> np.uint64:
    """A 64-bit hash, taken one number further with the mixing function of SplitMix64."""
    bits = np.float64(value + 0.0).view(np.uint64) if value == value else np.uint64(1)
    bits = (bits ^ hashed) + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled
def find_addresses(keys: KeyPlaces, x: np.ndarray, out: np.ndarray) -> None:
    """Per row and key, a hash of the key's values, or 0 if the row lacks one of them."""
    for row in range(len(x)):
        for key in range(len(keys.seeds)):
            hashed = keys.seeds[key]
            for feature in range(2):
                if keys.columns[key, feature, 0] == UNUSED:
                    break
                number = _value(x[row], keys.columns[key, feature, 0])
                text = _value(x[row], keys.columns[key, feature, 1])
                if number != number and text != text:
                    hashed = np.uint64(0)
                    break
                hashed = mixed(mixed(hashed, number), text)
            out[row, key] = hashed & np.uint64(ADDRESS_MASK)


class Counter(NamedTuple):
    """What `count` needs of a layout."""

    keys: KeyPlaces
    idle_s: float  # after which a record counts as empty
    places: np.ndarray  # of the history features among `features`
    features: np.ndarray  # the last event's, with all keys side by side
    ranks: np.ndarray  # the last label's, per key


@compiled
def count(
    counter: Counter,
    records: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    steps: np.ndarray,
    history: np.ndarray,
    ranks: np.ndarray,
) -> None:
    """Go through events and labels in their order.

    `rows` [steps, keys] are rows of `records`, or -1. A row of `steps` has whether it is an event,
    the slot of a label or -1, the event's time and the stream's clock. Each event gets a row of
    `history` from what came before it. Each label gets a row of `ranks`: for each ranked key, its
    id and how many labels its record has had up to this one.
    """
    keys = counter.keys
    event = 0
    for step in range(len(steps)):
        is_event, slot, time_s, clock_s = steps[step]
        for key in range(len(keys.ids)):
            if rows[step, key] >= 0:
                _open(records[rows[step, key]], keys.ids[key], clock_s, counter.idle_s)
        if is_event:
            _read_features(counter, records, rows[step], x[step], time_s, history[event])
            event += 1
        if slot >= 0:
            for key in range(len(keys.ids)):
                row = rows[step, key]
                counter.ranks[key] = _count_label(records[row], int(slot)) if row >= 0 else 0
            for at in range(len(keys.ranked)):
                ranks[step, at, 0] = keys.ids[keys.ranked[at]]
                ranks[step, at, 1] = counter.ranks[keys.ranked[at]]


@compiled
def relabel(record: np.ndarray, rank: int, clock_s: float, old_slot: int, new_slot: int) -> None:
    """Make it as if the label of this rank had been of another class, or with -1 of none."""
    if not 0 < rank <= record[LABELS]:
        return
    for at in range(_STEPS):
        weight = (1 - LABEL_STEPS[at]) ** (record[LABELS] - rank)
        weight *= clock_s if at == _TIMED else 1
        for slot, change in ((old_slot, -weight), (new_slot, weight)):
            if slot >= 0:
                record[SUMS + at] += change
            if 0 < slot < (len(record) - SUMS) // _STEPS:
                place = SUMS + _STEPS * slot + at
                record[place] = max(0.0, record[place] + change)


@inner
def _value(x: np.ndarray, column: int) -> float:
    return x[column] if 0 <= column < len(x) else np.nan


@inner
def _open(record: np.ndarray, key_id: int, clock_s: float, idle_s: float) -> None:
    """A record that is new, or has been idle for too long, starts empty."""
    if record[KEY_ID] != key_id or clock_s - record[SEEN_S] > idle_s:
        for at in range(len(record)):
            record[at] = np.nan if LAST_S <= at < LABELS else 0
        record[KEY_ID] = key_id
    record[SEEN_S] = clock_s


@inner
def _read_features(
    counter: Counter,
    records: np.ndarray,
    rows: np.ndarray,
    x: np.ndarray,
    time_s: float,
    history: np.ndarray,
) -> None:
    """Count an event, and write its history vector with the scores missing."""
    keys, features = counter.keys, counter.features
    width = len(features) // len(rows)
    for at in range(len(features)):
        features[at] = np.nan
    for key in range(len(rows)):
        if rows[key] >= 0:
            record, out = records[rows[key]], features[key * width : (key + 1) * width]
            _count_event(record, time_s, out)
            for at in range(NUMBERS_PER_KEY):
                number = np.arcsinh(_value(x, keys.numbers[key, at]) / keys.units[key, at])
                _count_number(record, at, number, out)
            _read_rates(record, records[rows[0]], out)
    for at in range(len(history)):
        history[at] = np.nan
    if time_s > 0:
        history[0], history[1], history[2] = calendar(time_s)
    for at in range(len(counter.places)):
        history[_FIRST_FEATURE + at] = features[counter.places[at]]


@inner
def _count_event(record: np.ndarray, time_s: float, out: np.ndarray) -> None:
    # An event without a time has a negative count in its place, and the two cannot be compared.
    gap = abs(time_s - record[LAST_S]) if time_s * record[LAST_S] > 0 else np.nan
    out[0] = np.log1p(gap)
    out[1] = np.log1p(record[AVERAGES + 1])
    out[2] = np.log1p(record[AVERAGES]) - out[1]
    record[LAST_S] = time_s
    record[EVENTS] += 1
    _average(record, AVERAGES, gap)


@inner
def _count_number(record: np.ndarray, at: int, number: float, out: np.ndarray) -> None:
    recent = AVERAGES + 2 + 2 * at
    out[_FIRST_NUMBER + 2 * at] = number - record[recent + 1]
    out[_FIRST_NUMBER + 2 * at + 1] = record[recent] - record[recent + 1]
    _average(record, recent, number)


@inner
def _average(record: np.ndarray, recent: int, value: float) -> None:
    """Move a pair of averages. They are plain means while the key has had few events."""
    if value != value:
        return
    for at, step in ((recent, RECENT_STEP), (recent + 1, USUAL_STEP)):
        if record[at] == record[at]:
            record[at] += max(step, 1 / record[EVENTS]) * (value - record[at])
        else:
            record[at] = value


@inner
def _read_rates(record: np.ndarray, stream: np.ndarray, out: np.ndarray) -> None:
    out[LABEL_COUNT] = min(record[LABELS], MOST_LABELS)
    last = _STEPS - 1
    for start in range(0, len(out) - FIRST_RATE, _STEPS):
        sums = SUMS + _STEPS + start
        for at in range(_TIMED):
            if record[SUMS + at] > 1e-6:
                out[FIRST_RATE + start + at] = record[sums + at] / record[SUMS + at]
        weight = record[sums + _TIMED - 1]
        if weight > 1e-4:
            age_s = record[SEEN_S] - record[sums + _TIMED] / weight
            out[FIRST_RATE + start + _TIMED] = np.log1p(max(0.0, age_s))
        if stream[SUMS + last] > 1e-6:
            prior = PRIOR_LABELS * stream[sums + last] / stream[SUMS + last]
            labels = record[SUMS + last] + PRIOR_LABELS
            out[FIRST_RATE + start + last] = (record[sums + last] + prior) / labels


@inner
def _count_label(record: np.ndarray, slot: int) -> float:
    """A slot past the record's end is of a class that has no rates."""
    for start in range(SUMS, len(record), _STEPS):
        is_counted = start == SUMS or start == SUMS + _STEPS * slot
        for at in range(_STEPS):
            kept = record[start + at] * (1 - LABEL_STEPS[at])
            added = is_counted * (record[SEEN_S] if at == _TIMED else 1.0)
            record[start + at] = added + (kept if kept > 1e-12 else 0.0)
    record[LABELS] += 1
    return record[LABELS]
