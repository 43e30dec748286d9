"""The monitor that raises `feature_drift` and `schema_change`. It needs no labels."""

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
from icsl_stream.drift.diagnosis import (
    Diagnosis,
    Finding,
    NumericLevels,
    is_constant,
    recurrence_key,
    with_type_changes,
)
from icsl_stream.drift.episode import EpisodeWindow, Outcome
from icsl_stream.drift.feature_episode import FeatureEpisode, OpenChange, suspended_signals
from icsl_stream.drift.moments import COUNT, Level
from icsl_stream.drift.monitor import (
    CLEANUP_BLOCKS,
    RECURRING_TIMES,
    Monitor,
    RateLimit,
    Recurrence,
)
from icsl_stream.drift.notice import NAMED_IN_FIGURES, EventMark, Notice, listed
from icsl_stream.drift.rates import TRIALS, RateRise, Rates, RiseCriteria
from icsl_stream.features.columns import Column
from icsl_stream.features.dates import is_from_date

# The least increase that counts for each signal: the bins, the three fences, repeats, and then
# unknown categories, missing and present.
MIN_INCREASE = np.array([0.08] * BINS + [0.3] * 3 + [0.25] + [0.05] * 3, np.float32)
# The signals in which a short outage shows, and whose rise counts even if it is already over.
BRIEF_SIGNALS = np.isin(range(SIGNALS), [*FAR, REPEATS, MISSING])
LEVEL_BLOCKS = 8  # one block in so many is summed into the features' levels, to save time
# The alert of an outage that keeps coming back stays open until one of these has passed.
FLAPPING_EVENTS = 10_000
FLAPPING_MS = 3_600_000
OUTAGE_LIMIT = RateLimit(size=5, refill=500, cooldown=0)  # an outage could be over in a cooldown


