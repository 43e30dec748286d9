"""Decides which members earn their cost on a stream, by their track record in its long memory."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from icsl_stream.features.history.layout import MAX_CLASSES, Layout
from icsl_stream.memory.long_memory import Sample
from icsl_stream.models.ensemble.stack import Member, ScoredRows, Stack, scores_of

# The constants were chosen on the benchmark streams.
# A member must lower the log loss by this share, and one that was left out by twice as much.
PRICE = {Member.READOUTS: 0.01, Member.TREES: 0.001, Member.EFFECTS: 0.002}
# The read-outs adapt to a drift sooner, so they stay unless the others lead by this share of loss.
LEAST_LEAD = 0.02
YOUNG_PRICE, YOUNG_ROWS = 0.04, 2500  # for a stack, while it is fitted to so few rows
LUCK = 1.0  # in nats: what a weight may gain by being fitted to noise
# One verdict is noisy, so gains are moving averages, which start in the members' favour.
FIRST_GAINS = {Member.READOUTS: 0.02, Member.TREES: 0.05, Member.EFFECTS: 0.01}
GAIN_STEP = 0.25
# Evidence is counted in rows that are not of the commonest class.
ROWS_TO_FIT = 10
ROWS_TO_JUDGE = 300
# Trees improve as a stream grows, and streams drift, so only the newest rows count.
RECENT_SHARE = 0.5
ENOUGH_ROWS, MOST_ROWS = 100, 3000
MAX_SCORES = 24_000  # rows times classes in one fit

READOUT_ROWS = 8500  # the newest, which are all that the read-outs see
TRUSTED_ROWS = 600  # of evidence among those, with which they start with half of the weight
LEAST_TRUST = 0.1  # with less, they must prove themselves in trials
READOUTS_DOUBT, WEIGHT_DOUBT, BIAS_DOUBT = 150.0, 80.0, 150.0  # see `Stack.fitted`

# A stack has failed if its loss is so many times what it should be, and so many nats more.
EXCESS_FACTOR, EXCESS_LOSS = 1.3, 20.0

# Draws a sample from the rows that a mask allows, with at most so many of a class.
Sampler = Callable[[np.ndarray, int], Sample]


class Verdict(NamedTuple):
    """The stack to use, the members that are not needed for it, and what the others gain."""

    stack: Stack | None  # None for the read-outs alone, as they are
    unneeded: set[Member]
    gains: dict[Member, float]  # the share of the loss that each saves, on average


class TrackRecord:
    """What the members said of a long memory's rows, which must have two classes or more.

    Members are compared only on rows that all of them have scored.
    """

    def __init__(self, rows: np.ndarray, sample: Sampler, layout: Layout) -> None:
        self._sample = sample
        self._layout = layout
        counts = np.bincount(rows["slot"])
        self._slots = np.flatnonzero(counts)
        self._commonest = counts.argmax()
        self._is_rare = rows["slot"] != self._commonest
        self._has_scored = ~np.isnan(scores_of(rows["history"], layout)).all(1)
        ages = rows["index"][-1] - rows["index"]
        self._is_recent = ages <= RECENT_SHARE * ages[0]
        self._samples: dict[frozenset[Member], tuple[ScoredRows, int]] = {}

        # The read-outs are trusted while they see the whole stream, or enough of its rare classes.
        in_view = self._is_rare[ages < READOUT_ROWS].sum()
        self._is_balanced = self._is_rare.mean() > TRUSTED_ROWS / READOUT_ROWS
        self._youth = min(1, YOUNG_ROWS / (ages[0] + 1)) ** 2
        seen = min(1, READOUT_ROWS / (ages[0] + 1)) ** 2 if self._is_balanced else self._youth
        self._trust = max(seen, in_view / (in_view + TRUSTED_ROWS), 0.01)

    def verdict(
        self,
        running: Collection[Member],
        resting: Collection[Member],
        gains: dict[Member, float],
        *,
        is_mature: bool,
    ) -> Verdict:
        """Choose among the `running` members. Those that are `resting` only run for trials.

        Until the stream `is_mature`, its rows were scored by trees that knew much less than the
        present ones, so the trees are not judged.
        """
        members = set(running)
        others = members - {Member.READOUTS}
        if self._trust < LEAST_TRUST and Member.TREES in others:
            resting = [Member.READOUTS]
        else:  # one that has yet to score enough rows would leave none to fit to
            members -= {each for each in others if self._scored_by({each})[1] < ROWS_TO_FIT}
        unneeded = set()
        gains = dict(gains)
        for member in sorted(members):
            # The others give way only to the read-outs, and those only to the trees.
            rival = Member.TREES if member is Member.READOUTS else Member.READOUTS
            if rival not in members or (member is Member.TREES and not is_mature):
                continue
            sample, evidence = self._scored_by(members)
            is_needed = member not in resting
            if evidence >= ROWS_TO_JUDGE:
                loss = self._fit(members, sample)[1]
                without = self._fit(members - {member}, sample)[1]
                gain = (without - loss - LUCK) / max(loss, 1)
                if member is Member.READOUTS:
                    alone = self._fit({member}, sample)[1]
                    lead = (alone - without) / max(alone, 1)
                    gain = max(gain, PRICE[member] + LEAST_LEAD - lead)
                gains[member] += GAIN_STEP * (gain - gains[member])
                is_needed = gains[member] >= PRICE[member] * (1 if is_needed else 2)
            if not is_needed:
                members.remove(member)
                unneeded.add(member)
        return Verdict(self._stack(members), unneeded, gains)

    def _stack(self, members: set[Member]) -> Stack | None:
        sample, evidence = self._scored_by(members)
        if Member.READOUTS not in members and evidence < ROWS_TO_FIT:
            return Stack.prior(members, self._slots, self._trust)
        if members == {Member.READOUTS} or evidence < ROWS_TO_FIT:
            return None
        stack, loss = self._fit(members, sample)
        if Member.READOUTS in members and self._is_balanced:
            # No class is rare here, so accuracy matters, and a lower loss does not always raise it.
            alone = Stack.prior([Member.READOUTS], self._slots, self._trust)
            if _errors(stack, sample) > _errors(alone, sample):
                return None
            if self._fit({Member.READOUTS}, sample)[1] < (1 + YOUNG_PRICE * self._youth) * loss:
                return None
        return stack

    def _scored_by(self, members: set[Member]) -> tuple[ScoredRows, int]:
        """A sample of the newest rows that these members have scored, and its evidence."""
        if (key := frozenset(members)) not in self._samples:
            is_usable = self._has_scored[:, sorted(members)].all(1)
            later = (is_usable & self._is_rare)[::-1].cumsum()[::-1]
            is_usable &= (later <= MOST_ROWS) & (self._is_recent | (later <= ENOUGH_ROWS))
            sample = self._sample(is_usable, MAX_SCORES // len(self._slots) // 2)
            evidence = int((sample.rows["slot"] != self._commonest).sum())
            self._samples[key] = ScoredRows.of(sample, self._slots, self._layout), evidence
        return self._samples[key]

    def _fit(self, members: set[Member], sample: ScoredRows) -> tuple[Stack, float]:
        of_bias = BIAS_DOUBT / (len(self._slots) - 1)  # more classes have fewer rows each
        doubt = np.array([READOUTS_DOUBT / self._trust, WEIGHT_DOUBT, WEIGHT_DOUBT, of_bias])
        return Stack.prior(members, self._slots, self._trust).fitted(sample, doubt)


def _errors(stack: Stack, rows: ScoredRows) -> float:
    return float(rows.counts @ (stack.log_probabilities(rows).argmax(0) != rows.truth.argmax(0)))


def has_failed(stack: Stack, rows: np.ndarray, layout: Layout) -> bool:
    """Whether the stack has done much worse on these new rows than it should have."""
    is_missing = np.isnan(scores_of(rows["history"], layout))
    is_usable = ~is_missing[:, :, stack.members].all(1).any(1) & np.isin(rows["slot"], stack.slots)
    has_run = ~is_missing[is_usable][:, stack.slots, Member.READOUTS].any(1)
    sample = Sample(rows[is_usable], np.zeros((len(has_run), MAX_CLASSES)))
    scored = ScoredRows.of(sample, stack.slots, layout)
    logs = stack.log_probabilities(scored)
    # Where the read-outs did not run, the stack is held to twice the loss that it expected.
    expected = -(np.exp(logs) * logs).sum(0)
    of_readouts = -(scored.scores[Member.READOUTS] * scored.truth).sum(0)
    bound = np.where(has_run, of_readouts, 2 * expected).sum()
    return bool(-np.vdot(logs, scored.truth) > EXCESS_FACTOR * bound + EXCESS_LOSS)
