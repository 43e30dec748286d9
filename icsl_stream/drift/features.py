"""`feature_drift` and `schema_change`, from the events alone."""

import numpy as np
from msgspec import field

from icsl_stream.drift.bins import BINS, FIRST_LEVEL_VALUES, Bins
from icsl_stream.drift.block import FAR, FAR_BELOW, MISSING, PRESENT, SIGNALS, Block, Plan
from icsl_stream.drift.diagnosis import Case, Numbers
from icsl_stream.drift.episode import Episode
from icsl_stream.drift.evidence import TRIALS, Sensitivity
from icsl_stream.drift.finding import Finding, with_type_changes
from icsl_stream.drift.moments import COUNT, Level
from icsl_stream.drift.monitor import Monitor
from icsl_stream.drift.notice import NAMED_IN_FIGURES, Notice, listed
from icsl_stream.drift.pace import Bucket
from icsl_stream.drift.rates import Rates, Rise
from icsl_stream.messages.columns import Column

POINTS = np.array([0.08] * BINS + [0.3] * 3 + [0.25] + [0.05] * 3, np.float32)  # for each signal
LEVEL_BLOCKS = 8  # one block in so many adds to the features' usual levels


class FeatureMonitor(Monitor):
    """Its subjects are the columns."""

    BLOCK, ALWAYS_HELD = 128, BINS
    HOW = Sensitivity(odds=1.75, points=POINTS, evidence=12, memory=50_000, review=1)
    # Faults have their own pace, so that restless features cannot hold back word of a broken one.
    BUCKETS = dict.fromkeys(["schema", "fault"], Bucket(3, 10_000)) | {"move": Bucket(3, 6000)}

    rates: Rates = field(default_factory=lambda: Rates.empty(SIGNALS))
    bins: Bins = field(default_factory=Bins)

    def read(self, block: Block, plan: Plan, columns: list[Column], ms: int) -> list[Notice]:
        """Leaves the block empty, and ready for the next."""
        self._grow(len(block.last))
        sums, (hits, trials) = block.all_sums(), block.signals(plan)
        rises, over = self._read(hits, trials, block.first)
        notices = [self._follow_up(episode, columns) for episode in over]
        if rises:
            findings = self._diagnose(rises, hits / np.maximum(trials, 1), sums, columns)
            notices += self._report(with_type_changes(findings, columns), findings, ms)
        running = self.rates.run[TRIALS].any(1)
        self._learn(sums, block.met, running)
        for episode in over:
            if episode.outcome == "new_normal":
                changed = sorted(set(episode.holds) - set(self.held))
                self.rates.restart(changed)
                self.bins.restart(changed, with_fences=not set(FAR).isdisjoint(episode.signals))
                sums[:, changed] = 0
        # Sums are needed to learn a level, and to describe a change if a run turns out to be one.
        least = np.inf if self.blocks % LEVEL_BLOCKS == 0 else FIRST_LEVEL_VALUES
        block.clear(sums, running | (self.bins.level[COUNT] < least))
        return notices

    def keep(self, kept: list[int], columns: list[Column]) -> list[Notice]:
        """Drop all but the `kept` of the `columns`, and number those from 0."""
        notices = self._keep(kept, "The stream no longer has the features of this alert.")
        self.bins.keep([column for column in kept if column < len(self.bins.round)])
        for episode in self.episodes:
            names = {columns[kept[rise.subject]][0] for rise in episode.rises}
            features = [each for each in episode.figures["features"] if each["name"] in names]
            episode.figures = {"features": features, "feature_count": len(episode.rises)}
        numbers = {str(old): new for new, old in enumerate(kept)}
        habits = [(name.split(" "), habit) for name, habit in self.habits.items()]
        self.habits = {
            f"{change} {numbers[column]}": habit
            for (change, column), habit in habits
            if column in numbers
        }
        return notices

    def _learn(self, sums: np.ndarray, met: np.ndarray, running: np.ndarray) -> None:
        free, calm = np.ones_like(running), ~running
        free[self.held] = False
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
        self, rises: list[Rise], latest: np.ndarray, sums: np.ndarray, columns: list[Column]
    ) -> list[Finding]:
        by_column: dict[int, list[Rise]] = {}
        for rise in rises:
            by_column.setdefault(rise.subject, []).append(rise)
        findings, bins, edges = [], self.bins, self.bins.edges()
        usual, now = Level.of(bins.level, bins.centre), Level.of(sums, bins.centre)
        wandering = self.rates.wandering(self.HOW)
        for at, own in by_column.items():
            name, is_text = columns[at]
            numbers = None if is_text else Numbers(usual.at(at), now.at(at), edges[:, at])
            found = Case(name, own, latest[at], bool(wandering[at]), numbers).finding()
            found.rise.strength = own[0].strength
            findings.append(found)
        return findings

    def _report(self, findings: list[Finding], parts: list[Finding], ms: int) -> list[Notice]:
        """`parts` has a finding for each column, where a changed type has one for two."""
        news = [f for f in findings if not self._is_habit(f.habit, [f.rise.subject], ms)]
        notices = []
        for group in self.BUCKETS:
            sure = [found for found in news if found.group == group and found.rise.strength >= 1]
            if sure and self._allows(group, slice(None) if group == "move" else None):
                told = sure + [f for f in news if f not in sure and f.goes_with(sure[0])]
                news = [found for found in news if found not in told]
                notices.append(self._alert(told, parts, ms))
        return notices

    def _alert(self, told: list[Finding], parts: list[Finding], ms: int) -> Notice:
        for found in told:
            self._repeat(found.habit, ms)
        names = {found.name for found in told}
        holds = [found.rise.subject for found in parts if found.name in names]
        episode = self._open(told[0].kind, [found.rise for found in told], holds)
        episode.figures = {
            "features": [found.figures() for found in told[:NAMED_IN_FIGURES]],
            "feature_count": len(told),
        }
        changes = listed([f"{found.name!r} {found.words}" for found in told], "; ")
        message = f"Since about {episode.since}, {changes}."
        return episode.notice(message, events_since=self.position - episode.first)

    def _follow_up(self, episode: Episode, columns: list[Column]) -> Notice:
        names = listed([repr(columns[rise.subject][0]) for rise in episode.rises])
        events = self.position - episode.first
        outcome = (
            f"has ended, within {events:,} events"
            if episode.outcome == "ended"
            else f"has lasted {events:,} events, and now counts as normal"
        )
        message = f"The change in {names} since about {episode.since} {outcome}."
        return episode.notice(message, events_since=events)
