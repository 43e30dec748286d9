"""Finds lasting rises in many rates at once. Every statistical alert is built on this.

It combines the CUSUM scheme of Page ("Continuous Inspection Schemes", 1954), which marks where a
rate may have risen, with a two-sample likelihood ratio test, which confirms the rise.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from scipy.special import rel_entr

# The sums over blocks that a tally holds. SQUARES sums hits² / trials, which gives the variance
# between blocks.
TRIALS, HITS, SQUARES, BLOCKS = range(TALLIES := 4)
SHORT_HISTORY = 2000  # a baseline of fewer trials than this has seen little of how its rate wanders
LEARNING_BLOCKS = 3  # the blocks that a baseline needs before its rate is tested
LEAP_BLOCKS = 4  # a rise within so many blocks is a sudden one
NO_LIMIT = 2  # a limit that no rate can pass
# A strength of 1 raises an alert. A rise of this strength is named in an alert that another raises.
SUPPORTING_STRENGTH = 0.5
WANDERING_OVERDISPERSION = 2  # a subject with a rate above this counts as wandering


class RiseCriteria(NamedTuple):
    """What it takes for a higher rate to count as a rise."""

    odds_ratio: float  # the odds of a hit must be this many times the usual
    min_increase: np.ndarray  # and the rate must be higher by this much; [signals]
    min_evidence: float  # the log-likelihood ratio that is needed if only one rate is tested
    baseline_trials: int  # the trials in a baseline, beyond which older ones fade
    update_blocks: int  # the blocks from one update of the limits to the next
    counts_if_over: np.ndarray | None = (
        None  # [signals]: whether a rise counts even if it is already over
    )

    def limit(self, rate: np.ndarray | float) -> np.ndarray:
        """The rate above which a usual `rate` has risen, as [..., signals]."""
        return np.maximum(
            self.odds_ratio * rate / (1 + (self.odds_ratio - 1) * rate), rate + self.min_increase
        )


class RateRise(Struct, array_like=True):
    """A rate that has risen from `before` to `now`, with the trials behind each figure."""

    subject: int
    signal: int
    before: float
    now: float
    trials_before: int
    trials: int
    start: int  # the block at which its run began
    strength: float  # its evidence, as a multiple of what an alert needs


class Rates(Struct, array_like=True):
    """The baselines and the current runs of a matrix of rates [subjects, signals].

    A rate is in a run while its mean since the run began is over its limit. A run that ends is
    added to the baseline. A run that differs significantly from the baseline is a rise.
    """

    usual: np.ndarray  # [tallies, subjects, signals]: the baseline
    run: np.ndarray  # [tallies, subjects, signals]
    start: np.ndarray  # [subjects, signals]: the block at which the run began
    rate: np.ndarray  # [subjects, signals]: the baseline's rate at the last update
    limit: np.ndarray  # [subjects, signals]

    def __post_init__(self) -> None:
        # Arrays are read-only when they come from storage.
        for name in self.__struct_fields__:
            setattr(self, name, getattr(self, name).copy())

    @classmethod
    def empty(cls, signals: int, tallies: int = TALLIES) -> "Rates":
        tally = np.zeros((tallies, 0, signals), np.float32)
        return cls(tally, tally, tally[0].astype(np.uint32), tally[0], tally[0])

    def grow(self, subjects: int) -> None:
        padding = (0, 0), (0, subjects - len(self.start)), (0, 0)
        self.usual = np.pad(self.usual, padding)
        self.run = np.pad(self.run, padding)
        self.start = np.pad(self.start, padding[1:])
        self.rate = np.pad(self.rate, padding[1:])
        self.limit = np.pad(self.limit, padding[1:], constant_values=NO_LIMIT)

    def keep(self, subjects: list[int]) -> None:
        """Drop all other subjects. Those that have not been seen yet are skipped."""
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
        criteria: RiseCriteria,
        *,
        companions: Iterable[np.ndarray] = (),
        unusual: list[int] | None = None,
    ) -> list[RateRise]:
        """Add the `hits` and `trials` [subjects, signals] of the block with the number `block`.

        If any rise is strong enough for an alert, this returns all that have `SUPPORTING_STRENGTH`,
        the strongest first. The counts in `companions` are tallied with the rates, but not tested.
        When a run of an `unusual` subject ends, it is discarded and not added to the baseline.
        """
        run = self.run
        rises = []
        run_trials = run[TRIALS]
        run_hits = run[HITS]
        self.start[run_trials == 0] = block
        run += (trials, hits, hits * hits / np.maximum(trials, 1), np.sign(trials), *companions)
        if is_update := block % criteria.update_blocks == 0:
            self._update_limits(criteria)
        running = run_hits > self.limit * run_trials
        # Pearson's statistic is about twice the evidence, and a quick way to rule most runs out.
        expected = self.rate * run_trials
        pearson = (run_hits - expected) ** 2 * running / (expected - expected * self.rate + 1e-9)
        if is_update:  # a run that outgrows its baseline shows that the baseline was too short
            known = self.usual[TRIALS]
            running &= run_trials <= np.minimum(4 * known, known + SHORT_HISTORY)
        if pearson.max(initial=0) > 1.6 * criteria.min_evidence:
            likely = pearson > criteria.min_evidence
            strengths = self._strengths(likely, criteria)
            indexes = np.argwhere(likely)
            current = (hits > self.limit * trials)[likely] & (strengths >= SUPPORTING_STRENGTH)
            if criteria.counts_if_over is not None:
                current |= criteria.counts_if_over[indexes[:, 1]] & (strengths >= 1)
            running[likely] |= current & (strengths >= 1)
            if strengths[current].max(initial=0) >= 1:
                rises = self._rises(indexes[current], strengths[current], block)
            # When one of a subject's rates leaps, its others fall. Those must not enter the
            # baseline.
            leaping = indexes[
                (strengths >= SUPPORTING_STRENGTH) & (run[BLOCKS][likely] <= LEAP_BLOCKS), 0
            ]
            run[:, leaping] *= running[leaping]
        if unusual:
            run[:, unusual] *= running[unusual]
        kept = run * running
        self.usual += run - kept
        self.run = kept
        return rises

    def strength(
        self, rise: RateRise, expected: float, blocks: int, criteria: RiseCriteria
    ) -> float:
        """The strength that the rise would have if its usual rate were `expected`."""
        if rise.now <= criteria.limit(expected).item(rise.signal):
            return 0
        usual = self.usual[:, rise.subject, rise.signal]
        raised = usual.copy()
        run = np.zeros(TALLIES)
        raised[HITS] = expected * usual[TRIALS]
        run[TRIALS] = rise.trials
        run[HITS] = rise.now * rise.trials
        run[BLOCKS] = min(rise.trials, blocks - rise.start)
        wandering = overdispersion(usual, criteria.min_increase[rise.signal])
        return float(
            log_likelihood_ratio(raised, run, wandering) / self._evidence_needed(usual, criteria)
        )

    def wandering(self, criteria: RiseCriteria) -> np.ndarray:
        """For each subject, whether any of its rates varies far more than chance explains."""
        return (overdispersion(self.usual, criteria.min_increase) > WANDERING_OVERDISPERSION).max(1)

    def absorb(self, subjects: list[int]) -> None:
        """Add these subjects' runs to their baselines, so that such runs are expected again."""
        self.usual[:, subjects] += self.run[:, subjects]
        self.run[:, subjects] = 0

    def restart(self, subjects: list[int], signals: list[int] | slice = slice(None)) -> None:
        """Forget the baselines and the runs of these signals, so that they are learned anew."""
        for subject in subjects:
            self.usual[:, subject, signals] = self.run[:, subject, signals] = 0
            self.limit[subject, signals] = NO_LIMIT

    def _update_limits(self, criteria: RiseCriteria) -> None:
        """Let old trials fade from the baselines, and compute the rates and their limits."""
        usual = self.usual
        usual *= criteria.baseline_trials / np.maximum(usual[TRIALS], criteria.baseline_trials)
        known = usual[TRIALS] + 1
        self.rate = rate = np.minimum((usual[HITS] + 0.5) / known, 1)
        self.limit = np.maximum(criteria.limit(rate), rate + 3 * np.sqrt(rate * (1 - rate) / known))
        self.limit[usual[BLOCKS] < LEARNING_BLOCKS] = NO_LIMIT

    def _strengths(self, chosen: np.ndarray, criteria: RiseCriteria) -> np.ndarray:
        usual = self.usual[:, chosen]
        min_increase = criteria.min_increase[chosen.nonzero()[1]]
        ratio = log_likelihood_ratio(
            usual, self.run[:, chosen], overdispersion(usual, min_increase)
        )
        return ratio / self._evidence_needed(usual, criteria)

    def _evidence_needed(self, usual: np.ndarray, criteria: RiseCriteria) -> np.ndarray:
        """The evidence that an alert needs. It grows with the number of rates that are tested.

        This is like a Bonferroni correction, in which a rate with few trials counts for less.
        """
        activity = (10 * usual[TRIALS] / self.usual[TRIALS].max()).clip(0.02, 1)
        return criteria.min_evidence + np.log(self.start.size * activity)

    def _rises(self, indexes: np.ndarray, strengths: np.ndarray, block: int) -> list[RateRise]:
        order = np.argsort(-strengths, kind="stable")
        rises = []
        began = dict[int, int]()
        for (at, signal), strength in zip(indexes[order].tolist(), strengths[order], strict=True):
            trials_before, hits_before = self.usual[:2, at, signal].tolist()
            trials, hits = self.run[:2, at, signal].tolist()
            start = self.start.item(at, signal)
            # What began in this very block may be a blip, and cannot be measured yet.
            if max(start, began.setdefault(at, start)) < block:
                before = min(1, hits_before / trials_before)
                now = min(1, hits / trials)
                sizes = round(trials_before), round(trials)
                rises.append(RateRise(at, signal, before, now, *sizes, start, float(strength)))
        return rises


