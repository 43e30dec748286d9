"""An episode is a change, from its alert to its follow-up."""

from math import sqrt
from typing import Any, Literal

from msgspec import Struct

from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.notice import EventMark, Notice
from icsl_stream.drift.rates import RateRise
from icsl_stream.messages.outputs import AlertKind

WINDOW = 512  # records
WINDOW_TRIALS = 20
WINDOWS_TO_NORMAL = 6

Outcome = Literal["ended", "new_normal", "superseded", "dropped", "reset"]


class Episode(Struct, array_like=True):
    """What an alert and its follow-up have in common."""

    kind: AlertKind
    number: int
    since: EventMark

    def alert(self, message: str, **figures: Any) -> Notice:
        own = {"episode": f"{self.kind}-{self.number}", **self.since.figures()}
        return Notice(self.kind, message, figures | own)

    def follow_up(self, outcome: Outcome, message: str, **figures: Any) -> Notice:
        return self.alert(message, **figures, outcome=outcome)._replace(state="resolved")

    def dropped(self, what: Literal["features", "classes"]) -> Notice:
        return self.follow_up("dropped", f"The stream no longer has the {what} of this alert.")


class EpisodeWindow(Struct, array_like=True):
    """Reads a rate that has risen, a window of records at a time, to see whether it is back."""

    needed: float  # trials
    start: int  # the position at which this window began
    hits: float = 0
    trials: float = 0
    risen: int = 0  # the windows in a row in which the rate was not back

    @classmethod
    def after(cls, rise: RateRise, position: int) -> "EpisodeWindow":
        """Its trials are enough to tell the two rates apart, by four standard errors."""
        gap = max(rise.now - rise.before, 0.01)
        return cls(max(WINDOW_TRIALS, 16 * rise.now * (1 - rise.now) / gap**2), position)

    @property
    def outcome(self) -> Outcome | None:
        """What the rate alone says, once a window has closed."""
        if not self.risen:
            return "ended"
        return "new_normal" if self.risen >= WINDOWS_TO_NORMAL else None

    def add(
        self, rise: RateRise, hits: float, trials: float, position: int, how: Sensitivity
    ) -> bool:
        """Returns whether a window has closed. The `rise` then has its rate and its trials."""
        self.hits += hits
        self.trials += trials
        if position - self.start < WINDOW or self.trials < self.needed:
            return False
        rise.now = self.hits / self.trials
        rise.trials = round(self.trials)
        self.risen = 0 if is_back(rise, self.hits, self.trials, how) else self.risen + 1
        self.start = position
        self.hits = self.trials = 0
        return True


def is_back(rise: RateRise, hits: float, trials: float, how: Sensitivity) -> bool:
    """Whether the rate is under half of the least rise that counts, give or take its error."""
    before = min(1, rise.before + 1 / max(rise.trials_before, 1))  # a few trials can all be lucky
    halfway = min(1, (before + how.limit(before).item(rise.signal)) / 2)
    return hits <= halfway * trials + sqrt(halfway * (1 - halfway) * trials)
