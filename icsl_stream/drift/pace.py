"""How often a stream may raise alerts."""

from typing import NamedTuple

from msgspec import Struct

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
