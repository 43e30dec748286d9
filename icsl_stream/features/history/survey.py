"""Looks at a run of events, and chooses the keys and numbers that get a history."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from msgspec import Struct, structs

from icsl_stream.features.columns import Column
from icsl_stream.features.dates import is_from_date
from icsl_stream.features.history.layout import (
    NUMBERS_PER_KEY,
    Key,
    Layout,
    Number,
    TrackedColumn,
)

SURVEY_EVENTS = 256
BUCKET_BITS = 9  # a column's values are hashed into 512 buckets, to count the distinct ones
MAX_COLUMNS = 256
FEW_COLUMNS = 64  # up to so many, even a column that the survey did not meet is kept
MAX_SINGLE_KEYS, MAX_PAIR_KEYS = 6, 3
PAIRED_COLUMNS = 4  # pairs are made of the columns with the most values
MAX_STREAM_KEYS = 11  # each follows `NUMBERS_PER_KEY` numbers over the whole stream
NUMBER_VALUES = 8  # a column with more is a number that has a usual value
AMOUNT_VALUES = 16
# A key is dropped if the trees gain under this share of what they gain from the best key.
LEAST_WORTH = 0.02
MAX_DROPPED = 2  # at one survey

_PRESENT, _NONZERO, _EXPONENTS, _FRACTIONS, _NEGATIVES = range(5)


class Profile(NamedTuple):
    """What a survey has found about one column."""

    name: str
    is_text: bool
    present: int
    distinct: int
    is_whole: bool
    unit: float


class Survey(Struct, array_like=True):
    """Counts for each column over a run of events. It holds none of their values."""

    buckets: np.ndarray  # [columns, bytes]: a bit for each bucket that a value has fallen into
    sums: np.ndarray  # [columns, 5]: whole numbers, so that batching plays no part

    @classmethod
    def empty(cls) -> "Survey":
        return cls(np.zeros((0, 1 << BUCKET_BITS - 3), np.uint8), np.zeros((0, 5), np.int64))

    def add(self, x: np.ndarray) -> None:
        self._widen(width := x.shape[1])
        is_present = ~np.isnan(x)
        values = np.where(is_present, x, 0.0) + 0.0
        bits = values.view(np.uint64)
        hashes = (bits ^ bits >> 32) * np.uint64(0x9E3779B97F4A7C15) >> 64 - BUCKET_BITS
        seen = np.unpackbits(self.buckets, axis=1)
        seen[np.nonzero(is_present)[1], hashes[is_present]] = 1
        self.buckets = np.packbits(seen, axis=1)
        counted = is_present, values != 0, np.frexp(values)[1], values % 1 != 0, values < 0
        self.sums = self.sums.copy()
        self.sums[:width] += np.column_stack([each.sum(0) for each in counted])

    def keep(self, kept: list[int]) -> None:
        self._widen(max(kept, default=-1) + 1)
        self.buckets = self.buckets[kept]
        self.sums = self.sums[kept]

    def profiles(self, columns: Sequence[Column]) -> list[Profile]:
        self._widen(len(columns))
        distinct = np.bitwise_count(self.buckets).sum(1).tolist()
        found = []
        for (name, is_text), values, sums in zip(
            columns, distinct, self.sums.tolist(), strict=True
        ):
            # Sizes are put on a log scale, and numbers of either sign stay nearly linear.
            exponent = sums[_EXPONENTS] // max(1, sums[_NONZERO]) + (2 if sums[_NEGATIVES] else -4)
            unit = 2.0 ** max(exponent, -100)
            found.append(Profile(name, is_text, sums[_PRESENT], values, not sums[_FRACTIONS], unit))
        return found

    def _widen(self, width: int) -> None:
        if (more := width - len(self.sums)) > 0:
            self.buckets = np.pad(self.buckets, ((0, more), (0, 0)))
            self.sums = np.pad(self.sums, ((0, more), (0, 0)))


def tracked_columns(
    layout: Layout, profiles: list[Profile], ids: Iterator[int]
) -> tuple[TrackedColumn, ...]:
    """The columns for the long memory: those that it has, and then the most often present."""
    columns = {(each.name, each.is_text): each for each in layout.columns}
    for each in sorted(profiles, key=lambda each: -each.present):
        old = columns.get(column := (each.name, each.is_text))
        is_common = each.present > 1 or len(profiles) <= FEW_COLUMNS
        if not old and not (is_common and len(columns) < MAX_COLUMNS):
            continue
        # Neither changes back, since one run of events may show only a part of a column's values.
        is_category = each.is_whole and (not old or old.is_category)
        is_amount = not each.is_text and each.distinct > AMOUNT_VALUES
        is_amount = is_amount or not is_category or bool(old and old.is_amount)
        columns[column] = TrackedColumn(
            old.id if old else next(ids), *column, is_category, is_amount
        )
    return tuple(columns.values())


def weak_keys(layout: Layout, worth: Mapping[int, float]) -> list[Key]:
    """The keys that tell little. `worth` has the trees' gain by key id, where it is known."""
    judged = sorted((key for key in layout.keys if key.id in worth), key=lambda key: worth[key.id])
    least = LEAST_WORTH * max(worth.values(), default=0)
    return [key for key in judged if key.names and worth[key.id] <= least][:MAX_DROPPED]


