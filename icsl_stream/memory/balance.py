"""Shares a store's room among the classes."""

import numpy as np


def overflow(labels: np.ndarray, size: int) -> list[tuple[np.ndarray, int]]:
    """Per class that must lose rows, their places and how many are to go.

    Each row beyond `size` costs the largest class a row (on a tie, the class seen first).

    >>> overflow(np.array([0, 1, 0, 0, 2]), size=3)
    [(array([0, 2, 3]), 2)]
    """
    if len(labels) <= size:
        return []
    sizes = np.bincount(labels[:size], minlength=labels.max() + 1).tolist()
    for label in labels[size:].tolist():
        sizes[label] += 1
        sizes[sizes.index(max(sizes))] -= 1
    losses = np.bincount(labels) - sizes
    return [(np.flatnonzero(labels == y), int(losses[y])) for y in np.flatnonzero(losses)]
