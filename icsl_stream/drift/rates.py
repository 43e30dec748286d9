"""Finds lasting rises in many rates at once. Every statistical alert rests on this."""

from math import log, sqrt
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import rel_entr

# A tally sums these over blocks. The squares, of hits over trials, give the scatter between blocks.
TRIALS, HITS, SQUARES, BLOCKS = range(4)
LEARNING_BLOCKS = 3


class Sensitivity(NamedTuple):
    odds: float  # a rise counts once the odds are this many times the usual
    points: float  # and the rate is this much higher
    evidence: float  # the log-likelihood ratio that one rate alone would need
    memory: int  # trials in the usual rate

    def limit(self, rate: np.ndarray) -> np.ndarray:
        return np.maximum(self.odds * rate / (1 + (self.odds - 1) * rate), rate + self.points)


class Rise(Struct, array_like=True):
    subject: int
    signal: int
    before: float
    now: float
    trials_before: int
    trials: int
    start: int  # the block
    strength: float  # 1 is enough for an alert


class Rates(Struct, array_like=True):
    """Page's CUSUM over blocks, for [subjects, signals] rates.

    A rate is in a run while its mean since the run began is over its limit. A run that ends joins
    the usual tally. One that a two-sample test tells from the usual tally is a rise.
    """

    usual: np.ndarray  # [tally, subjects, signals]
    run: np.ndarray
    start: np.ndarray  # [subjects, signals]

    def __post_init__(self) -> None:
        self.usual, self.run, self.start = self.usual.copy(), self.run.copy(), self.start.copy()

    @classmethod
    def empty(cls, signals: int) -> "Rates":
        tally = np.zeros((4, 0, signals), np.float32)
        return cls(tally, tally, np.zeros((0, signals), np.uint32))

    def grow(self, subjects: int) -> None:
        if more := subjects - len(self.start):
            room = (0, 0), (0, more), (0, 0)
            self.usual, self.run = np.pad(self.usual, room), np.pad(self.run, room)
            self.start = np.pad(self.start, room[1:])

    def add(self, hits: np.ndarray, trials: np.ndarray, block: int, how: Sensitivity) -> list[Rise]:
        """The rises that have at least half the evidence for an alert, the strongest first."""
        usual, run = self.usual, self.run
        self.start[run[TRIALS] == 0] = block
        run += (trials, hits, hits * hits / np.maximum(trials, 1), np.sign(trials))
        rate = (usual[HITS] + 0.5) / (usual[TRIALS] + 1)
        limit, needed = how.limit(rate), how.evidence + log(rate.size or 1)
        running = (run[HITS] > limit * run[TRIALS]) & (usual[BLOCKS] >= LEARNING_BLOCKS)
        # Pearson's statistic is quick, and no less than the evidence.
        expected = rate * run[TRIALS]
        likely = running & ((run[HITS] - expected) ** 2 > needed / 2 * expected * (1 - rate))
        running &= run[TRIALS] <= usual[TRIALS]  # or else the usual was never known
        rises = []
        if likely.any():
            likely &= run[BLOCKS] > 1
            strengths = _evidence(usual[:, likely], run[:, likely]) / needed
            running[likely] |= strengths >= 1
            current = (hits > limit * trials)[likely] & (strengths >= 0.5)
            places = np.argwhere(likely)[current].tolist()
            rises = list(map(self._rise, places, strengths[current].tolist()))
        ended = run * ~running
        usual += ended
        run -= ended
        usual *= how.memory / np.maximum(usual[TRIALS], how.memory)
        return sorted(rises, key=lambda rise: -rise.strength)

    def absorb(self, subjects: list[int]) -> None:
        """Count their runs as usual, which widens the scatter that is expected of them."""
        self.usual[:, subjects] += self.run[:, subjects]
        self.run[:, subjects] = 0

    def restart(self, subjects: list[int]) -> None:
        self.usual[:, subjects] = self.run[:, subjects] = 0

    def _rise(self, place: list[int], strength: float) -> Rise:
        subject, signal = place
        trials_before, hits_before = self.usual[:2, subject, signal].tolist()
        trials, hits = self.run[:2, subject, signal].tolist()
        before, now, start = hits_before / trials_before, hits / trials, self.start.item(*place)
        return Rise(
            subject, signal, before, now, round(trials_before), round(trials), start, strength
        )


def _evidence(usual: np.ndarray, run: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of two rates to one, less for a rate that always wandered."""
    trials, hits = np.array([usual[:2], run[:2]], np.float64).swapaxes(0, 1)
    rates, pooled = np.minimum(hits / trials, 1), (hits.sum(0) / trials.sum(0)).clip(1e-9, 1 - 1e-9)
    ratio = (trials * (rel_entr(rates, pooled) + rel_entr(1 - rates, 1 - pooled))).sum(0)
    freedom, rate = np.maximum(usual[BLOCKS] - 1, 1), rates[0]
    chi_square = (usual[SQUARES] - hits[0] * rate) / (rate * (1 - rate) + 1 / trials[0])
    scatter = (chi_square - sqrt(2) * np.sqrt(freedom)) / freedom  # less what chance may add
    return ratio / np.maximum(scatter, 1)
