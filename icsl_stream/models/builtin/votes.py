"""Read-outs in which remembered rows vote for their class, by nearness or by recency."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from icsl_stream.models.builtin.geometry import squared_distances
from icsl_stream.models.builtin.metric import Points

LABEL_DECAYS = (0.05, 0.6, 0.9, 0.99)
LABEL_ROWS = 600


def neighbour_votes(
    queries: Points, rows: Points, targets: np.ndarray, hidden: np.ndarray, delay: float
) -> list[np.ndarray]:
    """Three votes. Query i must not see the last `hidden[i]` rows."""
    ages = np.arange(len(rows), 0, -1) + 0.3 * delay
    ages /= ages[-1]
    near = _nearness(queries.weighted, rows.weighted)
    squared = near * near
    rotated = _nearness(queries.rotated, rows.rotated)
    return [
        _tally(squared * np.sqrt(near) * _by_age(np.ones(len(rows)), hidden), targets),
        _tally(squared * near * _by_age(ages**-1.2, hidden), targets),
        _tally(rotated * rotated * _by_age(ages**-0.2, hidden), targets),
    ]


def label_votes(targets: np.ndarray, hidden: np.ndarray) -> list[np.ndarray]:
    """Moving averages of the newest labels, from nearly the last one alone to hundreds."""
    reach = min(len(targets), LABEL_ROWS + hidden.max())
    ages = np.arange(reach)[::-1]
    # The floor keeps weights clear of denormal floats, which are very slow.
    curves = [np.exp(np.maximum(ages * np.log(decay), -40)) for decay in LABEL_DECAYS]
    return [_tally(_by_age(c * (ages < LABEL_ROWS), hidden), targets[-reach:]) for c in curves]


def _nearness(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    squares = squared_distances(a, b).astype(np.float32)
    squares += 1e-4
    return np.reciprocal(squares, out=squares)


def _by_age(curve: np.ndarray, hidden: np.ndarray) -> np.ndarray:
    """Per query, `curve` moved so that it ends at the newest row that the query may see."""
    padded = np.concatenate([curve, np.zeros(hidden.max())], dtype=np.float32)
    return sliding_window_view(padded, len(curve))[hidden]


def _tally(weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    votes = weights @ targets.astype(np.float32)
    return votes / votes.sum(1, keepdims=True)
