"""`error_rise` and `class_shift`, from labels and the predictions that were published."""

from operator import attrgetter

import numpy as np
from msgspec import field
from msgspec.structs import replace

from icsl_stream.drift import label_words as words
from icsl_stream.drift.episode import WINDOW, WINDOWS_TO_NORMAL, Episode, EpisodeWindow
from icsl_stream.drift.evidence import HITS, TALLIES, TRIALS, Sensitivity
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
from icsl_stream.drift.monitor import TIDYING_BLOCKS, Bucket, Monitor
from icsl_stream.drift.notice import Notice
from icsl_stream.drift.rates import RateRise, Rates
from icsl_stream.drift.recovery import Recovery
from icsl_stream.drift.skill import Detection, error_by_leaning
from icsl_stream.messages.outputs import AlertKind

GENERAL = 0.7  # a rise is of the whole error if that has this much of the best class's evidence
EXPLAINED = 0.1  # a run is usual if the model's leaning leaves less of its strength than this
FALLEN = 0.8  # of an error: it has fallen by more than chance once it is under this part
MOST_OPEN = 2  # alerts about one rate: the first, and the latest to say that it is worse still
# Beside each error rate, a rate to compare it with is tallied over the same labels. For the whole
# error that is the last-label baseline's, and for a class's error it is that of its false alarms.
BESIDE_TRIALS, BESIDE_HITS = TALLIES, TALLIES + 1


class LabelEpisode(Episode):
    """An open `error_rise` or `class_shift`. It follows the first of its rises."""

    first: int  # the position at which the change began
    rises: list[RateRise]
    holds: list[int]  # subjects that are neither tested nor learned meanwhile
    window: EpisodeWindow
    recovery: Recovery | None  # None for a class shift
    windows: int = 0  # that have closed


