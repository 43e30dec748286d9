"""Scales a network's probabilities to the classes' true rates.

Long-term rows overstate rare classes. How far that sways a causal network depends on how much it
favours recent rows, so it is measured: reading a table also predicts each of its rows.
"""

import numpy as np

ROWS = 250  # the newest, since the long-term ones sway it less and less
DOUBT = 0.5  # rows of each class


def rate_factors(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From [members, rows, classes] to [members, 1, classes].

    >>> rate_factors(np.tile([0.9, 0.1], (1, 100, 1)), np.zeros(100, int)).round(2)
    array([[[1.11, 0.05]]])
    """
    counts = np.bincount(y, minlength=predicted.shape[2])
    return (counts + DOUBT) / (predicted.sum(1, keepdims=True) + DOUBT)
