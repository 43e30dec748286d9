"""A read-out for columns with more categories than could each have an input."""

from typing import NamedTuple

import numpy as np

from icsl_stream.compiled import inner
from icsl_stream.memory.rows import widened
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import whole_number_kinds
from icsl_stream.models.builtin.vector_math import blank, clear, copy, floats
from icsl_stream.models.protocol import Context

MAX_COLUMNS = 6
CLASS_ROOM = 1024
MAX_CANDIDATES = 32
SAMPLE_ROWS = 128

Smoothing = dict[int, float]  # per column, the rows' worth that the class rates count for


def telling_columns(context: Context) -> Smoothing:
    """The columns whose rows agree on the label more than by chance when they share a value.

    Whole numbers are tried too, as postcodes and merchant numbers are categories.
    """
    rows = context.rows[context.long_rows :]
    sample = spread_sample(rows.x, SAMPLE_ROWS)
    is_code = whole_number_kinds(sample) > len(sample) / 4
    is_text = context.is_text[: len(is_code)]
    candidates = np.concatenate([np.flatnonzero(is_text), np.flatnonzero(is_code & ~is_text)])
    found = {c: _correlation(rows.x[:, c], rows.y) for c in candidates[:MAX_CANDIDATES].tolist()}
    best = sorted(found, key=found.__getitem__, reverse=True)[:MAX_COLUMNS]
    return {column: max(0.2, 1 / found[column] - 1) for column in best if found[column] > 0}


def _correlation(column: np.ndarray, y: np.ndarray) -> float:
    """Between the labels of two rows of one category, less two standard errors."""
    counts = _count(column, y, y.max() + 1)[1].astype(np.float64)
    sizes = counts.sum(1)
    counts, sizes = counts[sizes > 1], sizes[sizes > 1]
    if len(sizes) < 2:
        return 0
    rates = counts.sum(0) / sizes.sum()
    impurity = 1 - rates @ rates
    agreement = ((counts - sizes[:, None] * rates) ** 2).sum(1) - sizes * impurity
    shares = agreement / sizes / max(impurity, 1e-9)
    return float((shares.sum() - 2 * np.sqrt(2 * len(sizes))) / (sizes - 1).sum())


def _codes(values: np.ndarray) -> np.ndarray:
    """A value's bits, with the lowest, which whole numbers do not use, free for a class."""
    return values.view(np.int64) & -CLASS_ROOM


def _count(values: np.ndarray, y: np.ndarray, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """The codes in order, and the rows of each in each class."""
    pairs = np.sort(_codes(values) | y)
    codes = pairs & -CLASS_ROOM
    is_first = np.append(True, codes[1:] != codes[:-1])
    kinds = codes[is_first]
    cells = (is_first.cumsum() - 1) * classes + (pairs - codes)
    counts = np.bincount(cells, minlength=len(kinds) * classes)
    return kinds, counts.reshape(-1, classes).astype(np.float32)


class Tallies(NamedTuple):
    """Naive Bayes over each category's smoothed class counts, in all of the short-term memory."""

    columns: np.ndarray
    smoothing: np.ndarray
    rates: np.ndarray  # of the classes
    starts: np.ndarray  # of each column's part of the next two, and then their length
    codes: np.ndarray  # rising within each part
    counts: np.ndarray  # [codes, classes]
    fresh_codes: np.ndarray  # [columns, fresh rows]
    fresh_labels: np.ndarray
    found: np.ndarray  # per class, the rows that share one value with the last event
    odds: np.ndarray


def tallies_of(context: Context, smoothing: Smoothing, room: int) -> Tallies:
    """With room for so many fresh rows."""
    rows = context.rows[context.long_rows :]
    classes = len(context.class_names)
    x = widened(rows.x, 1 + max(smoothing, default=-1))
    tables = [_count(x[:, column], rows.y, classes) for column in smoothing]
    counts = np.bincount(rows.y, minlength=classes) + 0.5
    return Tallies(
        np.array(list(smoothing), int),
        np.array(list(smoothing.values()), float),
        floats(counts / counts.sum()),
        np.cumsum([0, *(len(codes) for codes, _ in tables)]),
        np.concatenate([np.zeros(0, np.int64), *(codes for codes, _ in tables)]),
        np.concatenate([blank(0, classes), *(table for _, table in tables)]),
        np.zeros((len(smoothing), room), np.int64),
        np.zeros(room, np.uint16),
        blank(classes),
        np.zeros(classes),
    )


@inner
def tally(tallies: Tallies, fresh: int, x: np.ndarray, scores: np.ndarray) -> None:
    odds, found = tallies.odds, tallies.found
    for label in range(len(odds)):
        odds[label] = tallies.rates[label]
    for at in range(len(tallies.columns)):
        code = _code(x[tallies.columns[at]])
        place = _place_of(tallies.codes, tallies.starts[at], tallies.starts[at + 1], code)
        if place >= 0:
            copy(tallies.counts[place], found)
        else:
            clear(found)
        for row in range(fresh):
            if tallies.fresh_codes[at, row] == code:
                found[tallies.fresh_labels[row]] += 1
        for label in range(len(odds)):
            odds[label] *= 1 + found[label] / (tallies.smoothing[at] * tallies.rates[label])
    total = 0.0
    for label in range(len(odds)):
        total += odds[label]
    for label in range(len(odds)):
        scores[label] = odds[label] / total


@inner
def add_to_tallies(tallies: Tallies, fresh: int, x: np.ndarray, label: int) -> None:
    for at in range(len(tallies.columns)):
        tallies.fresh_codes[at, fresh] = _code(x[tallies.columns[at]])
    tallies.fresh_labels[fresh] = label


@inner
def _code(value: float) -> np.int64:
    """One value of `_codes`."""
    return np.float64(value).view(np.int64) & -CLASS_ROOM


@inner
def _place_of(codes: np.ndarray, start: int, end: int, code: np.int64) -> int:
    """A binary search. Returns -1 if the code is not there."""
    while start < end:
        middle = (start + end) // 2
        if codes[middle] == code:
            return middle
        if codes[middle] < code:
            start = middle + 1
        else:
            end = middle
    return -1
