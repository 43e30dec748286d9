"""Copies the whole table into the changelog now and then, so that older records can be trimmed.

Such a copy is a snapshot. It travels with ordinary batches, a slice of keys at a time. A key that
changes meanwhile is in the changelog anyway, so work never stops for a snapshot.
"""

from time import time

from msgspec import Struct

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.worker.state.table import StateTable

GROWTH = 4  # a snapshot is due when the changelog has grown by so many times the table's size
MIN_GROWTH_BYTES = 8 << 20  # and by at least this, so that a small table is seldom copied
SLICE_BYTES = 128 << 10  # the least that one batch copies
ERASURE_INTERVAL_S = 3600  # a large table is not copied for each forgotten id
# The range of keys that are copied. Keys that start with a space describe only the local table.
FIRST_KEY = b"!"
END_KEY = b"\xff"


class Snapshots(Struct, array_like=True):
    """The progress of a table's snapshots, which decides when one begins and what it copies next.

    It is stored with every batch, so another worker can go on with a snapshot that is under way.
    """

    base: int = 0  # replaying from this offset rebuilds the table; negative if none does yet
    began_at: int | None = None  # the offset at which the snapshot under way began
    next_key: bytes = FIRST_KEY
    copied_bytes: int = 0  # by the latest snapshot
    copied_keys: int = 0
    written_bytes: int = 0  # by ordinary changes, since that snapshot began
    deleted_keys: int = 0
    holds_erased: bool = False  # whether erased data would stay in the changelog after that one
    began_s: float = 0
    has_just_erased: bool = False  # whether the last batch erased something
    erased_at: int = -1  # the offset of the batch that completed the latest erasure

    def is_wanted(self) -> bool:
        """Whether a batch should be written even if there is no input."""
        return self.began_at is not None or self.has_just_erased or self._must_erase()

    def add_batch(self, offset: int, *, erases: bool) -> None:
        """Record the batch at `offset`.

        An erasure is complete only with the next batch. Until then the table keeps this batch's
        outputs, which can quote what it erased.
        """
        if self.has_just_erased:
            self.erased_at = offset
        self.has_just_erased = erases
        self.holds_erased |= erases

    def begin(self, offset: int) -> None:
        self.began_at = offset
        self.next_key = FIRST_KEY
        self.holds_erased = False
        self.began_s = time()
        self.copied_bytes = self.copied_keys = self.written_bytes = self.deleted_keys = 0

    def copies(self, table: StateTable, offset: int, size: int, deleted: int) -> Changes:
        """The table's entries to add to the batch at `offset`, if a snapshot is due or under way.

        That batch has `size` bytes of changes, which delete `deleted` keys.
        """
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
            copies[key] = value
            taken = len(key) + len(value)
            room -= taken
            self.copied_bytes += taken
        else:
            self.base = self.began_at
            self.began_at = None
        self.copied_keys += len(copies)
        return copies

    def _is_due(self) -> bool:
        has_grown = self.written_bytes > max(MIN_GROWTH_BYTES, GROWTH * self.copied_bytes)
        has_shrunk = self.copied_bytes > MIN_GROWTH_BYTES and (
            2 * self.deleted_keys > self.copied_keys
        )
        return has_grown or has_shrunk or self._must_erase()

    def _must_erase(self) -> bool:
        is_cheap = self.copied_bytes < MIN_GROWTH_BYTES
        return self.holds_erased and (is_cheap or time() - self.began_s > ERASURE_INTERVAL_S)
