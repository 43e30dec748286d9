"""`feature_drift` and `schema_change`, from the events alone."""

from typing import ClassVar

import numpy as np
from msgspec import field

from icsl_stream.drift.bins import BINS, FIRST_LEVEL_VALUES, Bins
from icsl_stream.drift.block import (
    FAR,
    FAR_BELOW,
    MISSING,
    PRESENT,
    REPEATS,
    SIGNALS,
    BinLayout,
    FeatureBlock,
)
from icsl_stream.drift.diagnosis import Case, Numbers, is_constant
from icsl_stream.drift.episode import EpisodeWindow, Outcome
from icsl_stream.drift.evidence import TRIALS, Sensitivity
from icsl_stream.drift.feature_episode import FeatureEpisode, Symptom, held_signals
from icsl_stream.drift.finding import Finding, habit_name, with_type_changes
from icsl_stream.drift.moments import COUNT, Level
from icsl_stream.drift.monitor import HABIT_TIMES, TIDYING_BLOCKS, Bucket, Habit, Monitor
from icsl_stream.drift.notice import NAMED_IN_FIGURES, EventMark, Notice, listed
from icsl_stream.drift.rates import RateRise, Rates
from icsl_stream.features.columns import Column

POINTS = np.array([0.08] * BINS + [0.3] * 3 + [0.25] + [0.05] * 3, np.float32)  # for each signal
BRIEF = np.isin(range(SIGNALS), [*FAR, REPEATS, MISSING])  # a short outage shows in these
LEVEL_BLOCKS = 8  # one block in so many adds to the features' usual levels
# The alert of an outage that keeps coming back stays open until one of these has passed.
FLAPPING_EVENTS, FLAPPING_MS = 10_000, 3_600_000
OUTAGE_BUCKET = Bucket(5, 500, cooldown=0)  # an outage may be over before a cooldown is


