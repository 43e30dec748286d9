"""How sure it is that a rate has risen."""

from typing import NamedTuple

import numpy as np
from scipy.special import rel_entr

# A tally sums these over blocks. The squares, of hits over trials, give the scatter between blocks.
TRIALS, HITS, SQUARES, BLOCKS = range(TALLIES := 4)
SHORT_HISTORY = 2000  # trials


class Sensitivity(NamedTuple):
    odds: float  # a rise counts once the odds are this many times the usual
    points: np.ndarray  # and the rate is this much higher, for each signal
    evidence: float  # the log-likelihood ratio that one rate alone would need
    memory: int  # trials in the usual rate
    review: int  # blocks from one review of the limits to the next
    brief: np.ndarray | None = None  # for each signal, whether a rise counts even if it is over

    def limit(self, rate: np.ndarray | float) -> np.ndarray:
        return np.maximum(self.odds * rate / (1 + (self.odds - 1) * rate), rate + self.points)


def wander(usual: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The variance between blocks that chance does not explain, in units of what it does."""
    trials, hits, squares, blocks = usual[:TALLIES].astype(np.float64)
    trials = np.maximum(trials, 1)
    rate, freedom = np.minimum(hits / trials, 1), np.maximum(blocks - 1, 1)
    variance = np.maximum(rate * (1 - rate) + 1 / trials, points / 2)  # less would not matter
    chi_square = (squares - hits * rate) / variance
    return np.maximum(chi_square - freedom - 2 * np.sqrt(2 * freedom), 0) / freedom


def evidence(usual: np.ndarray, run: np.ndarray, wandering: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of two rates to one, with a discount for a rate that wanders.

    Wandering averages out slowly over a run, and a short history has seen only part of it.
    """
    trials, hits = np.array([usual[:2], run[:2]], np.float64).swapaxes(0, 1)
    rates, pooled = np.minimum(hits / trials, 1), (hits.sum(0) / trials.sum(0)).clip(1e-9, 1 - 1e-9)
    ratio = (trials * (rel_entr(rates, pooled) + rel_entr(1 - rates, 1 - pooled))).sum(0)
    discount = wandering * np.sqrt(run[BLOCKS]) * (1 + SHORT_HISTORY / usual[TRIALS])
    return ratio / (1 + discount)
