"""A read-out for columns with more categories than could each have an input."""

import numpy as np

from icsl_stream.memory.rows import GrowingArray, take_columns
from icsl_stream.memory.sampling import spread_sample
from icsl_stream.models.builtin.geometry import whole_number_kinds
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


class Tallies:
    """Naive Bayes over each category's smoothed class counts, in all of the short-term memory."""

    def __init__(self, context: Context, smoothing: Smoothing) -> None:
        rows, classes = context.rows[context.long_rows :], len(context.class_names)
        self._columns = np.array(list(smoothing), int)
        counts = np.bincount(rows.y, minlength=classes) + 0.5
        self._rates = (counts / counts.sum()).astype(np.float32)
        self._priors = np.fromiter(smoothing.values(), np.float32)[:, None, None] * self._rates
        if not smoothing:
            return
        # One table serves all columns, each with its place in the codes' free bits.
        self._places = np.arange(len(smoothing))
        tables = [_count(rows.x[:, column], rows.y, classes) for column in smoothing]
        kinds = np.concatenate([kinds | place for place, (kinds, _) in enumerate(tables)])
        order = np.argsort(kinds, kind="stable")
        self._kinds = np.append(kinds[order], np.iinfo(np.int64).max)
        self._counts = np.pad(
            np.concatenate([table for _, table in tables])[order], ((0, 1), (0, 0))
        )
        self._codes = GrowingArray(np.empty((0, len(smoothing)), np.int64))
        self._targets = GrowingArray(np.empty((0, classes), np.float32))

    def predict(self, x: np.ndarray, targets: np.ndarray, visible: np.ndarray) -> np.ndarray:
        """`x` holds new fresh rows, one for each of `targets`, and then the queries."""
        if not len(self._columns):
            return self._rates
        codes = _codes(take_columns(x, self._columns)) | self._places
        fresh, wanted = self._codes.append(codes[: len(targets)]).T, codes[len(targets) :].T
        same = wanted[:, :, None] == fresh.copy()[:, None]
        if visible[0] < same.shape[2]:
            same &= np.arange(same.shape[2]) < visible[:, None]
        counts = same.astype(np.float32) @ self._targets.append(targets) + self._priors
        at = self._kinds.searchsorted(wanted)
        counts += self._counts.take(at, 0) * (self._kinds.take(at) == wanted)[:, :, None]
        odds = np.multiply.reduce(counts / self._priors, dtype=np.float64) * self._rates
        return odds / odds.sum(1, keepdims=True)
