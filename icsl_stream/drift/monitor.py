"""What the monitors of features and of labels share: their rates, and limits on their alerts."""

from typing import ClassVar, NamedTuple

from msgspec import Struct

from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.rates import Rates
from icsl_stream.messages.outputs import AlertKind

HABIT_TIMES = 3
HABIT_RECORDS = 20_000
WEEK_MS = 8 * 86_400_000  # with a day to spare


class Bucket(NamedTuple):
    size: int  # alerts in a row
    refill: int  # the records that earn one more
    cooldown: int = 512  # the records from one alert to the next, at the least


class Pace(Struct, array_like=True):
    """A token bucket over a count of records, with a cooldown after each alert."""

    quiet_until: int = 0
    full_at: int = 0

    def allows(self, position: int, bucket: Bucket, tokens: int = 1) -> bool:
        """Takes the tokens if so."""
        if position < max(self.quiet_until, self.full_at - (bucket.size - tokens) * bucket.refill):
            return False
        self.quiet_until = position + bucket.cooldown
        self.full_at = max(self.full_at, position) + tokens * bucket.refill
        return True


class Habit(Struct, array_like=True):
    """A change that keeps coming back, as the hour of the day does, is no news."""

    times: int = 0
    position: int = 0
    ms: int = 0

    def is_formed(self, position: int, now_ms: int) -> bool:
        return self.times >= HABIT_TIMES and self.is_recent(position, now_ms)

    def repeat(self, position: int, now_ms: int) -> None:
        self.times = self.times * self.is_recent(position, now_ms) + 1
        self.position, self.ms = position, now_ms

    def is_recent(self, position: int, now_ms: int) -> bool:
        return position - self.position <= HABIT_RECORDS or 0 < now_ms - self.ms <= WEEK_MS


TIDYING_BLOCKS = 8
RESTLESS_SHARE = 0.2  # of the subjects


class Monitor(Struct, array_like=True):
    """Reads blocks of `BLOCK` records, so that it decides at the same places however they come."""

    BLOCK: ClassVar[int]
    HOW: ClassVar[Sensitivity]
    BUCKETS: ClassVar[dict[str, Bucket]]

    rates: Rates
    blocks: int = 0
    opened: dict[str, int] = {}  # episodes so far, by kind
    paces: dict[str, Pace] = {}
    habits: dict[str, Habit] = {}

    @property
    def position(self) -> int:
        return self.blocks * self.BLOCK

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

    def _next_number(self, kind: AlertKind) -> int:
        self.opened[kind] = self.opened.get(kind, 0) + 1
        return self.opened[kind]
