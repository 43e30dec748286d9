"""Copies the whole table into the changelog now and then, so that all before can be trimmed.

The copies ride along with ordinary batches, a slice of keys at a time. A key that changes
meanwhile is in the changelog anyway, so work never stops for a snapshot.
"""

from time import time

from msgspec import Struct

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.worker.state.table import StateTable

GROWTH = 4  # one is due when the changelog has grown by so many times the table's size
LEAST_GROWTH_BYTES = 8 << 20
SLICE_BYTES = 128 << 10
ERASURE_INTERVAL_S = 3600  # a large table is not copied for each forgotten id
FIRST_KEY, END_KEY = b"!", b"\xff"


class Snapshots(Struct, array_like=True):
    base: int = 0  # replaying from this offset rebuilds the table; negative if none does yet
    began_at: int | None = None  # the offset of the one under way
    next_key: bytes = FIRST_KEY
    copied_bytes: int = 0  # by the latest one
    copied_keys: int = 0
    written_bytes: int = 0  # since it began
    deleted_keys: int = 0
    holds_erased: bool = False  # whether a forgotten id would outlast the one under way
    began_s: float = 0
    has_just_erased: bool = False  # whether the last batch did
    erased_at: int = -1  # the offset of the batch that completed the latest erasure

    def is_wanted(self) -> bool:
        return self.began_at is not None or self.has_just_erased or self._must_erase()

    def note_batch(self, offset: int, *, erases: bool) -> None:
        """The table keeps a batch's outputs, which can quote what it erased, until the next."""
        if self.has_just_erased:
            self.erased_at = offset
        self.has_just_erased = erases
        self.holds_erased |= erases

    def begin(self, offset: int) -> None:
        self.began_at, self.next_key = offset, FIRST_KEY
        self.holds_erased, self.began_s = False, time()
        self.copied_bytes = self.copied_keys = self.written_bytes = self.deleted_keys = 0

    def copies(self, table: StateTable, offset: int, size: int, deleted: int) -> Changes:
        """What to add to the batch at `offset`, which has `size` bytes and deletes some keys."""
        if self.began_at is None and self._is_due():
            self.begin(offset)
        self.written_bytes += size
        self.deleted_keys += deleted
        if self.began_at is None:
            return {}
        copies: Changes = {}
        room = SLICE_BYTES + 2 * size  # faster than the table can grow
        for key, value in table.between(self.next_key, END_KEY):
            if room <= 0:
                self.next_key = key
                break
            copies[key], taken = value, len(key) + len(value)
            room -= taken
            self.copied_bytes += taken
        else:
            self.base, self.began_at = self.began_at, None
        self.copied_keys += len(copies)
        return copies

    def _is_due(self) -> bool:
        has_grown = self.written_bytes > max(LEAST_GROWTH_BYTES, GROWTH * self.copied_bytes)
        has_shrunk = self.copied_bytes > LEAST_GROWTH_BYTES and (
            2 * self.deleted_keys > self.copied_keys
        )
        return has_grown or has_shrunk or self._must_erase()

    def _must_erase(self) -> bool:
        is_cheap = self.copied_bytes < LEAST_GROWTH_BYTES
        return self.holds_erased and (is_cheap or time() - self.began_s > ERASURE_INTERVAL_S)