def overdispersion(usual: np.ndarray, min_increase: np.ndarray) -> np.ndarray:
    """How far the variance between blocks exceeds that of a binomial, as a multiple of it.

    It is Pearson's chi-square over the blocks, less its expectation and two standard deviations,
    for each degree of freedom.
    """
    trials, hits, squares, blocks = usual[:TALLIES].astype(np.float64)
    trials = np.maximum(trials, 1)
    rate = np.minimum(hits / trials, 1)
    freedom = np.maximum(blocks - 1, 1)
    # A variance that is small beside the least rise that counts would not matter.
    variance = np.maximum(rate * (1 - rate) + 1 / trials, min_increase / 2)
    chi_square = (squares - hits * rate) / variance
    return np.maximum(chi_square - freedom - 2 * np.sqrt(2 * freedom), 0) / freedom


def log_likelihood_ratio(usual: np.ndarray, run: np.ndarray, wandering: np.ndarray) -> np.ndarray:
    """The log-likelihood ratio for the baseline and the run having two rates rather than one.

    It is discounted for a rate that wanders. The discount grows with the length of the run, since
    wandering averages out slowly, and is larger for a short baseline.
    """
    trials, hits = np.array([usual[:2], run[:2]], np.float64).swapaxes(0, 1)
    rates = np.minimum(hits / trials, 1)
    pooled = (hits.sum(0) / trials.sum(0)).clip(1e-9, 1 - 1e-9)
    ratio = (trials * (rel_entr(rates, pooled) + rel_entr(1 - rates, 1 - pooled))).sum(0)
    discount = wandering * np.sqrt(run[BLOCKS]) * (1 + SHORT_HISTORY / usual[TRIALS])
    return ratio / (1 + discount)
