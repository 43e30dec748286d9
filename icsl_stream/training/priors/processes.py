"""The random processes that the synthetic streams are built from."""

import numpy as np
from numpy.random import Generator
from scipy.signal import lfilter


def log_uniform(random: Generator, low: float, high: float) -> float:
    return float(np.exp(random.uniform(np.log(low), np.log(high))))


def autoregressive(random: Generator, rows: int, width: int, memory: float) -> np.ndarray:
    """AR(1) processes [rows, width] of unit variance, which forget in about `memory` rows."""
    kept = np.exp(-1 / memory)
    shocks = random.normal(size=(rows, width))
    shocks[1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], shocks, axis=0)


def runs(random: Generator, rows: int, length: float) -> np.ndarray:
    """Cuts the rows into runs of about `length`, and returns each row's run number.

    The lengths are exponential, nearly equal, or heavy-tailed.
    """
    count = int(4 * rows / length) + 10
    lengths = [
        random.exponential(length, count),
        length * random.uniform(0.7, 1.3, count),
        length * random.lognormal(-0.5, 1.5, count),
    ][random.integers(3)]
    return np.searchsorted(np.ceil(lengths).cumsum(), np.arange(rows), side="right")


def concepts(random: Generator, rows: int) -> np.ndarray:
    """The weight of each of 2 to 5 concepts at each row, as [rows, concepts].

    The drift between them is none, abrupt, gradual or steady. With few concepts and many changes,
    old ones recur.
    """
    count = int(random.integers(2, 6))
    kind = random.choice(["none", "abrupt", "gradual", "steady"], p=[0.3, 0.3, 0.15, 0.25])
    length = log_uniform(random, 100, rows)
    if kind == "steady":
        weights = autoregressive(random, rows, count, 3 * length)
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)
    run = runs(random, rows, length) * (kind != "none")
    if kind == "gradual":  # for a while, rows come from either side of the change
        blur = random.normal(scale=length * random.uniform(0.05, 0.4), size=rows)
        run = run[(np.arange(rows) + blur).astype(int).clip(0, rows - 1)]
    return np.eye(count)[random.integers(count, size=run.max() + 1)[run]]


def draw_classes(random: Generator, scores: np.ndarray, noise: float) -> np.ndarray:
    """Samples a class for each row from softmax(scores / noise), by the Gumbel-max trick."""
    return (scores + noise * random.gumbel(size=scores.shape)).argmax(1)
