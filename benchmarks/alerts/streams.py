"""Generated features and labels, and the changes that are made to them."""

import numpy as np


def _gappy(share):
    return lambda random, n: np.where(random.random(n) < share, np.nan, random.normal(size=n))


def categories(numbers):
    """Turns category numbers into values like the hashes that the engine would give them."""
    return (np.asarray(numbers, np.uint64) + 1) ** 3 * 2654435761 % 4294967291


FEATURES = {
    "normal": lambda random, n: random.normal(20, 3, n),
    "skewed": lambda random, n: random.lognormal(3, 1, n),
    "heavy_tailed": lambda random, n: random.standard_t(2.5, n),
    "discrete": lambda random, n: random.poisson(2, n),
    "rare_valued": lambda random, n: random.random(n) < 0.005,
    "text": lambda random, n: categories(random.integers(6, size=n)),
    "text_id": lambda random, n: random.integers(2**32, size=n),
    "gappy": _gappy(0.3),
    "text_long_tail": lambda random, n: categories(random.zipf(1.5, n) % 100_000),
    "mostly_gaps": _gappy(0.98),
}


def names(width):
    return [f"{list(FEATURES)[at % len(FEATURES)]}_{at}" for at in range(width)]


def features(random, rows, width):
    makers = list(FEATURES.values())
    return np.array([makers[at % len(makers)](random, rows) for at in range(width)], float).T.copy()


def in_order_met(labels):
    """The labels renumbered as the engine would, and the old number of each class."""
    _, first, inverse = np.unique(labels, return_index=True, return_inverse=True)
    return first.argsort().argsort()[inverse], labels[np.sort(first)].tolist()


def steps(before, after, at, rows):
    return np.where(np.arange(rows) < at, before, after)