class FeatureMonitor(Monitor):
    """Its subjects are the columns."""

    BLOCK = 128
    HOW = Sensitivity(1.75, points=POINTS, evidence=12, memory=50_000, review=1, brief=BRIEF)
    # Faults have their own pace, so that restless features cannot hold back word of a broken one.
    BUCKETS: ClassVar = {
        "schema outage": OUTAGE_BUCKET,
        "schema": Bucket(3, 10_000),
        "outage": OUTAGE_BUCKET,
        "fault": Bucket(3, 10_000),
        "move": Bucket(3, 6000),
    }

    rates: Rates = field(default_factory=lambda: Rates.empty(SIGNALS))
    bins: Bins = field(default_factory=Bins)
    marks: dict[int, EventMark] = field(default_factory=dict)  # the first event of each run
    episodes: list[FeatureEpisode] = field(default_factory=list)
    waiting: list[int] = field(default_factory=list)  # columns whose outage is yet to be told

    def read(
        self, block: FeatureBlock, plan: BinLayout, columns: list[Column], ms: int
    ) -> list[Notice]:
        """Leaves the block empty, and ready for the next."""
        self._grow(len(block.last))
        self._mark(block.first)
        sums, (hits, trials) = block.all_sums(), block.signals(plan)
        symptoms, tested = self._symptoms, self._tested(hits, trials)
        rises = self.rates.add(
            hits * tested, trials * tested, self.blocks, self.HOW, unusual=self.waiting
        )
        self.blocks += 1
        for symptom in symptoms:
            self._follow(symptom, hits, trials, ms)
        notices = self._resolve(columns)
        if rises:
            notices += self._report(self._diagnose(rises, hits, trials, sums, columns), columns, ms)
            tested &= self._tested(hits, trials)
        running = self.rates.run[TRIALS].any(1)
        self.waiting = [column for column in self.waiting if running[column]]
        self._learn(sums, block.met, running, free=tested[:, 0])
        for symptom in symptoms:
            if symptom.outcome == "new_normal":
                self._start_afresh(symptom, sums)
        # Sums are needed to learn a level, and to describe a change if a run turns out to be one.
        least = np.inf if self.blocks % LEVEL_BLOCKS == 0 else FIRST_LEVEL_VALUES
        block.clear(sums, running | (self.bins.level[COUNT] < least))
        return notices

    def keep(self, kept: list[int], columns: list[Column]) -> list[Notice]:
        """Drop all but the `kept` of the `columns`, and number those from 0."""
        self.rates.keep(kept)
        self.bins.keep([column for column in kept if column < len(self.bins.round)])
        numbers = {old: new for new, old in enumerate(kept)}
        self.waiting = [numbers[column] for column in self.waiting if column in numbers]
        habits = [(name.split(" "), habit) for name, habit in self.habits.items()]
        self.habits = {
            habit_name(change, numbers[int(column)]): habit
            for (change, column), habit in habits
            if int(column) in numbers
        }
        for episode in self.episodes:
            episode.keep(numbers, columns)
        notices = [episode.dropped("features") for episode in self.episodes if episode.is_over]
        self.episodes = [episode for episode in self.episodes if not episode.is_over]
        return notices

    def forget(self, event_id: str) -> None:
        for mark in [*self.marks.values(), *(episode.since for episode in self.episodes)]:
            mark.forget(event_id)

    def _mark(self, first: EventMark) -> None:
        if self.blocks % TIDYING_BLOCKS == 0:
            starts = set(self.rates.start[self.rates.run[TRIALS] > 0].tolist())
            self.marks = {block: mark for block, mark in self.marks.items() if block in starts}
        self.marks[self.blocks] = first

    @property
    def _symptoms(self) -> list[Symptom]:
        """Those that are still followed."""
        return [each for episode in self.episodes for each in episode.symptoms if not each.outcome]

    def _tested(self, hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """[columns, signals]: those that no open alert holds in this block."""
        tested = np.ones(hits.shape, bool)
        for symptom in self._symptoms:
            at = symptom.rise.subject
            if symptom.holds(hits[at], trials[at], self.HOW):
                for column in symptom.columns:
                    tested[column, symptom.signals] = False
        return tested

    def _follow(self, symptom: Symptom, hits: np.ndarray, trials: np.ndarray, ms: int) -> None:
        at = symptom.rise.subject
        outcome = symptom.follow(hits[at], trials[at], self.position, self.HOW)
        if outcome and not self._may_come_again(symptom, outcome, ms):
            symptom.outcome = outcome

    def _may_come_again(self, symptom: Symptom, outcome: Outcome, ms: int) -> bool:
        """Whether it is too soon for that outcome, given the outages that came before."""
        if not symptom.outage:
            return False
        habit = self.habits.get(habit_name(symptom.outage, symptom.rise.subject), Habit())
        if outcome == "new_normal":
            return habit.times > 1 and habit.is_recent(self.position, ms)
        is_soon = self.position - habit.position < FLAPPING_EVENTS and ms - habit.ms < FLAPPING_MS
        return habit.times > HABIT_TIMES and is_soon

    def _resolve(self, columns: list[Column]) -> list[Notice]:
        over = [episode for episode in self.episodes if episode.is_over]
        if over:
            self.episodes = [episode for episode in self.episodes if not episode.is_over]
        return [episode.resolve(columns, self.position) for episode in over]

    def _start_afresh(self, symptom: Symptom, sums: np.ndarray) -> None:
        """Learn the columns anew, but for the signals that another open alert holds."""
        others = self._symptoms
        for column in symptom.columns:
            held = {signal for each in others if column in each.columns for signal in each.signals}
            self.rates.restart([column], [s for s in range(SIGNALS) if s not in held])
            if 0 not in held:
                self.bins.restart([column], with_fences=not set(FAR).isdisjoint(symptom.signals))
                sums[:, column] = 0

    def _learn(
        self, sums: np.ndarray, met: np.ndarray, running: np.ndarray, free: np.ndarray
    ) -> None:
        """`free` are the columns whose values no alert holds."""
        calm = ~running
        if is_level_block := self.blocks % LEVEL_BLOCKS == 1:
            # A column that wanders is often in a run, and its level must cover those too.
            is_far = self.rates.run[TRIALS, :, FAR_BELOW:].any(1)
            calm |= ~is_far & self.rates.wandering(self.HOW)
        self.bins.learn(sums, met, calm & free)
        if is_level_block:
            self.bins.move_fences(free, self.rates.rate[:, :BINS])

    def _grow(self, width: int) -> None:
        """A new column was missing in all events so far."""
        if (known := len(self.rates.start)) < width:
            self.rates.grow(width)
            events, usual = self.position, self.rates.usual[:, known:].T
            usual[MISSING] = events, events, events, self.blocks
            usual[PRESENT] = events, 0, 0, self.blocks

    def _diagnose(
        self,
        rises: list[RateRise],
        hits: np.ndarray,
        trials: np.ndarray,
        sums: np.ndarray,
        columns: list[Column],
    ) -> list[Finding]:
        by_column: dict[int, list[RateRise]] = {}
        for rise in rises:
            by_column.setdefault(rise.subject, []).append(rise)
        findings, bins, edges = [], self.bins, self.bins.edges()
        usual, now = Level.of(bins.level, bins.centre), Level.of(sums, bins.centre)
        latest, wandering = hits / np.maximum(trials, 1), self.rates.wandering(self.HOW)
        goes_on = latest > self.rates.limit
        for at, own in by_column.items():
            name, is_text = columns[at]
            is_over = not goes_on[at, own[0].signal]
            numbers = Numbers(usual.at(at), now.at(at), round(sums[COUNT, at]), edges[:, at])
            found = Case(
                name,
                rises=own,
                usual=self.rates.rate[at],
                latest=latest[at],
                trials=trials[at],
                is_over=is_over,
                wanders=bool(wandering[at]),
                numbers=None if is_text else numbers,
            ).finding()
            found.rise.strength = own[0].strength
            if found.outage or not is_over:
                findings.append(found)
        return findings

    def _report(self, parts: list[Finding], columns: list[Column], ms: int) -> list[Notice]:
        """`parts` has a finding for each column. A changed type has one for both of its columns."""
        news = [found for found in with_type_changes(parts, columns) if self._is_news(found, ms)]
        notices = []
        for group in self.BUCKETS:
            sure = [found for found in news if found.group == group and found.rise.strength >= 1]
            if sure and self._allows(group, slice(None) if group == "move" else None):
                told = sure + [f for f in news if f not in sure and f.goes_with(sure[0])]
                news = [found for found in news if found not in told]
                notices.append(self._alert(told, parts, ms))
        untold = {found.name for found in news if found.outage}
        self.waiting = sorted({*self.waiting, *(f.rise.subject for f in parts if f.name in untold)})
        return notices

    def _is_news(self, found: Finding, ms: int) -> bool:
        at = found.rise.subject
        if not found.outage:
            return not self._is_habit(found.habit, [at], ms)
        is_open = any((s.rise.subject, s.change) == (at, found.change) for s in self._symptoms)
        if is_open:
            self.rates.run[:, at] = 0
        return not is_open

    def _alert(self, told: list[Finding], parts: list[Finding], ms: int) -> Notice:
        kind, start = told[0].kind, told[0].rise.start
        episode = FeatureEpisode(
            kind,
            self._next_number(kind),
            self.marks[start],
            first=start * self.BLOCK,
            symptoms=[self._symptom(found, parts) for found in told],
            features=[found.figures() for found in told[:NAMED_IN_FIGURES]],
        )
        self.episodes.append(episode)
        for found in told:
            self._repeat(found.habit, ms)
        changes = listed([f"{found.name!r} {found.words}" for found in told], "; ")
        message = f"Since about {episode.since}, {changes}."
        return episode.alert(message, **episode.figures(self.position))

    def _symptom(self, found: Finding, parts: list[Finding]) -> Symptom:
        columns = [found.rise.subject]
        if found.change == "type":
            columns = [part.rise.subject for part in parts if part.name == found.name]
        running = np.flatnonzero(self.rates.run[TRIALS, found.rise.subject]).tolist()
        self.rates.run[:, columns] = 0
        return Symptom(
            found.change,
            found.outage,
            found.rise,
            columns,
            signals=held_signals(found.rise, found.outage, running),
            used_to_vary=self.used_to_vary(columns),
            window=EpisodeWindow.after(found.rise, self.position),
        )

    def used_to_vary(self, columns: list[int]) -> bool:
        rates, trials = self.rates.rate, self.rates.usual[TRIALS]
        return any(trials[at, REPEATS] and not is_constant(rates[at]) for at in columns)
