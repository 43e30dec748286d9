"""Rates, and the episodes that their rises open."""

from typing import ClassVar

import numpy as np
from msgspec import Struct

from icsl_stream.drift.episode import Episode, cut_short, window_trials
from icsl_stream.drift.evidence import TRIALS, Sensitivity
from icsl_stream.drift.notice import Mark, Notice
from icsl_stream.drift.pace import Bucket, Habit, Pace
from icsl_stream.drift.rates import Rates, Rise
from icsl_stream.messages.alerts import AlertKind

TIDYING_BLOCKS = 8
RESTLESS_SHARE = 0.2  # of the subjects


class Monitor(Struct, array_like=True):
    """Reads blocks of `BLOCK` records, so that it decides at the same places however they come."""

    BLOCK: ClassVar[int]
    HOW: ClassVar[Sensitivity]
    ALWAYS_HELD: ClassVar[int]  # signals. An episode holds these first ones, and those in a run
    BUCKETS: ClassVar[dict[str, Bucket]]

    rates: Rates
    blocks: int = 0
    marks: dict[int, Mark] = {}  # the first records of the blocks in which runs began
    episodes: list[Episode] = []
    opened: dict[str, int] = {}  # episodes so far, by kind
    paces: dict[str, Pace] = {}
    habits: dict[str, Habit] = {}

    @property
    def position(self) -> int:
        return self.blocks * self.BLOCK

    @property
    def held(self) -> list[int]:
        return [subject for episode in self.episodes for subject in episode.holds]

    def forget(self, event_id: str) -> None:
        for mark in [*self.marks.values(), *(episode.since for episode in self.episodes)]:
            mark.forget(event_id)

    def _keep(self, subjects: list[int], message: str) -> list[Notice]:
        """Drop all other subjects. An alert that was only about those ends with the `message`."""
        subjects = [subject for subject in subjects if subject < len(self.rates.start)]
        self.rates.keep(subjects)
        numbers = {old: new for new, old in enumerate(subjects)}
        for episode in self.episodes:
            episode.renumber(numbers)
        over = [episode for episode in self.episodes if not episode.rises]
        self.episodes = [episode for episode in self.episodes if episode.rises]
        return [cut_short(e.kind, e.number, e.since, "dropped", message) for e in over]

    def _read(
        self, hits: np.ndarray, trials: np.ndarray, first: Mark
    ) -> tuple[list[Rise], list[Episode]]:
        """The rises of the subjects that no episode holds, and the episodes that are over."""
        if self.blocks % TIDYING_BLOCKS == 0:
            starts = set(self.rates.start[self.rates.run[TRIALS] > 0].tolist())
            self.marks = {block: mark for block, mark in self.marks.items() if block in starts}
        self.marks[self.blocks] = first
        self.blocks += 1
        over = []
        if self.episodes:
            for episode in self.episodes:
                episode.follow(hits, trials, self.position, self.HOW)
            tested = np.ones_like(hits)
            for episode in self.episodes:
                tested[np.ix_(episode.holds, episode.signals)] = 0
            hits, trials = hits * tested, trials * tested
            over = [episode for episode in self.episodes if episode.outcome]
            self.episodes = [episode for episode in self.episodes if not episode.outcome]
        return self.rates.add(hits, trials, self.blocks - 1, self.HOW), over

    def _allows(self, name: str, among: slice | None) -> bool:
        """A rise that has to wait stays in its run, and is found again.

        If many subjects `among` these wander, one always moves: an alert takes the whole bucket.
        """
        is_restless = among and self.rates.wandering(self.HOW)[among].mean() >= RESTLESS_SHARE
        pace, bucket = self.paces.setdefault(name, Pace()), self.BUCKETS[name]
        return pace.allows(self.position, bucket, bucket.size if is_restless else 1)

    def _is_habit(self, name: str, subjects: list[int], now_ms: int) -> bool:
        """If so, the subjects' runs count as usual."""
        if name not in self.habits or not self.habits[name].is_formed(self.position, now_ms):
            return False
        self._repeat(name, now_ms)
        self.rates.absorb(subjects)
        return True

    def _repeat(self, habit: str, now_ms: int) -> None:
        self.habits.setdefault(habit, Habit()).repeat(self.position, now_ms)

    def _open(self, kind: AlertKind, rises: list[Rise], holds: list[int]) -> Episode:
        number = self.opened[kind] = self.opened.get(kind, 0) + 1
        since, first = self.marks[rises[0].start], rises[0].start * self.BLOCK
        running = np.flatnonzero(self.rates.run[TRIALS, holds].any(0)).tolist()
        signals = sorted({*range(self.ALWAYS_HELD), *running})
        self.rates.run[:, holds] = 0
        window = self.position, window_trials(rises[0])
        episode = Episode(kind, number, since, first, rises, holds, signals, *window)
        self.episodes.append(episode)
        return episode
