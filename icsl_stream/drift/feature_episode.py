"""An open alert about features. It follows each feature, and is resolved with the last of them."""

from typing import Any

import numpy as np
from msgspec import Struct

from icsl_stream.drift.bins import BINS
from icsl_stream.drift.block import FAR, MISSING, PRESENT, UNKNOWN
from icsl_stream.drift.diagnosis import Outage, is_constant
from icsl_stream.drift.episode import WINDOW_TRIALS, Episode, EpisodeWindow, Outcome, is_back
from icsl_stream.drift.notice import Notice, listed
from icsl_stream.drift.rates import RateRise, RiseCriteria
from icsl_stream.features.columns import Column


def suspended_signals(rise: RateRise, outage: Outage | None, running: list[int]) -> list[int]:
    """The signals that this change disturbs, which are suspended while its alert is open.

    The column's other signals are still tested, so that a different fault can show meanwhile.
    `running` are the signals that are in a run now.
    """
    if rise.signal in (MISSING, PRESENT):
        return [MISSING, PRESENT]
    if outage == "stuck":
        return list(range(UNKNOWN + 1))
    return sorted({*range(BINS), *(FAR if outage else ()), *running, rise.signal} - {MISSING})


class OpenChange(Struct, array_like=True):
    """One feature of an open alert, which is followed until its change has an outcome."""

    change: str
    outage: Outage | None
    rise: RateRise
    columns: list[int]  # the rise's column, and after a change of type the feature's other one
    # The suspended signals of those columns, which are neither tested nor learned.
    signals: list[int]
    used_to_vary: bool
    window: EpisodeWindow
    outcome: Outcome | None = None

    def suspends(self, hits: np.ndarray, trials: np.ndarray, criteria: RiseCriteria) -> bool:
        """Whether the signals are suspended for this block. The arrays are [SIGNALS]."""
        rise = self.rise
        if rise.signal in (MISSING, PRESENT):
            # A feature that is only sometimes missing must still raise an alert if it is then
            # removed.
            return bool(self.change != "missing" or hits[PRESENT] or rise.before > 0.5)
        return not (self.outage and self._is_paused(hits, trials, criteria))

    def follow(
        self, hits: np.ndarray, trials: np.ndarray, position: int, criteria: RiseCriteria
    ) -> Outcome | None:
        """Add a block's counts [SIGNALS]. Returns an outcome if the change is over or has settled.

        A feature that is missing or stuck never settles as the new normal.
        """
        rise = self.rise
        window = self.window
        if self.outage and self._is_paused(hits, trials, criteria):
            window.risen = 0  # a fault that comes and goes is no new normal
        if not window.add(
            rise, hits.item(rise.signal), trials.item(rise.signal), position, criteria
        ):
            return None
        is_missing = self.outage == "missing" or (rise.signal == MISSING and not hits[PRESENT])
        is_stuck = self.used_to_vary and is_constant(hits / np.maximum(trials, 1))
        if window.outcome == "new_normal" and (is_missing or is_stuck):
            return None
        return window.outcome

    def _is_paused(self, hits: np.ndarray, trials: np.ndarray, criteria: RiseCriteria) -> bool:
        """Whether the outage has paused, so that the feature is healthy in this block."""
        signal_hits = hits.item(self.rise.signal)
        signal_trials = trials.item(self.rise.signal)
        return signal_trials >= WINDOW_TRIALS and is_back(
            self.rise, signal_hits, signal_trials, criteria
        )


class FeatureEpisode(Episode):
    """An open `feature_drift` or `schema_change`."""

    first: int  # the position at which the change began
    changes: list[OpenChange]
    # The figures of the strongest changes, as they were in the alert.
    features: list[dict[str, Any]]

    @property
    def is_over(self) -> bool:
        return all(open_change.outcome for open_change in self.changes)

    def figures(self, position: int) -> dict[str, Any]:
        return {
            "features": self.features,
            "feature_count": len(self.changes),
            "events_since": position - self.first,
        }

    def resolve(self, columns: list[Column], position: int) -> Notice:
        lasting = [
            open_change for open_change in self.changes if open_change.outcome == "new_normal"
        ]
        names = listed([repr(columns[each.rise.subject][0]) for each in lasting or self.changes])
        events = position - self.first
        if lasting:
            ending = f"has lasted, and after {events:,} events counts as normal"
        else:
            ending = f"has ended, within {events:,} events"
        message = f"The change in {names} since about {self.since} {ending}."
        outcome: Outcome = "new_normal" if lasting else "ended"
        return self.follow_up(outcome, message, **self.figures(position))

    def keep(self, numbers: dict[int, int], columns: list[Column]) -> None:
        """Drop the columns that go. `numbers` maps the others' old numbers to their new ones."""
        self.changes = [
            open_change for open_change in self.changes if open_change.rise.subject in numbers
        ]
        names = {columns[open_change.rise.subject][0] for open_change in self.changes}
        self.features = [feature for feature in self.features if feature["name"] in names]
        for open_change in self.changes:
            open_change.rise.subject = numbers[open_change.rise.subject]
            open_change.columns = [
                numbers[column] for column in open_change.columns if column in numbers
            ]
