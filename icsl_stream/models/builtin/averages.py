"""Exponential moving averages of a vector, at several speeds at once."""

import numpy as np

from icsl_stream.compiled import inner

# Smaller values become 0, or they would decay into denormal floats, which are slow.
NEGLIGIBLE = 1e-12


def averages_of(decays: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[decays, width] after all of `values`, with weights that sum to 1.

    >>> averages_of(np.array([0.5]), np.array([[0.0], [3.0]]))
    array([[2.]], dtype=float32)
    """
    ages = np.arange(len(values))[::-1]
    weights = np.exp(np.maximum(np.outer(np.log(decays), ages), np.log(NEGLIGIBLE)))
    return (weights @ values / weights.sum(1, keepdims=True)).astype(np.float32)


@inner
def add_to_averages(decays: np.ndarray, values: np.ndarray, averages: np.ndarray) -> None:
    """In each row of `averages`, the new values count for 1 less its decay."""
    for speed in range(len(decays)):
        for at in range(len(values)):
            moved = values[at] + decays[speed] * (averages[speed, at] - values[at])
            averages[speed, at] = moved if abs(moved) > NEGLIGIBLE else 0
