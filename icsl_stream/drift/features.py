"""`feature_drift` and `schema_change`, from the events alone."""

import numpy as np
from msgspec import field

from icsl_stream.drift.bins import BINS, SETTLED, Bins
from icsl_stream.drift.block import MISSING, PRESENT, SIGNALS, Block
from icsl_stream.drift.diagnosis import (
    FAULTS,
    SCHEMA_CHANGES,
    Case,
    Finding,
    Numbers,
    with_type_changes,
)
from icsl_stream.drift.episode import Episode
from icsl_stream.drift.evidence import TRIALS, Sensitivity
from icsl_stream.drift.moments import COUNT, Level
from icsl_stream.drift.monitor import Monitor
from icsl_stream.drift.notice import NAMED_IN_FIGURES, Notice, listed
from icsl_stream.drift.rates import Rates, Rise
from icsl_stream.messages.alerts import AlertKind
from icsl_stream.messages.columns import Column

POINTS = np.array([*[0.08] * BINS, 0.25, 0.05, 0.05, 0.05], np.float32)  # for each signal
LEVEL_BLOCKS = 8  # one block in so many adds to the features' usual levels
FIRST_LEVEL_VALUES = 256


class FeatureMonitor(Monitor):
    """Its subjects are the columns."""

    BLOCK = 128
    HOW = Sensitivity(odds=1.75, points=POINTS, evidence=12, memory=50_000, review=1)
    # Faults have their own pace, so that restless features cannot hold back word of a broken one.
    REFILLS = {"schema": 6000, "fault": 6000, "move": 6000}  # noqa: RUF012

    rates: Rates = field(default_factory=lambda: Rates.empty(SIGNALS))
    bins: Bins = field(default_factory=Bins)

    def summed(self) -> np.ndarray:
        """The columns whose sums the next block must have: to learn, or to describe a change."""
        least = np.inf if self.blocks % LEVEL_BLOCKS == 0 else FIRST_LEVEL_VALUES
        return (self.bins.level[COUNT] < least) | self.rates.run[TRIALS].any(1)

    def read(self, block: Block, sums: np.ndarray, columns: list[Column], ms: int) -> list[Notice]:
        """Clears the `sums` that it has used."""
        self._grow(len(block.last))
        hits, trials = block.signals(self.bins.round == SETTLED)
        rises, over = self._read(hits, trials, block.first)
        notices = [self._follow_up(episode, columns) for episode in over]
        if rises:
            findings = self._diagnose(rises, hits / np.maximum(trials, 1), sums, columns)
            notices += self._report(with_type_changes(findings, columns), findings, ms)
        calm = ~self.rates.run[TRIALS].any(1)
        calm[self.held] = False
        self.bins.learn(sums, block.met, calm)
        for episode in over:
            if episode.outcome == "new_normal":
                self.rates.restart(episode.holds)
                self.bins.restart(episode.holds)
                sums[:, episode.holds] = 0
        return notices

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
        wandering = self.rates.wandering(self.HOW)
        for at, own in by_column.items():
            (name, is_text), centre = columns[at], float(bins.centre[at])
            levels = Level.of(bins.level[:, at], centre), Level.of(sums[:, at], centre)
            numbers = None if is_text else Numbers(*levels, edges[:, at])
            found = Case(name, own, latest[at], bool(wandering[at]), numbers).finding()
            found.rise.strength = own[0].strength
            findings.append(found)
        return findings

    def _report(self, findings: list[Finding], parts: list[Finding], ms: int) -> list[Notice]:
        """`parts` has a finding for each column, where a changed type has one for two."""
        news = [f for f in findings if not self._is_habit(_habit(f), [f.rise.subject], ms)]
        schema = [found for found in news if found.change in SCHEMA_CHANGES]
        faults = [found for found in news if found.change in FAULTS]
        moves = [found for found in news if found.change not in SCHEMA_CHANGES + FAULTS]
        notices = []
        if self._may_tell(schema, "schema"):
            notices.append(self._alert("schema_change", schema, parts, ms))
        if self._may_tell(faults, "fault"):
            notices.append(self._alert("feature_drift", faults + moves, parts, ms))
        elif self._may_tell(moves, "move"):
            notices.append(self._alert("feature_drift", moves + faults, parts, ms))
        return notices

    def _may_tell(self, findings: list[Finding], pace: str) -> bool:
        is_sure = any(found.rise.strength >= 1 for found in findings)
        return is_sure and self._allows(pace, slice(None) if pace == "move" else None)

    def _alert(self, kind: AlertKind, told: list[Finding], parts: list[Finding], ms: int) -> Notice:
        for found in told:
            self._repeat(_habit(found), ms)
        names = {found.name for found in told}
        holds = [found.rise.subject for found in parts if found.name in names]
        figures = {
            "features": [found.figures() for found in told[:NAMED_IN_FIGURES]],
            "feature_count": len(told),
        }
        episode = self._open(kind, [found.rise for found in told], holds, figures)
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


def _habit(found: Finding) -> str:
    return f"{found.change} {found.rise.subject}"
