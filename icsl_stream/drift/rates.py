"""Finds lasting rises in many rates at once. Every statistical alert rests on this."""

from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import rel_entr

# A tally sums these over blocks. The squares, of hits over trials, give the scatter between blocks.
TRIALS, HITS, SQUARES, BLOCKS = range(4)
LEARNING_BLOCKS = 3
SHORT_HISTORY = 2000  # trials


class Sensitivity(NamedTuple):
    odds: float  # a rise counts once the odds are this many times the usual
    points: float | np.ndarray  # and the rate is this much higher, for each signal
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
        known = usual[TRIALS] + 1
        rate = (usual[HITS] + 0.5) / known
        variance = rate * (1 - rate)
        limit = np.maximum(how.limit(rate), rate + 3 * np.sqrt(variance / known))
        running = (run[HITS] > limit * run[TRIALS]) & (usual[BLOCKS] >= LEARNING_BLOCKS)
        # Pearson's statistic is quick, and rules most runs out.
        excess = run[HITS] - rate * run[TRIALS]
        likely = running & (excess * excess > how.evidence * variance * run[TRIALS])
        running &= run[TRIALS] <= known + SHORT_HISTORY  # or else the usual was never known
        rises = []
        if likely.any():
            strengths = self._strengths(likely, how)
            running[likely] |= strengths >= 1
            current = (hits > limit * trials)[likely] & (strengths >= 0.5)
            places = np.argwhere(likely)[current].tolist()
            rises = list(map(self._rise, places, strengths[current].tolist()))
        ended = run * ~running
        usual += ended
        run -= ended
        usual *= how.memory / np.maximum(usual[TRIALS], how.memory)
        rises.sort(key=lambda rise: -rise.strength)
        # What began in this very block may be a blip, and cannot be measured yet.
        began = {rise.subject: rise.start for rise in reversed(rises)}
        return [rise for rise in rises if max(rise.start, began[rise.subject]) < block]

    def wandering(self, how: Sensitivity) -> np.ndarray:
        """For each subject, whether a rate of it varies far more than chance would have it."""
        return (_wander(self.usual, how.points) > 2).any(1)

    def absorb(self, subjects: list[int]) -> None:
        """Count their runs as usual, which widens the scatter that is expected of them."""
        self.usual[:, subjects] += self.run[:, subjects]
        self.run[:, subjects] = 0

    def restart(self, subjects: list[int]) -> None:
        self.usual[:, subjects] = self.run[:, subjects] = 0

    def _strengths(self, chosen: np.ndarray, how: Sensitivity) -> np.ndarray:
        """The more rates are tested, and the more often, the more evidence each one needs."""
        usual, points = self.usual[:, chosen], np.broadcast_to(how.points, chosen.shape)[chosen]
        activity = (10 * usual[TRIALS] / self.usual[TRIALS].max()).clip(0.02, 1)
        needed = how.evidence + np.log(chosen.size * activity)
        return _evidence(usual, self.run[:, chosen], _wander(usual, points)) / needed

    def _rise(self, place: list[int], strength: float) -> Rise:
        subject, signal = place
        trials_before, hits_before = self.usual[:2, subject, signal].tolist()
        trials, hits = self.run[:2, subject, signal].tolist()
        before, now, start = hits_before / trials_before, hits / trials, self.start.item(*place)
        return Rise(
            subject, signal, before, now, round(trials_before), round(trials), start, strength
        )


def _wander(usual: np.ndarray, points: float | np.ndarray) -> np.ndarray:
    """The variance between blocks that chance does not explain, in units of what it does."""
    trials, hits, squares, blocks = usual.astype(np.float64)
    trials = np.maximum(trials, 1)
    rate, freedom = np.minimum(hits / trials, 1), np.maximum(blocks - 1, 1)
    variance = np.maximum(rate * (1 - rate) + 1 / trials, points / 2)  # less would not matter
    chi_square = (squares - hits * rate) / variance
    return np.maximum(chi_square - freedom - 2 * np.sqrt(2 * freedom), 0) / freedom


def _evidence(usual: np.ndarray, run: np.ndarray, wander: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio of two rates to one, with a discount for a rate that wanders.

    Wandering averages out slowly over a run, and a short history has seen only part of it.
    """
    trials, hits = np.array([usual[:2], run[:2]], np.float64).swapaxes(0, 1)
    rates, pooled = np.minimum(hits / trials, 1), (hits.sum(0) / trials.sum(0)).clip(1e-9, 1 - 1e-9)
    ratio = (trials * (rel_entr(rates, pooled) + rel_entr(1 - rates, 1 - pooled))).sum(0)
    return ratio / (1 + wander * np.sqrt(run[BLOCKS]) * (1 + SHORT_HISTORY / usual[TRIALS]))
