"""Which remembered rows a fit looks at."""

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
