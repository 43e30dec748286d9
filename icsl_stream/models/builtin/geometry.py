"""Which rows a fit looks at, and which inputs and directions tell their classes apart."""

import numpy as np

from icsl_stream.models.protocol import Context

RESERVED_ROWS = 24  # for each of two classes; with more, many stale rows would blur the present


def topped_up(context: Context, count: int) -> np.ndarray:
    """Places of the newest rows, after a few older ones that keep rare and absent classes in."""
    y, first = context.rows.y, len(context.rows) - len(context.newest(count))
    held = np.bincount(y[first:], minlength=len(context.class_names))
    wanted = max(1, 4 * RESERVED_ROWS // max(2, len(held)) ** 2) - held
    older = np.flatnonzero(wanted[y[:first]] > 0)
    older = older[by_class(y[older])]
    from_end = np.searchsorted(y[older], y[older], side="right") - np.arange(len(older))
    return np.append(np.sort(older[from_end <= wanted[y[older]]]), np.arange(first, len(y)))


def by_class(y: np.ndarray) -> np.ndarray:
    """The order that groups rows by class, oldest first in each."""
    return np.argsort(y.astype(np.int16), kind="stable")  # 16 bits get a radix sort


def whole_number_kinds(sample: np.ndarray) -> np.ndarray:
    """Per column, how many different values it has, or 0 if any has a fraction."""
    ordered = np.sort(sample, axis=0)
    return ((ordered[1:] > ordered[:-1]).sum(0) + 1) * ~(sample > np.floor(sample)).any(0)


BINS = 8


def relevance(z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Per input, the share of the labels' Gini impurity that binning it removes, less luck."""
    (rows, inputs), classes = z.shape, y.max() + 1
    cells = np.clip(2 * z.T + BINS / 2, 0, BINS - 1).astype(np.int32)
    cells += (BINS * y).astype(np.int32)
    cells += (BINS * classes * np.arange(inputs)).astype(np.int32)[:, None]
    counts = np.bincount(cells.ravel(), minlength=inputs * classes * BINS)
    counts = counts.reshape(inputs, classes, BINS)
    sizes = counts.sum(1)
    purity = ((np.bincount(y) / rows) ** 2).sum()
    binned_purity = ((counts**2).sum(1) / np.maximum(sizes, 1)).sum(1) / rows
    luck = (np.count_nonzero(sizes, axis=1) - 1) / rows
    return np.maximum((binned_purity - purity) / max(1 - purity, 1e-6) - luck, 0) + 2e-3


def strongest(importance: np.ndarray, most: int) -> np.ndarray:
    """In rising order of position."""
    return np.sort(np.argsort(-importance, kind="stable")[:most])


def discriminant(z: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Axes along which rows of a class vary evenly, and how well each separates the classes.

    The best axis comes first, with a separation of 1. Variation is measured between
    successive rows of a class, so slow drift does not count as noise.
    """
    order = by_class(y)
    ordered, starts = z[order], np.flatnonzero(np.diff(y[order], prepend=-1))
    steps = np.diff(ordered, axis=0)
    steps[starts[1:] - 1] = 0
    variances, axes = np.linalg.eigh((steps.T @ steps).astype(np.float64) / (2 * len(z)))
    whitening = axes / np.sqrt(variances + 0.01 + z.shape[1] / len(z) / 4)
    counts = np.diff(starts, append=len(z))[:, None]
    centres = (np.add.reduceat(ordered, starts) / counts - z.mean(0)) * np.sqrt(counts) @ whitening
    separations, axes = np.linalg.eigh(centres.T @ centres)
    separations = separations.clip(0) / (separations.max(initial=0) + 1e-9)
    return whitening @ axes[:, ::-1], separations[::-1]
