"""What the monitors of features and of labels share: their rates, and the pace of their alerts."""

from typing import ClassVar

from msgspec import Struct

from icsl_stream.drift.evidence import Sensitivity
from icsl_stream.drift.pace import Bucket, Habit, Pace
from icsl_stream.drift.rates import Rates
from icsl_stream.messages.alerts import AlertKind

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
