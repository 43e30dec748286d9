"""The monitor that raises `error_rise` and `class_shift`, from labels and their predictions."""

from operator import attrgetter
from typing import ClassVar

import numpy as np
from msgspec import field
from msgspec.structs import replace

from icsl_stream.drift import label_messages
from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Episode, EpisodeWindow
from icsl_stream.drift.label_block import (
    CLASS_ERRORS,
    DOWN,
    ERROR,
    FALSE_ALARMS,
    LONG_SHOTS,
    SHARES,
    UP,
    LabelBlock,
    class_of,
    hits_of,
    is_error,
    is_recall,
    subjects_of,
)
from icsl_stream.drift.label_history import LabelChange, LabelHistory, LabelSpan
from icsl_stream.drift.monitor import CLEANUP_BLOCKS, Monitor, RateLimit
from icsl_stream.drift.notice import Notice
from icsl_stream.drift.rates import (
    HITS,
    SUPPORTING_STRENGTH,
    TALLIES,
    TRIALS,
    RateRise,
    Rates,
    RiseCriteria,
)
from icsl_stream.drift.recovery import RecoveryCheck
from icsl_stream.drift.signal_detection import DetectionCounts, error_from_criterion_shift
from icsl_stream.messages.outputs import AlertKind

# An alert is about the overall error if that has this part of the strongest rise's strength.
OVERALL_STRENGTH = 0.7
EXPLAINED_STRENGTH = (
    0.1  # a run joins the baseline if a criterion shift leaves it less strength than this
)
FALLEN_RATIO = 0.8  # an error under this part of its former value has fallen by more than chance
MAX_OPEN_ALERTS = (
    2  # open alerts about one rate: the first, and the latest to say that it is worse still
)
# Each error rate has a companion rate, which is tallied over the same labels but not tested. For
# the overall error, it is the last-label baseline's error. For a class, it is its false alarm rate.
COMPANION_TRIALS = TALLIES
COMPANION_HITS = TALLIES + 1


class LabelEpisode(Episode):
    """An open `error_rise` or `class_shift`. It follows the first of its rises."""

    first: int  # the position at which the change began
    rises: list[RateRise]
    suspended: list[int]  # the subjects that are neither tested nor learned meanwhile
    window: EpisodeWindow
    recovery: RecoveryCheck | None  # None for a class shift
    windows: int = 0  # how many have closed


