"""An open alert about features. It follows each of them, and is resolved with the last."""

from typing import Any

import numpy as np
from msgspec import Struct

from icsl_stream.drift.bins import BINS
from icsl_stream.drift.block import FAR, MISSING, PRESENT, UNKNOWN
from icsl_stream.drift.diagnosis import is_constant
from icsl_stream.drift.episode import WINDOW_TRIALS, Episode, EpisodeWindow, Outcome, is_back
from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.finding import Outage
from icsl_stream.drift.notice import Notice, listed
from icsl_stream.drift.rates import RateRise
from icsl_stream.features.columns import Column


def held_signals(rise: RateRise, outage: Outage | None, running: list[int]) -> list[int]:
    """The signals that a change disturbs. All others are left to show a later, different fault."""
    if rise.signal in (MISSING, PRESENT):
        return [MISSING, PRESENT]
    if outage == "stuck":
        return list(range(UNKNOWN + 1))
    return sorted({*range(BINS), *(FAR if outage else ()), *running, rise.signal} - {MISSING})


class Symptom(Struct, array_like=True):
    """One feature's part in an alert."""

    change: str
    outage: Outage | None
    rise: RateRise
    columns: list[int]  # the rise's, and after a change of type the feature's other one
    signals: list[int]  # of those columns, which are neither tested nor learned meanwhile
    used_to_vary: bool
    window: EpisodeWindow
    outcome: Outcome | None = None

    def holds(self, hits: np.ndarray, trials: np.ndarray, how: Sensitivity) -> bool:
        """Whether this block is to be kept from its signals. The arrays are the column's."""
        rise = self.rise
        if rise.signal in (MISSING, PRESENT):
            # It is news if a feature that has gaps is then removed.
            return bool(self.change != "missing" or hits[PRESENT] or rise.before > 0.5)
        return not (self.outage and self._pauses(hits, trials, how))

    def follow(
        self, hits: np.ndarray, trials: np.ndarray, position: int, how: Sensitivity
    ) -> Outcome | None:
        """What would become of it, if a window has closed with this block."""
        rise, window = self.rise, self.window
        if self.outage and self._pauses(hits, trials, how):
            window.risen = 0  # what comes and goes is no new normal
        if not window.add(rise, hits.item(rise.signal), trials.item(rise.signal), position, how):
            return None
        is_missing = self.outage == "missing" or (rise.signal == MISSING and not hits[PRESENT])
        is_stuck = self.used_to_vary and is_constant(hits / np.maximum(trials, 1))
        if window.outcome == "new_normal" and (is_missing or is_stuck):
            return None
        return window.outcome

    def _pauses(self, hits: np.ndarray, trials: np.ndarray, how: Sensitivity) -> bool:
        """Whether the feature is sound in this block."""
        own_hits, own_trials = hits.item(self.rise.signal), trials.item(self.rise.signal)
        return own_trials >= WINDOW_TRIALS and is_back(self.rise, own_hits, own_trials, how)


class FeatureEpisode(Episode):
    first: int  # the position at which the change began
    symptoms: list[Symptom]
    features: list[dict[str, Any]]  # the figures of the strongest, as they were in the alert

    @property
    def is_over(self) -> bool:
        return all(symptom.outcome for symptom in self.symptoms)

    def figures(self, position: int) -> dict[str, Any]:
        return {
            "features": self.features,
            "feature_count": len(self.symptoms),
            "events_since": position - self.first,
        }

    def resolve(self, columns: list[Column], position: int) -> Notice:
        lasting = [symptom for symptom in self.symptoms if symptom.outcome == "new_normal"]
        names = listed([repr(columns[each.rise.subject][0]) for each in lasting or self.symptoms])
        events = position - self.first
        if lasting:
            ending = f"has lasted, and after {events:,} events counts as normal"
        else:
            ending = f"has ended, within {events:,} events"
        message = f"The change in {names} since about {self.since} {ending}."
        outcome: Outcome = "new_normal" if lasting else "ended"
        return self.follow_up(outcome, message, **self.figures(position))

    def keep(self, numbers: dict[int, int], columns: list[Column]) -> None:
        """`numbers` has the new number of each of the `columns` that stays."""
        self.symptoms = [symptom for symptom in self.symptoms if symptom.rise.subject in numbers]
        names = {columns[symptom.rise.subject][0] for symptom in self.symptoms}
        self.features = [feature for feature in self.features if feature["name"] in names]
        for symptom in self.symptoms:
            symptom.rise.subject = numbers[symptom.rise.subject]
            symptom.columns = [numbers[column] for column in symptom.columns if column in numbers]
