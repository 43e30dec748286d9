"""The base class of the feature and label monitors, with the rules that limit their alerts."""

from typing import ClassVar, NamedTuple

from msgspec import Struct

from icsl_stream.drift.rates import Rates, RiseCriteria
from icsl_stream.messages.outputs import AlertKind

RECURRING_TIMES = 3  # a change that has come so many times in a row raises no more alerts
RECURRING_RECORDS = 20_000  # changes are in a row if each comes within so many records or `WEEK_MS`
WEEK_MS = 8 * 86_400_000  # a week with a day to spare, so that a weekly change counts


class RateLimit(NamedTuple):
    """The parameters of a token bucket that limits one group of alerts."""

    size: int  # the alerts that can come in a burst
    refill: int  # the records that earn one more
    cooldown: int = 512  # the fewest records from one alert to the next


class TokenBucket(Struct, array_like=True):
    """The state of a token bucket whose clock is the count of records."""

    quiet_until: int = 0  # the position at which the cooldown ends
    full_at: int = 0  # the position at which the bucket is full again

    def allows(self, position: int, limit: RateLimit, tokens: int = 1) -> bool:
        """Whether an alert may be raised now. If so, the tokens are taken."""
        if position < max(self.quiet_until, self.full_at - (limit.size - tokens) * limit.refill):
            return False
        self.quiet_until = position + limit.cooldown
        self.full_at = max(self.full_at, position) + tokens * limit.refill
        return True


class Recurrence(Struct, array_like=True):
    """How many times in a row one change has come, and when it last did.

    A change that keeps coming back, as that of the hour of the day does, needs no alert.
    """

    times: int = 0
    position: int = 0
    ms: int = 0

    def is_established(self, position: int, now_ms: int) -> bool:
        return self.times >= RECURRING_TIMES and self.is_recent(position, now_ms)

    def repeat(self, position: int, now_ms: int) -> None:
        self.times = self.times * self.is_recent(position, now_ms) + 1
        self.position = position
        self.ms = now_ms

    def is_recent(self, position: int, now_ms: int) -> bool:
        return position - self.position <= RECURRING_RECORDS or 0 < now_ms - self.ms <= WEEK_MS


CLEANUP_BLOCKS = 8  # the blocks between clean-ups of the state that finished runs leave behind
MANY_WANDERING_SHARE = 0.2  # with this share of wandering subjects, a stream gets fewer alerts


class Monitor(Struct, array_like=True):
    """Tests a set of rates block by block, and limits how often they raise alerts.

    A block has `BLOCK` records, so the decisions fall at the same records however those are
    batched.
    """

    BLOCK: ClassVar[int]
    CRITERIA: ClassVar[RiseCriteria]
    RATE_LIMITS: ClassVar[dict[str, RateLimit]]

    rates: Rates
    blocks: int = 0
    opened: dict[str, int] = {}  # the number of episodes so far, by kind
    buckets: dict[str, TokenBucket] = {}
    recurrences: dict[str, Recurrence] = {}

    @property
    def position(self) -> int:
        """The number of records that have been read."""
        return self.blocks * self.BLOCK

    def _allows(self, name: str, among: slice | None) -> bool:
        """Whether the rate limit `name` allows an alert now.

        A rise that has to wait stays in its run, and is found again later. If many of the subjects
        in the slice `among` wander, one of them is always moving, so an alert empties the whole
        bucket.
        """
        many_wander = (
            among and self.rates.wandering(self.CRITERIA)[among].mean() >= MANY_WANDERING_SHARE
        )
        bucket = self.buckets.setdefault(name, TokenBucket())
        limit = self.RATE_LIMITS[name]
        return bucket.allows(self.position, limit, limit.size if many_wander else 1)

    def _is_recurring(self, name: str, subjects: list[int], now_ms: int) -> bool:
        """Whether this change keeps recurring. If so, the subjects' runs join their baselines."""
        if name not in self.recurrences or not self.recurrences[name].is_established(
            self.position, now_ms
        ):
            return False
        self._count_recurrence(name, now_ms)
        self.rates.absorb(subjects)
        return True

    def _count_recurrence(self, name: str, now_ms: int) -> None:
        self.recurrences.setdefault(name, Recurrence()).repeat(self.position, now_ms)

    def _next_number(self, kind: AlertKind) -> int:
        self.opened[kind] = self.opened.get(kind, 0) + 1
        return self.opened[kind]
