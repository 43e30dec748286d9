"""Episodes, which link an alert to its follow-up, and the test of whether a change is over."""

from math import sqrt
from typing import Any, Literal

from msgspec import Struct

from icsl_stream.drift.notice import EventMark, Notice
from icsl_stream.drift.rates import RateRise, RiseCriteria
from icsl_stream.messages.outputs import AlertKind

WINDOW = 512  # an open alert is reviewed after so many records, or more if its trials are rare
WINDOW_TRIALS = 20  # the fewest trials by which a rate is judged
WINDOWS_TO_NORMAL = 6  # a change that lasts so many windows becomes the new baseline

Outcome = Literal["ended", "new_normal", "superseded", "dropped", "reset"]


class Episode(Struct, array_like=True):
    """One change in a stream. It makes the alert and the follow-up, with one name and date."""

    kind: AlertKind
    number: int  # counts the stream's episodes of this kind
    since: EventMark  # the event near which the change began

    def alert(self, message: str, **figures: Any) -> Notice:
        own = {"episode": f"{self.kind}-{self.number}", **self.since.figures()}
        return Notice(self.kind, message, figures | own)

    def follow_up(self, outcome: Outcome, message: str, **figures: Any) -> Notice:
        return self.alert(message, **figures, outcome=outcome)._replace(state="resolved")

    def dropped(self, what: Literal["features", "classes"]) -> Notice:
        """The follow-up for when the stream has lost what the alert was about."""
        return self.follow_up("dropped", f"The stream no longer has the {what} of this alert.")


class EpisodeWindow(Struct, array_like=True):
    """Measures a risen rate over one window of records after another, to see if it is back."""

    needed: float  # the trials that a window needs before it can close
    start: int  # the position at which this window began
    hits: float = 0
    trials: float = 0
    risen: int = 0  # the consecutive windows in which the rate was not back

    @classmethod
    def after(cls, rise: RateRise, position: int) -> "EpisodeWindow":
        """The first window. It takes enough trials to tell the rates apart by 4 standard errors."""
        gap = max(rise.now - rise.before, 0.01)
        return cls(max(WINDOW_TRIALS, 16 * rise.now * (1 - rise.now) / gap**2), position)

    @property
    def outcome(self) -> Outcome | None:
        """How the episode would end by this rate alone, once a window has closed."""
        if not self.risen:
            return "ended"
        return "new_normal" if self.risen >= WINDOWS_TO_NORMAL else None

    def add(
        self, rise: RateRise, hits: float, trials: float, position: int, criteria: RiseCriteria
    ) -> bool:
        """Add a block's counts, and return whether that closed a window.

        If it did, `rise.now` and `rise.trials` are updated to that window's.
        """
        self.hits += hits
        self.trials += trials
        if position - self.start < WINDOW or self.trials < self.needed:
            return False
        rise.now = self.hits / self.trials
        rise.trials = round(self.trials)
        self.risen = 0 if is_back(rise, self.hits, self.trials, criteria) else self.risen + 1
        self.start = position
        self.hits = self.trials = 0
        return True


def is_back(rise: RateRise, hits: float, trials: float, criteria: RiseCriteria) -> bool:
    """Whether the rate is less than halfway from its baseline to its limit, within its error."""
    before = min(1, rise.before + 1 / max(rise.trials_before, 1))  # a few trials can all be lucky
    halfway = min(1, (before + criteria.limit(before).item(rise.signal)) / 2)
    return hits <= halfway * trials + sqrt(halfway * (1 - halfway) * trials)
