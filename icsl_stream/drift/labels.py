"""`error_rise` and `class_shift`, from labels and the predictions that were published."""

import numpy as np
from msgspec import field

from icsl_stream.drift import label_words as words
from icsl_stream.drift.episode import CLASSES_DROPPED, Episode
from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.label_block import (
    CLASS_ERRORS,
    DOWN,
    ERROR,
    SHARES,
    UP,
    LabelBlock,
    class_of,
    is_error,
    subjects_of,
)
from icsl_stream.drift.monitor import Monitor
from icsl_stream.drift.notice import Notice
from icsl_stream.drift.pace import Bucket
from icsl_stream.drift.rates import Rates, Rise

GENERAL = 0.7  # a rise is of the whole error if that has this much of the best class's evidence


class LabelMonitor(Monitor):
    BLOCK, ALWAYS_HELD = 32, 2
    HOW = Sensitivity(1.5, points=np.zeros(2, np.float32), evidence=9.5, memory=20_000, review=4)
    BUCKETS = {"error": Bucket(3, 3000)} | dict.fromkeys(["recall", "share"], Bucket(2, 10_000))

    rates: Rates = field(default_factory=lambda: Rates.empty(2))

    def read(self, block: LabelBlock, names: list[str], ms: int) -> list[Notice]:
        if (subjects := 1 + 2 * block.classes) > len(self.rates.start):
            self.rates.grow(subjects)
            self.rates.restart(self._subjects(SHARES))  # a new class has an alert of its own
        hits = block.hits(len(self.rates.start) // 2, self._told())
        rises, over = self._read(hits, hits + hits[:, ::-1], block.first)
        notices = [self._follow_up(episode, names) for episode in over]
        if rises:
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
        return self._keep(subjects, CLASSES_DROPPED)

    def _subjects(self, which: slice) -> list[int]:
        return list(range(len(self.rates.start))[which])

    def _told(self) -> dict[int, float]:
        """What an open alert has said of a class is not to be said again of the whole error."""
        return {
            class_of(rise.subject): rise.before
            for episode in self.episodes
            for rise in episode.rises
            if rise.subject != ERROR and is_error(rise.subject)
        }

    def _errors(self, rises: list[Rise], of_mix: float, names: list[str], ms: int) -> list[Notice]:
        """`of_mix` is the error that the latest block's classes would usually have."""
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
        holds = [ERROR, *self._subjects(CLASS_ERRORS)] if whole else [r.subject for r in classes]
        episode = self._open("error_rise", [whole] if whole else classes, holds)
        self.rates.run[:, ERROR] = 0
        return [words.error_rise(episode, classes, names)]

    def _shares(self, rises: list[Rise], names: list[str], ms: int) -> list[Notice]:
        holds = self._subjects(SHARES)
        if not rises or rises[0].strength < 1 or self._is_habit("share", holds, ms):
            return []
        if not self._allows("share", SHARES):
            return []
        self._repeat("share", ms)
        if len(holds) == 2:  # the one is the other's mirror, and the rarer is the news
            rises = [min(rises, key=lambda rise: words.ClassChange.of(rise, names).before)]
        episode = self._open("class_shift", rises[:1], holds)
        changes = [words.ClassChange.of(rise, names) for rise in rises]
        return [words.class_shift(episode, changes, self.position - episode.first)]

    def _follow_up(self, episode: Episode, names: list[str]) -> Notice:
        if episode.outcome == "new_normal":
            self.rates.restart(episode.holds + [ERROR] * (episode.kind == "error_rise"))
        return words.follow_up(episode, names, self.position - episode.first)
