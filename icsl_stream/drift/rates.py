"""Finds lasting rises in many rates at once. Every statistical alert rests on this."""

from collections.abc import Iterable

import numpy as np
from msgspec import Struct

from icsl_stream.drift.evidence import (
    BLOCKS,
    HITS,
    SHORT_HISTORY,
    TALLIES,
    TRIALS,
    Sensitivity,
    evidence,
    wander,
)

LEARNING_BLOCKS = 3
LEAP_BLOCKS = 4
NO_LIMIT = 2  # no rate is over it


class RateRise(Struct, array_like=True):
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
    start: np.ndarray  # [subjects, signals], like the next two, which are as of the last review
    rate: np.ndarray
    limit: np.ndarray

    def __post_init__(self) -> None:
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name).copy())

    @classmethod
    def empty(cls, signals: int, tallies: int = TALLIES) -> "Rates":
        tally = np.zeros((tallies, 0, signals), np.float32)
        return cls(tally, tally, tally[0].astype(np.uint32), tally[0], tally[0])

    def grow(self, subjects: int) -> None:
        room = (0, 0), (0, subjects - len(self.start)), (0, 0)
        self.usual, self.run = np.pad(self.usual, room), np.pad(self.run, room)
        self.start, self.rate = np.pad(self.start, room[1:]), np.pad(self.rate, room[1:])
        self.limit = np.pad(self.limit, room[1:], constant_values=NO_LIMIT)

    def keep(self, subjects: list[int]) -> None:
        """Drop all other subjects. Some of these may be yet to come."""
        subjects = [subject for subject in subjects if subject < len(self.start)]
        self.usual = self.usual.take(subjects, 1)
        self.run = self.run.take(subjects, 1)
        self.start = self.start[subjects]
        self.rate = self.rate[subjects]
        self.limit = self.limit[subjects]

    def add(
        self,
        hits: np.ndarray,
        trials: np.ndarray,
        block: int,
        how: Sensitivity,
        *,
        beside: Iterable[np.ndarray] = (),
        unusual: list[int] | None = None,
    ) -> list[RateRise]:
        """If one rise is sure, all that have half the evidence, the strongest first.

        Counts `beside` the rates are tallied with them, and not tested. The runs of `unusual`
        subjects are thrown away when they end.
        """
        run, rises = self.run, []
        run_trials, run_hits = run[TRIALS], run[HITS]
        self.start[run_trials == 0] = block
        run += (trials, hits, hits * hits / np.maximum(trials, 1), np.sign(trials), *beside)
        if is_review := block % how.review == 0:
            self._review(how)
        running = run_hits > self.limit * run_trials
        # Pearson's statistic is about twice the evidence, and a quick way to rule most runs out.
        expected = self.rate * run_trials
        pearson = (run_hits - expected) ** 2 * running / (expected - expected * self.rate + 1e-9)
        if is_review:  # a run that outgrows the history shows that the usual was never known
            known = self.usual[TRIALS]
            running &= run_trials <= np.minimum(4 * known, known + SHORT_HISTORY)
        if pearson.max(initial=0) > 1.6 * how.evidence:
            likely = pearson > how.evidence
            strengths, places = self._strengths(likely, how), np.argwhere(likely)
            current = (hits > self.limit * trials)[likely] & (strengths >= 0.5)
            if how.brief is not None:
                current |= how.brief[places[:, 1]] & (strengths >= 1)
            running[likely] |= current & (strengths >= 1)
            if strengths[current].max(initial=0) >= 1:
                rises = self._rises(places[current], strengths[current], block)
            # As one of a subject's rates leaps, others fall, and that must not pass for usual.
            leaping = places[(strengths >= 0.5) & (run[BLOCKS][likely] <= LEAP_BLOCKS), 0]
            run[:, leaping] *= running[leaping]
        if unusual:
            run[:, unusual] *= running[unusual]
        kept = run * running
        self.usual += run - kept
        self.run = kept
        return rises

    def strength(self, rise: RateRise, expected: float, blocks: int, how: Sensitivity) -> float:
        """What the rise's strength would be, were its usual rate the `expected` one."""
        if rise.now <= how.limit(expected).item(rise.signal):
            return 0
        usual = self.usual[:, rise.subject, rise.signal]
        raised, run = usual.copy(), np.zeros(TALLIES)
        raised[HITS] = expected * usual[TRIALS]
        run[TRIALS] = rise.trials
        run[HITS] = rise.now * rise.trials
        run[BLOCKS] = min(rise.trials, blocks - rise.start)
        wandering = wander(usual, how.points[rise.signal])
        return float(evidence(raised, run, wandering) / self._needed(usual, how))

    def wandering(self, how: Sensitivity) -> np.ndarray:
        """For each subject, whether a rate of it varies far more than chance would have it."""
        return (wander(self.usual, how.points) > 2).max(1)

    def absorb(self, subjects: list[int]) -> None:
        """Count their runs as usual, which widens the scatter that is expected of them."""
        self.usual[:, subjects] += self.run[:, subjects]
        self.run[:, subjects] = 0

    def restart(self, subjects: list[int], signals: list[int] | slice = slice(None)) -> None:
        for subject in subjects:
            self.usual[:, subject, signals] = self.run[:, subject, signals] = 0
            self.limit[subject, signals] = NO_LIMIT

    def _review(self, how: Sensitivity) -> None:
        usual = self.usual
        usual *= how.memory / np.maximum(usual[TRIALS], how.memory)
        known = usual[TRIALS] + 1
        self.rate = rate = np.minimum((usual[HITS] + 0.5) / known, 1)
        self.limit = np.maximum(how.limit(rate), rate + 3 * np.sqrt(rate * (1 - rate) / known))
        self.limit[usual[BLOCKS] < LEARNING_BLOCKS] = NO_LIMIT

    def _strengths(self, chosen: np.ndarray, how: Sensitivity) -> np.ndarray:
        usual, points = self.usual[:, chosen], how.points[chosen.nonzero()[1]]
        return evidence(usual, self.run[:, chosen], wander(usual, points)) / self._needed(
            usual, how
        )

    def _needed(self, usual: np.ndarray, how: Sensitivity) -> np.ndarray:
        """The more rates are tested, and the more often, the more evidence each one needs."""
        activity = (10 * usual[TRIALS] / self.usual[TRIALS].max()).clip(0.02, 1)
        return how.evidence + np.log(self.start.size * activity)

    def _rises(self, places: np.ndarray, strengths: np.ndarray, block: int) -> list[RateRise]:
        order, rises, began = np.argsort(-strengths, kind="stable"), [], dict[int, int]()
        for (at, signal), strength in zip(places[order].tolist(), strengths[order], strict=True):
            trials_before, hits_before = self.usual[:2, at, signal].tolist()
            trials, hits = self.run[:2, at, signal].tolist()
            start = self.start.item(at, signal)
            # What began in this very block may be a blip, and cannot be measured yet.
            if max(start, began.setdefault(at, start)) < block:
                before, now = min(1, hits_before / trials_before), min(1, hits / trials)
                sizes = round(trials_before), round(trials)
                rises.append(RateRise(at, signal, before, now, *sizes, start, float(strength)))
        return rises