class LabelMonitor(Monitor):
    """Its subjects are the whole error, and each class's error and share of the labels."""

    BLOCK = 32
    HOW = Sensitivity(1.5, points=np.zeros(2, np.float32), evidence=9.5, memory=20_000, review=4)
    BUCKETS = {"error": Bucket(3, 3000)} | dict.fromkeys(["recall", "share"], Bucket(2, 10_000))

    rates: Rates = field(default_factory=lambda: Rates.empty(2, tallies=TALLIES + 2))
    episodes: list[LabelEpisode] = field(default_factory=list)
    history: LabelHistory = field(default_factory=LabelHistory)

    def read(self, block: LabelBlock, names: list[str], ms: int) -> list[Notice]:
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
                episode.recovery.add(Detection.of(counts), block.last_label_errors)
            notices += self._follow(episode, hits, names)
        # What an episode has just restarted has no baseline to have risen from.
        if rises := [rise for rise in rises if self.rates.usual[TRIALS, rise.subject, UP]]:
            errors = [rise for rise in rises if is_error(rise.subject)]
            # An error that has fallen is learned afresh, and silently.
            self.rates.restart([r.subject for r in errors if r.signal == DOWN and r.strength >= 1])
            of_mix = self.rates.rate[CLASS_ERRORS, UP] @ hits[SHARES, UP] / self.BLOCK
            notices += self._errors([r for r in errors if r.signal == UP], of_mix, names, ms)
            notices += self._shares([rise for rise in rises if rise not in errors], names, ms)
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
            episode.holds = [numbers[subject] for subject in episode.holds if subject in numbers]
            if episode.recovery:
                episode.recovery.keep(kept)
        notices = [episode.dropped("classes") for episode in self.episodes if not episode.rises]
        self.episodes = [episode for episode in self.episodes if episode.rises]
        return notices

    def forget(self, event_id: str) -> None:
        self.history.forget(event_id)
        for episode in self.episodes:
            episode.since.forget(event_id)

    def begin_recovery(self, since: Detection, rises: list[RateRise]) -> Recovery:
        """What an alert about these rises must wait for. `since` is over the labels it names."""
        for episode in self.episodes:
            if episode.recovery:
                about = [class_of(rise.subject) for rise in rises if rise.subject != ERROR]
                return episode.recovery.shared(since, about)
        usual, whole = self._usual_detection(), self.rates.usual[:, ERROR, UP].tolist()
        error = whole[HITS] / max(whole[TRIALS], 1)
        last_label_error = whole[BESIDE_HITS] / max(whole[BESIDE_TRIALS], 1)
        majority_error = 1 - float(usual.shares.max(initial=0))
        baseline_error = min(last_label_error, majority_error)
        return Recovery.begin(usual, error, baseline_error, since)

    def _test(
        self, hits: np.ndarray, false_alarms: np.ndarray, last_label_errors: int
    ) -> list[RateRise]:
        """Add a block to the rates that no episode holds, and return their rises."""
        tallies = np.zeros((4, *hits.shape), np.float32)
        own_hits, trials, beside_trials, beside_hits = tallies
        own_hits += hits
        trials += hits + hits[:, ::-1]
        beside_trials[ERROR, UP] = scored = trials[ERROR, UP]
        beside_hits[ERROR, UP] = last_label_errors
        beside_trials[CLASS_ERRORS, UP] = scored - trials[CLASS_ERRORS, UP]
        beside_hits[CLASS_ERRORS, UP] = false_alarms
        # What an alert has said of a class is not to be said again of the whole error.
        for subject, usual_error in self._told().items():
            excess = hits[subject, UP] - usual_error * trials[subject, UP]
            own_hits[ERROR] += -excess, excess
        for episode in self.episodes:
            tallies[:, episode.holds] = 0
        return self.rates.add(own_hits.clip(0), trials, self.blocks, self.HOW, beside=tallies[2:])

    def _remember(self, block: LabelBlock, counts: np.ndarray) -> None:
        running = self.rates.run[TRIALS] > 0
        is_rising = (running[CLASS_ERRORS, UP] | running[SHARES, UP]).tolist()
        marks = {label: mark for label, mark in block.class_marks.items() if is_rising[label]}
        span = LabelSpan(self.blocks, block.first, counts, block.expected_errors, marks)
        self.history.spans.append(span)
        if self.blocks % TIDYING_BLOCKS == 0:
            self.history.tidy(int(self.rates.start[running].min(initial=self.blocks)))

    def _follow(self, episode: LabelEpisode, hits: np.ndarray, names: list[str]) -> list[Notice]:
        rise, window = episode.rises[0], episode.window
        if is_recall(rise.subject) and self.position - window.start > WINDOW * WINDOWS_TO_NORMAL:
            # A class with few labels, or none any more, must not keep others from being tested.
            episode.holds = [subject for subject in episode.holds if subject == rise.subject]
        own = hits[rise.subject].tolist()
        if not window.add(rise, own[rise.signal], sum(own), self.position, self.HOW):
            return []
        episode.windows += 1
        outcome = window.outcome
        may_resolve = episode.recovery is None or episode.recovery.allows(outcome, rise)
        # An alert that has to stay open lets go of its rates too, so that they can raise others.
        if episode.holds and outcome and episode.windows >= WINDOWS_TO_NORMAL:
            if outcome == "new_normal":
                self.rates.restart(episode.holds + [ERROR] * (episode.kind == "error_rise"))
            episode.holds = []
        if not (outcome and may_resolve):
            return []
        if episode.recovery:
            self.rates.restart(list(self._former_errors()))
        self.episodes = [other for other in self.episodes if other is not episode]
        return [words.follow_up(episode, outcome, rise, names, self.position - episode.first)]

    def _subjects(self, which: slice) -> list[int]:
        return list(range(len(self.rates.start))[which])

    def _told(self) -> dict[int, float]:
        """The usual errors of the classes that an alert holds."""
        return {
            rise.subject: rise.before
            for episode in self.episodes
            for rise in episode.rises
            if is_recall(rise.subject) and rise.subject in episode.holds
        }

    def _former_errors(self) -> dict[int, float]:
        """The errors from before the open alerts, for those that have fallen since.

        A model that has lost a class makes no false alarms. Their return is no new rise.
        """
        recovery = next((each.recovery for each in self.episodes if each.recovery), None)
        if not recovery:
            return {}
        former = Detection(*recovery.usual)
        errors = (former.labels - former.found) / np.maximum(former.labels, 1)
        by_subject = dict(zip(self._subjects(CLASS_ERRORS), errors, strict=False))
        by_subject[ERROR] = former.shares @ errors
        rates = self.rates.rate[:, UP]
        return {at: float(error) for at, error in by_subject.items() if rates[at] < FALLEN * error}

    def _usual_detection(self) -> Detection:
        usual = self.rates.usual[:, CLASS_ERRORS, UP].astype(float)
        found = usual[TRIALS] - usual[HITS]
        return Detection(found, usual[TRIALS], usual[BESIDE_HITS], usual[BESIDE_TRIALS])

    def _errors(
        self, rises: list[RateRise], of_mix: float, names: list[str], ms: int
    ) -> list[Notice]:
        """`of_mix` is the error that the latest block's classes would usually have."""
        if not rises or rises[0].strength < 1:
            return []
        rises = self._beyond_leaning(rises)
        if not rises or (best := rises[0].strength) < 1:
            return []
        classes = [rise for rise in rises if rise.subject != ERROR]
        whole = next((r for r in rises if r.subject == ERROR and r.strength > GENERAL * best), None)
        # Labels of a hard class that come in a lump every night are no news.
        is_lump = whole and not classes and of_mix > (whole.before + whole.now) / 2
        if is_lump and self._is_habit("lump", [ERROR], ms):
            return []
        if not self._allows("error" if whole else "recall", CLASS_ERRORS):
            return []
        if is_lump:
            self._repeat("lump", ms)
        change = self.history.change(whole or classes[0])
        classes = _still_risen(classes, change)
        followed = [change.measure(whole)] if whole else classes
        holds = [ERROR, *self._subjects(CLASS_ERRORS)] if whole else [r.subject for r in classes]
        recovery = self.begin_recovery(Detection.of(change.counts), followed)
        episode = self._open("error_rise", change, followed, holds, recovery)
        self.rates.run[:, ERROR] = 0
        return [words.error_rise(episode, followed[0], classes, names), *self._supersede(episode)]

    def _supersede(self, latest: LabelEpisode) -> list[Notice]:
        """Alerts that cannot be resolved must neither pile up nor keep a new one from firing."""
        subject = latest.rises[0].subject
        alike = [episode for episode in self.episodes if episode.rises[0].subject == subject]
        if len(alike) <= MOST_OPEN:
            return []
        self.episodes = [episode for episode in self.episodes if episode is not alike[-2]]
        return [alike[-2].follow_up("superseded", "A later alert has taken the place of this one.")]

    def _beyond_leaning(self, rises: list[RateRise]) -> list[RateRise]:
        """The rises that the model's leaning does not explain, with the strength that is left."""
        usual, former = self._usual_detection(), self._former_errors()
        unexplained, explained = [], []
        for rise in rises:
            change = self.history.change(rise)
            measured, strength = change.measure(rise), rise.strength
            label = None if rise.subject == ERROR else class_of(rise.subject)
            expected = error_by_leaning(rise.before, label, usual, change.counts)
            if rise.subject == ERROR:
                # A model that only leans knows that its errors are likely. A misled one is sure.
                expected = min(expected, change.expected_errors / measured.trials)
            expected = max(expected, former.get(rise.subject, 0))
            if expected > 1.01 * rise.before:  # any less is rounding
                left = self.rates.strength(measured, expected, self.blocks, self.HOW)
                strength = min(strength, left)
            if strength >= 0.5:
                unexplained.append(replace(rise, strength=strength))
            elif strength < EXPLAINED and rise.strength >= 1:
                explained.append(rise.subject)
        self.rates.absorb(explained)
        return sorted(unexplained, key=attrgetter("strength"), reverse=True)

    def _shares(self, rises: list[RateRise], names: list[str], ms: int) -> list[Notice]:
        holds = self._subjects(SHARES)
        if not rises or rises[0].strength < 1 or self._is_habit("share", holds, ms):
            return []
        if not self._allows("share", SHARES):
            return []
        self._repeat("share", ms)
        if len(holds) == 2:  # the one is the other's mirror, and the rarer is the news
            rises = [min(rises, key=lambda rise: words.ClassChange.of(rise, names).before)]
        change = self.history.change(rises[0])
        rises = _still_risen(rises, change)
        return [words.class_shift(self._open("class_shift", change, rises, holds), rises, names)]

    def _open(
        self,
        kind: AlertKind,
        change: LabelChange,
        rises: list[RateRise],
        holds: list[int],
        recovery: Recovery | None = None,
    ) -> LabelEpisode:
        self.rates.run[:, holds] = 0
        episode = LabelEpisode(
            kind,
            self._next_number(kind),
            change.since,
            first=change.block * self.BLOCK,
            rises=rises,
            holds=holds,
            window=EpisodeWindow.after(rises[0], self.position),
            recovery=recovery,
        )
        self.episodes.append(episode)
        return episode


def _still_risen(rises: list[RateRise], change: LabelChange) -> list[RateRise]:
    """Each rise was found over labels of its own. An alert gives them all over the same."""
    return [rise for rise in map(change.measure, rises) if rise.now > rise.before]
