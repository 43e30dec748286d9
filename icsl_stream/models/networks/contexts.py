"""A least-recently-used cache of each stream's fitted context, bounded in bytes."""

from collections import OrderedDict
from dataclasses import dataclass
from functools import cached_property
from time import monotonic

from icsl_stream.models.networks.backend import ContextSnapshot, PredictRequest
from icsl_stream.models.networks.protocol import Fitted
from icsl_stream.models.networks.tables import TablePlan

OVERHEAD_BYTES = 10_000  # an allowance for the Python objects of one entry


@dataclass(frozen=True)
class CachedContext:
    """A snapshot of a stream's context, with the network's fits of its tables."""

    snapshot: ContextSnapshot
    plan: TablePlan
    fitted: list[Fitted]  # one for each of the plan's tables
    fresh: ContextSnapshot | None = (
        None  # the later rows that an appending network has read into the fits
    )

    @cached_property
    def size_bytes(self) -> int:
        rows = self.snapshot.x.nbytes + sum(table.x.nbytes for table in self.plan.tables)
        rows += 2 * self.fresh.x.nbytes if self.fresh else 0
        return OVERHEAD_BYTES + rows + sum(each.size_bytes for each in self.fitted)


class ContextCache:
    """Holds one fitted context for each stream, and evicts the least recently used.

    A context that is over the budget by itself is still kept, but alone.
    """

    def __init__(self, budget_bytes: int) -> None:
        self.budget_bytes = budget_bytes
        self.size_bytes = 0
        self._entries: OrderedDict[str, CachedContext] = OrderedDict()
        self._used_at: dict[str, float] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def peek(self, stream: str) -> CachedContext | None:
        """The stream's entry, without marking it as used. It is safe in any thread."""
        return self._entries.get(stream)

    def find(self, question: PredictRequest) -> CachedContext | None:
        """The entry for this request's snapshot, if there is one. It is marked as used."""
        cached = self._entries.get(question.stream)
        if not cached or cached.snapshot.version != question.snapshot.version:
            return None
        self._entries.move_to_end(question.stream)
        self._used_at[question.stream] = monotonic()
        return cached

    def keep(self, stream: str, cached: CachedContext) -> None:
        self.drop(stream)
        self.shrink_to(self.budget_bytes - cached.size_bytes)
        self._entries[stream] = cached
        self._used_at[stream] = monotonic()
        self.size_bytes += cached.size_bytes

    def drop(self, stream: str) -> None:
        if cached := self._entries.pop(stream, None):
            self.size_bytes -= cached.size_bytes
            del self._used_at[stream]

    def drop_idle(self, idle_s: float) -> float:
        """Drop the entries unused for `idle_s`. Returns the seconds until the next can be due."""
        for stream in list(self._entries):
            if (left_s := self._used_at[stream] + idle_s - monotonic()) > 0:
                return left_s
            self.drop(stream)
        return idle_s

    def shrink_to(self, size_bytes: float) -> None:
        while self._entries and self.size_bytes > size_bytes:
            self.drop(next(iter(self._entries)))
