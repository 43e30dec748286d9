"""Moving averages that can be read as they stood after any number of fresh rows."""

from functools import cache

import numpy as np

from icsl_stream.memory.rows import GrowingArray

CHUNK_ROWS = 64
Decays = tuple[float, ...]


class Trails:
    """`after[n]` is [decays, width] once n rows are in. Each row counts for 1 - decay.

    >>> trails = Trails((0.5,), np.zeros((1, 1), np.float32))
    >>> trails.extend(np.ones((2, 1), np.float32))
    >>> trails.after.ravel().tolist()
    [0.0, 0.5, 0.75]
    """

    def __init__(self, decays: Decays, start: np.ndarray) -> None:
        self._tables, self._steps = _tables(decays), GrowingArray(start[None])
        self.after = self._steps.all

    def extend(self, values: np.ndarray) -> None:
        kept, weights = self._tables
        for at in range(0, len(values), CHUNK_ROWS):
            chunk = values[at : at + CHUNK_ROWS]
            steps = kept[: len(chunk)] * self.after[-1]
            steps += (
                weights[: len(chunk) * kept.shape[1], : len(chunk)].dot(chunk).reshape(steps.shape)
            )
            self.after = self._steps.append(steps)


def averages(decays: Decays, values: np.ndarray) -> np.ndarray:
    """[decays, width] after all of `values`, with weights that sum to 1."""
    weights = _powers(decays, np.arange(len(values))[::-1]).T
    return weights @ values / weights.sum(1, keepdims=True)


@cache
def _tables(decays: Decays) -> tuple[np.ndarray, np.ndarray]:
    ages = np.subtract.outer(range(CHUNK_ROWS), range(CHUNK_ROWS))
    weights = (
        _powers(decays, ages.clip(0)) * (ages >= 0)[..., None] * (1 - np.array(decays, np.float32))
    )
    return _powers(decays, ages[:, 0] + 1)[..., None], weights.transpose(0, 2, 1).reshape(
        -1, CHUNK_ROWS
    )


def _powers(decays: Decays, ages: np.ndarray) -> np.ndarray:
    # The floor keeps weights clear of denormal floats, which are very slow.
    return np.exp(np.maximum(ages[..., None] * np.log(decays), -30), dtype=np.float32)
