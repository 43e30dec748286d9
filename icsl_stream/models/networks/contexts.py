"""Each stream's latest context, fitted, under a budget of bytes."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from time import monotonic

from icsl_stream.models.networks.backend import Question, Sheet
from icsl_stream.models.networks.protocol import Fitted
from icsl_stream.models.networks.tables import TablePlan

OVERHEAD_BYTES = 10_000


@dataclass(frozen=True)
class CachedContext:
    sheet: Sheet
    plan: TablePlan
    fitted: list[Fitted]  # one for each of the plan's tables
    fresh: Sheet | None = None  # the rows that they have read on into

    @cached_property
    def size_bytes(self) -> int:
        rows = self.sheet.x.nbytes + sum(table.x.nbytes for table in self.plan.tables)
        rows += 2 * self.fresh.x.nbytes if self.fresh else 0
        return OVERHEAD_BYTES + rows + sum(each.size_bytes for each in self.fitted)


class Contexts:
    """The least recently used leave first. One that is over the budget by itself stays, alone."""

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes, self.size_bytes = budget_bytes, 0
        self._held: OrderedDict[str, CachedContext] = OrderedDict()
        self._used_at: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._held)

    def peek(self, stream: str) -> CachedContext | None:
        """Safe to call from another thread."""
        return self._held.get(stream)

    def find(self, question: Question) -> CachedContext | None:
        held = self._held.get(question.stream)
        if not held or held.sheet.version != question.sheet.version:
            return None
        self._held.move_to_end(question.stream)
        self._used_at[question.stream] = monotonic()
        return held

    def keep(self, stream: str, held: CachedContext) -> None:
        self.drop(stream)
        self.shrink_to(self.budget_bytes - held.size_bytes)
        self._held[stream], self._used_at[stream] = held, monotonic()
        self.size_bytes += held.size_bytes

    def drop(self, stream: str) -> None:
        if held := self._held.pop(stream, None):
            self.size_bytes -= held.size_bytes
            del self._used_at[stream]

    def drop_idle(self, idle_s: float) -> float:
        """Returns the seconds until the next one can have been idle for so long."""
        for stream in list(self._held):
            if (left_s := self._used_at[stream] + idle_s - monotonic()) > 0:
                return left_s
            self.drop(stream)
        return idle_s

    def shrink_to(self, size_bytes: float) -> None:
        while self._held and self.size_bytes > size_bytes:
            self.drop(next(iter(self._held)))
