"""Tests of which columns of a context tell the class, and which only tell a row's age.

A context's long-term rows are old and balanced between the classes, and its recent rows are not.
So with a rare class, any column that moves with time seems to tell the class. Here old rows are
compared only with old rows, and recent ones with recent ones.
"""

import numpy as np

from icsl_stream.memory.rows import Rows
from icsl_stream.memory.sampling import spread_sample

BINS = 8
SAMPLE_ROWS = 400  # of each class
RARE_SHARE = 0.1  # of the recent rows, for all classes but the commonest
FEWEST_ROWS = 20
SIGNIFICANT = 4.0  # standard deviations of a chi-square statistic
MOVED_SHARE = 0.2  # Cramér's V squared, between a column and whether a row is old


def without_age_clues(rows: Rows, long_rows: int) -> Rows:
    """The rows, with each column that only tells their age made to look recent in the old ones."""
    y = rows.y
    counts = np.bincount(y[long_rows:])
    is_common = y == counts.argmax()
    old = np.flatnonzero(is_common[:long_rows])
    if (
        counts.max() < (1 - RARE_SHARE) * counts.sum()
        or min(len(old), long_rows - len(old)) < FEWEST_ROWS
    ):
        return rows
    recent = spread_sample(long_rows + np.flatnonzero(is_common[long_rows:]), len(old))
    both = np.append(old, recent)
    statistic, freedom = _chi_square(rows.x[both], (both >= long_rows).astype(int))
    moved = np.flatnonzero(statistic - freedom > MOVED_SHARE * len(both))
    if not len(moved):
        return rows
    clues = moved[class_evidence(rows.x[:, moved], y, long_rows) < SIGNIFICANT]
    if not len(clues):
        return rows
    x = rows.x.copy()
    x[:long_rows, clues] = x[np.ix_(np.resize(recent, long_rows), clues)]
    return Rows(rows.index, rows.labels_before, y, x)


def class_evidence(x: np.ndarray, y: np.ndarray, long_rows: int) -> np.ndarray:
    """Per column, by how many standard deviations it tells more of the class than noise would."""
    statistic, freedom = np.zeros((2, x.shape[1]))
    for part in np.split(np.arange(len(y)), [long_rows]):
        by_class = [part[y[part] == label] for label in np.unique(y[part])]
        # A class of a few rows would make the test unreliable.
        chosen = [spread_sample(own, SAMPLE_ROWS) for own in by_class if len(own) >= BINS]
        if len(chosen) > 1:
            classes = np.repeat(np.arange(len(chosen)), list(map(len, chosen)))
            more, more_freedom = _chi_square(x[np.concatenate(chosen)], classes)
            statistic += more
            freedom += more_freedom
    return (statistic - freedom) / np.sqrt(2 * freedom.clip(1))


def _chi_square(x: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Per column, Pearson's statistic of its quantiles against the groups, and the degrees of
    freedom. Missing values have a bin of their own."""
    edges = np.sort(x, axis=0)[np.arange(1, BINS) * len(x) // BINS]
    # A value that is an edge has a bin to itself, since it may be a common category.
    bins = (x[:, None] > edges).sum(1) + (x[:, None] >= edges).sum(1)
    bins[np.isnan(x)] = 2 * BINS - 1
    shape = x.shape[1], groups.max() + 1, 2 * BINS
    cells = np.ravel_multi_index((np.arange(shape[0]), groups[:, None], bins), shape)
    counts = np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)
    expected = counts.sum(1, keepdims=True) * counts.sum(2, keepdims=True) / len(x)
    statistic = ((counts - expected) ** 2 / expected.clip(1e-9)).sum((1, 2))
    return statistic, (counts.any(1).sum(1) - 1) * (shape[1] - 1)
