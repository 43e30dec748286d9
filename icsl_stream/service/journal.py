"""The table's changelog: a journal of batches, each applied whole or not at all.

A batch is cut into parts, and each part names the offset that its writer expected it to get.
A part at any other offset came from a worker that had lost the partition, and does not count.
"""

from operator import countOf
from zlib import crc32

from msgspec import Raw, Struct

from icsl_stream.engine.store import Changes
from icsl_stream.errors import IcslError, SetbackError
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned
from icsl_stream.service.snapshot import Snapshots
from icsl_stream.service.table import Table

FORMAT_VERSION = 2
PART_BYTES = 900_000
_MARK = b" mark"  # sorts before the keys that snapshots copy


class Part(Versioned):
    offset: int
    number: int
    of: int
    checksum: int  # of the whole batch, so that parts of two are never joined
    data: bytes


class Batch(Struct, array_like=True):
    changes: Raw
    copies: Changes
    snapshots: Snapshots


class Mark(Struct, array_like=True):
    """The stretch of the changelog that the table holds."""

    since: int
    until: int
    snapshots: Snapshots


class Journal:
    """Keeps one partition's table, which is never ahead of the changelog."""

    def __init__(self, table: Table) -> None:
        self.table = table
        saved = table.get(_MARK)
        self.mark = unpack(saved, Mark) if saved else Mark(0, 0, Snapshots())
        self.next_offset = self.mark.until
        self._pieces: list[bytes] = []
        self._unconfirmed: tuple[Changes, int] = {}, 0

    def write(self, changes: Changes, *, erases: bool = False) -> list[bytes]:
        """The parts to send. The table changes only once they are confirmed.

        If the batch `erases`, what it deletes must also leave the changelog.
        """
        packed, snapshots = pack(changes), self.mark.snapshots
        deleted = countOf(changes.values(), None)
        copies = snapshots.copies(self.table, self.next_offset, len(packed), deleted)
        snapshots.holds_erased |= erases  # after the copies, which are of the table as it was
        data = pack(Batch(Raw(packed), copies, snapshots))
        pieces = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
        count, checksum = len(pieces), crc32(data)
        self._unconfirmed = changes, count
        return [
            pack(Part(FORMAT_VERSION, self.next_offset + number, number, count, checksum, piece))
            for number, piece in enumerate(pieces)
        ]

    def confirm(self, offsets: list[int]) -> None:
        """The broker has put the last parts at `offsets`."""
        (changes, count), self._unconfirmed = self._unconfirmed, ({}, 0)
        if offsets != list(range(self.next_offset, self.next_offset + count)):
            raise SetbackError(
                f"another worker has written to the changelog (expected offset "
                f"{self.next_offset}, got {offsets[0]}), so this batch does not count"
            )
        self.next_offset += count
        self._apply(changes)

    def rewind(self, first: int, end: int) -> None:
        """Prepare to replay a changelog that now runs from `first` up to `end`."""
        if not first <= self.next_offset <= end:
            self._start_over(first)

    def replay(self, offset: int, value: bytes) -> None:
        if offset < self.next_offset:
            return
        if offset > self.next_offset:
            self._start_over(offset)
        self.next_offset += 1
        part = unpack_versioned(value, Part, FORMAT_VERSION, "the changelog")
        if part.number == 0 or part.offset != offset:
            self._pieces = []
        if part.offset == offset and part.number == len(self._pieces):
            self._pieces.append(part.data)
            if (
                len(self._pieces) == part.of
                and crc32(data := b"".join(self._pieces)) == part.checksum
            ):
                batch = unpack(data, Batch)
                self.mark.snapshots = batch.snapshots
                self._apply(batch.copies | unpack(batch.changes, Changes))

    def finish_replay(self, first: int) -> None:
        snapshots = self.mark.snapshots
        if self.mark.since > snapshots.base:
            raise IcslError(
                f"the changelog lacks offsets {snapshots.base} to {self.mark.since - 1}, so the "
                "state cannot be rebuilt: check its retention with `icsl topics check`"
            )
        if first > max(snapshots.base, snapshots.began_at or 0):
            snapshots.begin(self.next_offset)  # this table is the only whole copy

    def _start_over(self, offset: int) -> None:
        """Across a gap, the table would keep keys that have been deleted."""
        self.table.clear()
        self.mark, self.next_offset, self._pieces = Mark(offset, offset, Snapshots()), offset, []

    def _apply(self, changes: Changes) -> None:
        self.mark.until, self._pieces = self.next_offset, []
        changes[_MARK] = pack(self.mark)
        self.table.write(changes)