class LabelMonitor(Monitor):
    """Watches the overall error, and each class's error and share of the labels."""

    BLOCK = 32
    CRITERIA = RiseCriteria(
        odds_ratio=1.5,
        min_increase=np.zeros(2, np.float32),
        min_evidence=9.5,
        baseline_trials=20_000,
        update_blocks=4,
    )
    RATE_LIMITS: ClassVar = {
        "error": RateLimit(size=3, refill=3000),
        "recall": RateLimit(size=2, refill=10_000),
        "share": RateLimit(size=2, refill=10_000),
    }

    rates: Rates = field(default_factory=lambda: Rates.empty(2, tallies=TALLIES + 2))
    episodes: list[LabelEpisode] = field(default_factory=list)
    history: LabelHistory = field(default_factory=LabelHistory)

    def read(self, block: LabelBlock, names: list[str], ms: int) -> list[Notice]:
        """Test a full block, and return the alerts and follow-ups. `names` are the classes."""
        if (subjects := 1 + 2 * block.classes) > len(self.rates.start):
            self.rates.grow(subjects)
            self.rates.restart(self._subjects(SHARES))  # a new class has an alert of its own
        counts = block.counts(len(self.rates.start) // 2)
        hits = hits_of(counts)
        rises = self._test(hits, counts[FALSE_ALARMS] + counts[LONG_SHOTS], block.last_label_errors)
        self._remember(block, counts)
        self.blocks += 1
        notices = []
        for episode in list(self.episodes):
            if episode.recovery:
                episode.recovery.add(DetectionCounts.of(counts), block.last_label_errors)
            notices += self._follow(episode, hits, names)
        # A rate that an episode has just restarted has no baseline to have risen from.
        if rises := [rise for rise in rises if self.rates.usual[TRIALS, rise.subject, UP]]:
            errors = [rise for rise in rises if is_error(rise.subject)]
            # An error that has fallen gets a new baseline, without an alert.
            self.rates.restart([r.subject for r in errors if r.signal == DOWN and r.strength >= 1])
            error_of_mix = self.rates.rate[CLASS_ERRORS, UP] @ hits[SHARES, UP] / self.BLOCK
            notices += self._report_errors(
                [r for r in errors if r.signal == UP], error_of_mix, names, ms
            )
            notices += self._report_shares(
                [rise for rise in rises if rise not in errors], names, ms
            )
        return notices

    def keep(self, kept: list[int]) -> list[Notice]:
        """Drop all but the `kept` classes, and number those from 0."""
        subjects = [ERROR, *(subject for label in kept for subject in subjects_of(label))]
        self.rates.keep(subjects)
        self.history.keep(kept)
        numbers = {old: new for new, old in enumerate(subjects)}
        for episode in self.episodes:
            rises = [rise for rise in episode.rises if rise.subject in numbers]
            if rises and rises[0] is not episode.rises[0]:
                episode.window = EpisodeWindow.after(rises[0], self.position)
            episode.rises = [replace(rise, subject=numbers[rise.subject]) for rise in rises]
            episode.suspended = [
                numbers[subject] for subject in episode.suspended if subject in numbers
            ]
            if episode.recovery:
                episode.recovery.keep(kept)
        notices = [episode.dropped("classes") for episode in self.episodes if not episode.rises]
        self.episodes = [episode for episode in self.episodes if episode.rises]
        return notices

    def forget(self, event_id: str) -> None:
        self.history.forget(event_id)
        for episode in self.episodes:
            episode.since.forget(event_id)

    def begin_recovery(self, since: DetectionCounts, rises: list[RateRise]) -> RecoveryCheck:
        """The check for a new alert about these rises. `since` covers the change so far."""
        for episode in self.episodes:
            if episode.recovery:
                about = [class_of(rise.subject) for rise in rises if rise.subject != ERROR]
                return episode.recovery.shared(since, about)
        usual = self._usual_detection()
        overall = self.rates.usual[:, ERROR, UP].tolist()
        error = overall[HITS] / max(overall[TRIALS], 1)
        last_label_error = overall[COMPANION_HITS] / max(overall[COMPANION_TRIALS], 1)
        majority_error = 1 - float(usual.shares.max(initial=0))
        baseline_error = min(last_label_error, majority_error)
        return RecoveryCheck.begin(usual, error, baseline_error, since)

    def _test(
        self, hits: np.ndarray, false_alarms: np.ndarray, last_label_errors: int
    ) -> list[RateRise]:
        """Add a block to the rates that no episode suspends, and return their rises."""
        tallies = np.zeros((4, *hits.shape), np.float32)
        tested_hits, trials, companion_trials, companion_hits = tallies
        tested_hits += hits
        trials += hits + hits[:, ::-1]
        companion_trials[ERROR, UP] = scored = trials[ERROR, UP]
        companion_hits[ERROR, UP] = last_label_errors
        companion_trials[CLASS_ERRORS, UP] = scored - trials[CLASS_ERRORS, UP]
        companion_hits[CLASS_ERRORS, UP] = false_alarms
        # Errors that an open alert has reported for a class must not raise the overall error too.
        for subject, usual_error in self._suspended_errors().items():
            excess = hits[subject, UP] - usual_error * trials[subject, UP]
            tested_hits[ERROR] += -excess, excess
        for episode in self.episodes:
            tallies[:, episode.suspended] = 0
        return self.rates.add(
            tested_hits.clip(0), trials, self.blocks, self.CRITERIA, companions=tallies[2:]
        )

    def _remember(self, block: LabelBlock, counts: np.ndarray) -> None:
        """Add the block to the history."""
        running = self.rates.run[TRIALS] > 0
        is_rising = (running[CLASS_ERRORS, UP] | running[SHARES, UP]).tolist()
        marks = {label: mark for label, mark in block.class_marks.items() if is_rising[label]}
        span = LabelSpan(self.blocks, block.first, counts, block.expected_errors, marks)
        self.history.spans.append(span)
        if self.blocks % CLEANUP_BLOCKS == 0:
            self.history.tidy(int(self.rates.start[running].min(initial=self.blocks)))

    def _follow(self, episode: LabelEpisode, hits: np.ndarray, names: list[str]) -> list[Notice]:
        """Add the block to an open episode, and return its follow-up if it is over."""
        rise = episode.rises[0]
        window = episode.window
        if is_recall(rise.subject) and self.position - window.start > WINDOW * WINDOWS_TO_NORMAL:
            # A class with few labels, or none any more, must not keep others from being tested.
            episode.suspended = [
                subject for subject in episode.suspended if subject == rise.subject
            ]
        subject_hits = hits[rise.subject].tolist()
        if not window.add(
            rise, subject_hits[rise.signal], sum(subject_hits), self.position, self.CRITERIA
        ):
            return []
        episode.windows += 1
        outcome = window.outcome
        may_resolve = episode.recovery is None or episode.recovery.allows(outcome, rise)
        # Even an alert that must stay open releases its rates in time, so that they can raise
        # others.
        if episode.suspended and outcome and episode.windows >= WINDOWS_TO_NORMAL:
            if outcome == "new_normal":
                self.rates.restart(episode.suspended + [ERROR] * (episode.kind == "error_rise"))
            episode.suspended = []
        if not (outcome and may_resolve):
            return []
        if episode.recovery:
            self.rates.restart(list(self._former_errors()))
        self.episodes = [other for other in self.episodes if other is not episode]
        return [
            label_messages.follow_up(episode, outcome, rise, names, self.position - episode.first)
        ]

    def _subjects(self, which: slice) -> list[int]:
        return list(range(len(self.rates.start))[which])

    def _suspended_errors(self) -> dict[int, float]:
        """The usual error of each class that an open alert suspends, by subject."""
        return {
            rise.subject: rise.before
            for episode in self.episodes
            for rise in episode.rises
            if is_recall(rise.subject) and rise.subject in episode.suspended
        }

    def _former_errors(self) -> dict[int, float]:
        """The errors from before the open alerts, for the subjects whose error has since fallen.

        While a model has lost a class, it makes no false alarms for it, so other errors fall. When
        they return to their former level, that is no new rise.
        """
        recovery = next((each.recovery for each in self.episodes if each.recovery), None)
        if not recovery:
            return {}
        former = DetectionCounts(*recovery.usual)
        errors = (former.labels - former.found) / np.maximum(former.labels, 1)
        by_subject = dict(zip(self._subjects(CLASS_ERRORS), errors, strict=False))
        by_subject[ERROR] = former.shares @ errors
        rates = self.rates.rate[:, UP]
        return {
            at: float(error) for at, error in by_subject.items() if rates[at] < FALLEN_RATIO * error
        }

    def _usual_detection(self) -> DetectionCounts:
        usual = self.rates.usual[:, CLASS_ERRORS, UP].astype(float)
        found = usual[TRIALS] - usual[HITS]
        return DetectionCounts(found, usual[TRIALS], usual[COMPANION_HITS], usual[COMPANION_TRIALS])

    def _report_errors(
        self, rises: list[RateRise], error_of_mix: float, names: list[str], ms: int
    ) -> list[Notice]:
        """Raise an `error_rise` for these rises, if they call for one.

        `error_of_mix` is the error that the latest block's mix of classes would usually have.
        """
        if not rises or rises[0].strength < 1:
            return []
        rises = self._unexplained_by_shift(rises)
        if not rises or (best := rises[0].strength) < 1:
            return []
        classes = [rise for rise in rises if rise.subject != ERROR]
        overall = next(
            (r for r in rises if r.subject == ERROR and r.strength > OVERALL_STRENGTH * best), None
        )
        # Labels of a hard class that come in one batch every night need no alert each time.
        is_hard_batch = (
            overall and not classes and error_of_mix > (overall.before + overall.now) / 2
        )
        if is_hard_batch and self._is_recurring("lump", [ERROR], ms):
            return []
        if not self._allows("error" if overall else "recall", CLASS_ERRORS):
            return []
        if is_hard_batch:
            self._count_recurrence("lump", ms)
        change = self.history.change(overall or classes[0])
        classes = _still_risen(classes, change)
        followed = [change.measure(overall)] if overall else classes
        suspended = (
            [ERROR, *self._subjects(CLASS_ERRORS)] if overall else [r.subject for r in classes]
        )
        recovery = self.begin_recovery(DetectionCounts.of(change.counts), followed)
        episode = self._open("error_rise", change, followed, suspended, recovery)
        self.rates.run[:, ERROR] = 0
        return [
            label_messages.error_rise(episode, followed[0], classes, names),
            *self._supersede(episode),
        ]

    def _supersede(self, latest: LabelEpisode) -> list[Notice]:
        """Resolve the previous alert about the same rate, if too many are open.

        Alerts that cannot be resolved must neither pile up nor keep a new one from firing.
        """
        subject = latest.rises[0].subject
        alike = [episode for episode in self.episodes if episode.rises[0].subject == subject]
        if len(alike) <= MAX_OPEN_ALERTS:
            return []
        self.episodes = [episode for episode in self.episodes if episode is not alike[-2]]
        return [alike[-2].follow_up("superseded", "A later alert has taken the place of this one.")]

    def _unexplained_by_shift(self, rises: list[RateRise]) -> list[RateRise]:
        """The rises that a shift of the model's criterion does not explain, the strongest first.

        Each has only the strength that remains beyond that explanation.
        """
        usual = self._usual_detection()
        former = self._former_errors()
        unexplained = []
        explained = []
        for rise in rises:
            change = self.history.change(rise)
            measured = change.measure(rise)
            strength = rise.strength
            label = None if rise.subject == ERROR else class_of(rise.subject)
            expected = error_from_criterion_shift(rise.before, label, usual, change.counts)
            if rise.subject == ERROR:
                # A model whose criterion has only shifted expects its errors. One that the stream
                # has misled is confident.
                expected = min(expected, change.expected_errors / measured.trials)
            expected = max(expected, former.get(rise.subject, 0))
            if expected > 1.01 * rise.before:  # any less is rounding
                remaining = self.rates.strength(measured, expected, self.blocks, self.CRITERIA)
                strength = min(strength, remaining)
            if strength >= SUPPORTING_STRENGTH:
                unexplained.append(replace(rise, strength=strength))
            elif strength < EXPLAINED_STRENGTH and rise.strength >= 1:
                explained.append(rise.subject)
        self.rates.absorb(explained)
        return sorted(unexplained, key=attrgetter("strength"), reverse=True)

    def _report_shares(self, rises: list[RateRise], names: list[str], ms: int) -> list[Notice]:
        """Raise a `class_shift` for these rises, if they call for one."""
        suspended = self._subjects(SHARES)
        if not rises or rises[0].strength < 1 or self._is_recurring("share", suspended, ms):
            return []
        if not self._allows("share", SHARES):
            return []
        self._count_recurrence("share", ms)
        if len(suspended) == 2:  # two classes' shares mirror each other, so only the rarer is named
            rises = [min(rises, key=lambda rise: label_messages.ClassChange.of(rise, names).before)]
        change = self.history.change(rises[0])
        rises = _still_risen(rises, change)
        return [
            label_messages.class_shift(
                self._open("class_shift", change, rises, suspended), rises, names
            )
        ]

    def _open(
        self,
        kind: AlertKind,
        change: LabelChange,
        rises: list[RateRise],
        suspended: list[int],
        recovery: RecoveryCheck | None = None,
    ) -> LabelEpisode:
        self.rates.run[:, suspended] = 0
        episode = LabelEpisode(
            kind,
            self._next_number(kind),
            change.since,
            first=change.block * self.BLOCK,
            rises=rises,
            suspended=suspended,
            window=EpisodeWindow.after(rises[0], self.position),
            recovery=recovery,
        )
        self.episodes.append(episode)
        return episode


def _still_risen(rises: list[RateRise], change: LabelChange) -> list[RateRise]:
    """Measures all rises over the labels of one change, and keeps those that are still rises."""
    return [rise for rise in map(change.measure, rises) if rise.now > rise.before]
