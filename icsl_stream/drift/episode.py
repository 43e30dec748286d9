"""A change, from its alert to its follow-up."""

from itertools import compress
from math import sqrt
from typing import Any, Literal

import numpy as np
from msgspec import Struct

from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.notice import Mark, Notice
from icsl_stream.drift.rates import Rise
from icsl_stream.messages.alerts import AlertKind

WINDOW = 512  # records
WINDOW_TRIALS = 20
WINDOWS_TO_NORMAL = 6
CLASSES_DROPPED = "The stream no longer has the classes of this alert."

Outcome = Literal["ended", "new_normal"]


def episode_figures(kind: AlertKind, number: int, since: Mark) -> dict[str, Any]:
    return {"episode": f"{kind}-{number}", **since.figures()}


def cut_short(kind: AlertKind, number: int, since: Mark, outcome: str, message: str) -> Notice:
    """The follow-up of an alert whose subject is no longer there to be watched."""
    figures = episode_figures(kind, number, since) | {"outcome": outcome}
    return Notice(kind, message, figures, "resolved")


def window_trials(rise: Rise) -> float:
    """Enough to tell the two rates apart, by four standard errors."""
    return max(WINDOW_TRIALS, 16 * rise.now * (1 - rise.now) / (rise.now - rise.before) ** 2)


class Episode(Struct, array_like=True):
    """Its rates are read in windows. It has ended with the first window in which all are back."""

    kind: AlertKind
    number: int
    since: Mark
    first: int  # the position at which the change began
    rises: list[Rise]  # as of the last window; the first sets the windows' length
    holds: list[int]  # subjects, and the signals of theirs that are not tested meanwhile
    signals: list[int]
    window_start: int
    window_trials: float
    windows: int = 0
    tally: list[tuple[float, float]] = []  # hits and trials in this window, for each rise
    outcome: Outcome | None = None
    figures: dict[str, Any] = {}  # for both the alert and the follow-up

    def follow(self, hits: np.ndarray, trials: np.ndarray, position: int, how: Sensitivity) -> None:
        places = [(rise.subject, rise.signal) for rise in self.rises]
        self.tally = [
            (hit + hits.item(place), tried + trials.item(place))
            for place, (hit, tried) in zip(
                places, self.tally or [(0, 0)] * len(places), strict=True
            )
        ]
        length, has_trials = position - self.window_start, self.tally[0][1] >= self.window_trials
        # A subject that has gone brings no more trials.
        if length >= WINDOW and (has_trials or length >= how.memory):
            self._close_window(how)
            self.window_start, self.tally = position, []

    def renumber(self, numbers: dict[int, int]) -> None:
        """`numbers` has the new number of each subject that stays."""
        stays = [rise.subject in numbers for rise in self.rises]
        self.tally = list(compress(self.tally, stays))
        self.rises = list(compress(self.rises, stays))
        for rise in self.rises:
            rise.subject = numbers[rise.subject]
        self.holds = [numbers[subject] for subject in self.holds if subject in numbers]

    def notice(self, message: str, **figures: Any) -> Notice:
        figures = self.figures | figures | episode_figures(self.kind, self.number, self.since)
        if self.outcome:
            return Notice(self.kind, message, figures | {"outcome": self.outcome}, "resolved")
        return Notice(self.kind, message, figures)

    def _close_window(self, how: Sensitivity) -> None:
        lasting = []
        for rise, (hits, trials) in zip(self.rises, self.tally, strict=True):
            rise.now = hits / trials if trials else rise.now
            halfway = min(1, (rise.before + how.limit(rise.before).item(rise.signal)) / 2)
            if rise.now > halfway + sqrt(halfway * (1 - halfway) / max(trials, 1)):
                lasting.append(rise)
        self.windows += 1
        if not lasting:
            self.outcome = "ended"
        elif self.windows >= WINDOWS_TO_NORMAL:
            self.outcome, self.rises = "new_normal", lasting