class FeatureMonitor(Monitor):
    """Watches the distribution of each feature. Its subjects are the stream's columns."""

    BLOCK = 128
    CRITERIA = RiseCriteria(
        odds_ratio=1.75,
        min_increase=MIN_INCREASE,
        min_evidence=12,
        baseline_trials=50_000,
        update_blocks=1,
        counts_if_over=BRIEF_SIGNALS,
    )
    # Faults have their own limits, so that wandering features cannot delay word of a broken one.
    RATE_LIMITS: ClassVar = {
        "schema outage": OUTAGE_LIMIT,
        "schema": RateLimit(size=3, refill=10_000),
        "outage": OUTAGE_LIMIT,
        "fault": RateLimit(size=3, refill=10_000),
        "move": RateLimit(size=3, refill=6000),
    }

    rates: Rates = field(default_factory=lambda: Rates.empty(SIGNALS))
    bins: Bins = field(default_factory=Bins)
    # By block: the first event of each run.
    marks: dict[int, EventMark] = field(default_factory=dict)
    episodes: list[FeatureEpisode] = field(default_factory=list)
    waiting: list[int] = field(default_factory=list)  # columns whose outage waits for a rate limit

    def read(
        self, block: FeatureBlock, layout: BinLayout, columns: list[Column], ms: int
    ) -> list[Notice]:
        """Test a full block, and return the alerts and follow-ups. The block is left empty.

        `ms` is the time of its last event.
        """
        self._grow(len(block.last))
        self._mark(block.first)
        sums = block.all_sums()
        hits, trials = block.signals(layout)
        changes = self._open_changes
        tested = self._tested(hits, trials)
        rises = self.rates.add(
            hits * tested, trials * tested, self.blocks, self.CRITERIA, unusual=self.waiting
        )
        self.blocks += 1
        for open_change in changes:
            self._follow(open_change, hits, trials, ms)
        notices = self._resolve(columns)
        if rises:
            notices += self._report(self._diagnose(rises, hits, trials, sums, columns), columns, ms)
            tested &= self._tested(hits, trials)
        running = self.rates.run[TRIALS].any(1)
        self.waiting = [column for column in self.waiting if running[column]]
        self._learn(sums, block.seen_bits, running, free=tested[:, 0])
        for open_change in changes:
            if open_change.outcome == "new_normal":
                self._relearn(open_change, sums)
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
        recurrences = [
            (name.split(" "), recurrence) for name, recurrence in self.recurrences.items()
        ]
        self.recurrences = {
            recurrence_key(change, numbers[int(column)]): recurrence
            for (change, column), recurrence in recurrences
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
        """Remember the block's first event, in case a run starts here."""
        if self.blocks % CLEANUP_BLOCKS == 0:
            starts = set(self.rates.start[self.rates.run[TRIALS] > 0].tolist())
            self.marks = {block: mark for block, mark in self.marks.items() if block in starts}
        self.marks[self.blocks] = first

    @property
    def _open_changes(self) -> list[OpenChange]:
        """The features of open alerts that have no outcome yet."""
        return [each for episode in self.episodes for each in episode.changes if not each.outcome]

    def _tested(self, hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """A mask [columns, SIGNALS] of the signals that no open alert suspends in this block."""
        tested = np.ones(hits.shape, bool)
        for open_change in self._open_changes:
            at = open_change.rise.subject
            if open_change.suspends(hits[at], trials[at], self.CRITERIA):
                for column in open_change.columns:
                    tested[column, open_change.signals] = False
        return tested

    def _follow(
        self, open_change: OpenChange, hits: np.ndarray, trials: np.ndarray, ms: int
    ) -> None:
        at = open_change.rise.subject
        outcome = open_change.follow(hits[at], trials[at], self.position, self.CRITERIA)
        if outcome and not self._may_come_again(open_change, outcome, ms):
            open_change.outcome = outcome

    def _may_come_again(self, open_change: OpenChange, outcome: Outcome, ms: int) -> bool:
        """Whether the outage has been recurring, so that it is too soon for this outcome."""
        if not open_change.outage:
            return False
        recurrence = self.recurrences.get(
            recurrence_key(open_change.outage, open_change.rise.subject), Recurrence()
        )
        if outcome == "new_normal":
            return recurrence.times > 1 and recurrence.is_recent(self.position, ms)
        is_soon = (
            self.position - recurrence.position < FLAPPING_EVENTS
            and ms - recurrence.ms < FLAPPING_MS
        )
        return recurrence.times > RECURRING_TIMES and is_soon

    def _resolve(self, columns: list[Column]) -> list[Notice]:
        over = [episode for episode in self.episodes if episode.is_over]
        if over:
            self.episodes = [episode for episode in self.episodes if not episode.is_over]
        return [episode.resolve(columns, self.position) for episode in over]

    def _relearn(self, open_change: OpenChange, sums: np.ndarray) -> None:
        """Learn the columns anew, except for the signals that another open alert suspends."""
        others = self._open_changes
        for column in open_change.columns:
            suspended = {
                signal for each in others if column in each.columns for signal in each.signals
            }
            self.rates.restart([column], [s for s in range(SIGNALS) if s not in suspended])
            if 0 not in suspended:  # signal 0 stands for all the bins
                self.bins.restart(
                    [column], with_fences=not set(FAR).isdisjoint(open_change.signals)
                )
                sums[:, column] = 0

    def _learn(
        self, sums: np.ndarray, seen_bits: np.ndarray, running: np.ndarray, free: np.ndarray
    ) -> None:
        """Update the bins and the levels. `free` marks the columns that no alert suspends."""
        calm = ~running
        if is_level_block := self.blocks % LEVEL_BLOCKS == 1:
            # A column that wanders is often in a run, and its level must cover those too.
            is_far = self.rates.run[TRIALS, :, FAR_BELOW:].any(1)
            calm |= ~is_far & self.rates.wandering(self.CRITERIA)
        self.bins.learn(sums, seen_bits, calm & free)
        if is_level_block:
            self.bins.move_fences(free, self.rates.rate[:, :BINS])

    def _grow(self, width: int) -> None:
        """Add the new columns, with a baseline in which they were missing from every event."""
        if (known := len(self.rates.start)) < width:
            self.rates.grow(width)
            events = self.position
            usual = self.rates.usual[:, known:].T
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
        """A finding for each column with a rise. One that is over counts only as an outage."""
        by_column: dict[int, list[RateRise]] = {}
        for rise in rises:
            by_column.setdefault(rise.subject, []).append(rise)
        findings = []
        bins = self.bins
        edges = self.bins.edges()
        usual = Level.of(bins.level, bins.centre)
        now = Level.of(sums, bins.centre)
        latest = hits / np.maximum(trials, 1)
        wandering = self.rates.wandering(self.CRITERIA)
        goes_on = latest > self.rates.limit
        for at, column_rises in by_column.items():
            name, is_text = columns[at]
            if is_from_date(name):  # these move with the calendar, which is no drift
                continue
            is_over = not goes_on[at, column_rises[0].signal]
            numbers = NumericLevels(usual.at(at), now.at(at), round(sums[COUNT, at]), edges[:, at])
            found = Diagnosis(
                name,
                rises=column_rises,
                usual=self.rates.rate[at],
                latest=latest[at],
                trials=trials[at],
                is_over=is_over,
                wanders=bool(wandering[at]),
                numbers=None if is_text else numbers,
            ).finding()
            found.rise.strength = column_rises[0].strength
            if found.outage or not is_over:
                findings.append(found)
        return findings

    def _report(self, per_column: list[Finding], columns: list[Column], ms: int) -> list[Notice]:
        """Raise the alerts that the rate limits allow, at most one for each group of findings.

        `per_column` has a finding for each column. A change of type is merged from two of them.
        """
        findings = with_type_changes(per_column, columns)
        pending = [found for found in findings if self._needs_alert(found, ms)]
        notices = []
        for group in self.RATE_LIMITS:
            strong = [f for f in pending if f.group == group and f.rise.strength >= 1]
            if strong and self._allows(group, slice(None) if group == "move" else None):
                weaker = [f for f in pending if f not in strong and f.goes_with(strong[0])]
                reported = strong + weaker
                pending = [found for found in pending if found not in reported]
                notices.append(self._alert(reported, per_column, ms))
        unreported = {found.name for found in pending if found.outage}
        self.waiting = sorted(
            {*self.waiting, *(f.rise.subject for f in per_column if f.name in unreported)}
        )
        return notices

    def _needs_alert(self, found: Finding, ms: int) -> bool:
        """Whether the finding needs an alert: it neither keeps recurring nor has one open."""
        at = found.rise.subject
        if not found.outage:
            return not self._is_recurring(found.recurrence, [at], ms)
        is_open = any((s.rise.subject, s.change) == (at, found.change) for s in self._open_changes)
        if is_open:
            self.rates.run[:, at] = 0
        return not is_open

    def _alert(self, reported: list[Finding], per_column: list[Finding], ms: int) -> Notice:
        """Open an episode for the `reported` findings, and return its alert."""
        kind = reported[0].kind
        start = reported[0].rise.start
        episode = FeatureEpisode(
            kind,
            self._next_number(kind),
            self.marks[start],
            first=start * self.BLOCK,
            changes=[self._open_change(found, per_column) for found in reported],
            features=[found.figures() for found in reported[:NAMED_IN_FIGURES]],
        )
        self.episodes.append(episode)
        for found in reported:
            self._count_recurrence(found.recurrence, ms)
        changes = listed([f"{found.name!r} {found.description}" for found in reported], "; ")
        message = f"Since about {episode.since}, {changes}."
        return episode.alert(message, **episode.figures(self.position))

    def _open_change(self, found: Finding, per_column: list[Finding]) -> OpenChange:
        columns = [found.rise.subject]
        if found.change == "type":
            columns = [part.rise.subject for part in per_column if part.name == found.name]
        running = np.flatnonzero(self.rates.run[TRIALS, found.rise.subject]).tolist()
        self.rates.run[:, columns] = 0
        return OpenChange(
            found.change,
            found.outage,
            found.rise,
            columns,
            signals=suspended_signals(found.rise, found.outage, running),
            used_to_vary=self.used_to_vary(columns),
            window=EpisodeWindow.after(found.rise, self.position),
        )

    def used_to_vary(self, columns: list[int]) -> bool:
        """Whether any of these columns has a baseline in which it is not constant."""
        rates = self.rates.rate
        trials = self.rates.usual[TRIALS]
        return any(trials[at, REPEATS] and not is_constant(rates[at]) for at in columns)