def found_keys(
    present: Collection[tuple[str, ...]], left_out: Collection[tuple[str, ...]], of: list[Profile]
) -> list[tuple[str, ...]]:
    """The names of the `present` keys, and of new ones as far as there is room.

    Any column of text or whole numbers may be a key, and those with the most values are tried
    first.
    """
    candidates = [p for p in of if p.is_whole and p.distinct > 2 and not is_from_date(p.name)]
    ranked = sorted(candidates, key=lambda each: -each.distinct)
    names = list(dict.fromkeys(each.name for each in ranked))
    paired = names[:PAIRED_COLUMNS]
    pairs = sorted(combinations(paired, 2), key=lambda pair: paired.index(pair[1]))
    keys = list(present)
    for room, wanted in (MAX_SINGLE_KEYS, [(name,) for name in names]), (MAX_PAIR_KEYS, pairs):
        for key in (tuple(sorted(each)) for each in wanted):
            if key not in keys and key not in left_out:
                keys += [key] * (sum(len(other) == len(key) for other in keys) < room)
    return keys


def with_keys(
    layout: Layout, wanted: list[tuple[str, ...]], profiles: list[Profile], ids: Iterator[int]
) -> Layout:
    """The layout with these keys, and with the whole stream's history of each number."""
    candidates = [p for p in profiles if not p.is_text and p.distinct > NUMBER_VALUES]
    # Whole numbers come last, since they may be ids.
    candidates.sort(key=lambda each: (is_from_date(each.name), each.is_whole, -each.distinct))
    numbers = [Number(each.name, each.unit) for each in candidates]

    of_stream = [key for key in layout.keys if not key.names]
    followed = {number.name for key in of_stream for number in key.numbers}
    new = [number for number in numbers if number.name not in followed]
    while not of_stream or (new and len(of_stream) < MAX_STREAM_KEYS):
        of_stream.append(Key(next(ids), (), tuple(new[:NUMBERS_PER_KEY])))
        del new[:NUMBERS_PER_KEY]

    old = {key.names: key for key in layout.keys}
    keys = []
    for names in wanted:
        others = [number for number in numbers if number.name not in names]
        keys.append(old.get(names) or Key(next(ids), names, tuple(others[:NUMBERS_PER_KEY])))
    return structs.replace(layout, keys=(*of_stream, *keys))


def restricted(layout: Layout, columns: Collection[Column]) -> Layout:
    """The layout without anything that names a feature which is not among these columns."""
    names = {name for name, _ in columns}
    keys = [
        Key(
            key.id,
            key.names,
            tuple(each if each.name in names else Number("", 1.0) for each in key.numbers),
        )
        for key in layout.keys
        if names.issuperset(key.names)
    ]
    kept = [each for each in layout.columns if (each.name, each.is_text) in columns]
    return structs.replace(layout, columns=tuple(kept), keys=tuple(keys))
