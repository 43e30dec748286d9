"""Keeps a partition's table in step with its changelog: it writes batches, and replays them."""

from operator import countOf
from zlib import crc32

from msgspec import Raw, Struct

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.errors import IcslError, RetriableError
from icsl_stream.kafka.internal.changelog import (
    FORMAT_VERSION,
    BatchAssembler,
    JournalBatch,
    JournalPart,
)
from icsl_stream.messages.binary import pack, unpack
from icsl_stream.worker.state.snapshot import Snapshots
from icsl_stream.worker.state.table import StateTable

PART_BYTES = 900_000
_MARK = b" mark"  # sorts before the keys that snapshots copy
_NO_OFFSET = -1


class JournalPosition(Struct, array_like=True):
    """The stretch of the changelog that the table holds."""

    since: int
    until: int
    snapshots: Snapshots
    purged_until: int = _NO_OFFSET  # its files have no trace of what was erased before this


class Journal:
    """Keeps one partition's table, which is never ahead of the changelog."""

    def __init__(self, table: StateTable) -> None:
        self.table = table
        saved = table.get(_MARK)
        self.mark = (
            unpack(saved, JournalPosition)
            if saved
            else JournalPosition(0, 0, Snapshots(), purged_until=0)
        )
        self.next_offset = self.mark.until
        self._assembler, self._has_skipped = BatchAssembler(), False
        self._unconfirmed: tuple[Changes, int] = {}, 0
        self._purging_until: int | None = None

    @property
    def has_erased_bytes(self) -> bool:
        """Whether the table's files may still hold something that was erased."""
        return self.mark.snapshots.erased_at >= self.mark.purged_until

    def write(self, changes: Changes, *, erases: bool = False) -> list[bytes]:
        """The parts to send. The table changes only once they are confirmed.

        If the batch `erases`, what it deletes must also leave the changelog and the table's files.
        """
        packed, snapshots = pack(changes), self.mark.snapshots
        deleted = countOf(changes.values(), None)
        copies = snapshots.copies(self.table, self.next_offset, len(packed), deleted)
        copies = {key: value for key, value in copies.items() if key not in changes}
        snapshots.note_batch(self.next_offset, erases=erases)  # the copies are from before it
        data = pack(JournalBatch(Raw(packed), copies, Raw(pack(snapshots)), self.mark.until))
        pieces = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
        count, checksum = len(pieces), crc32(data)
        self._unconfirmed = changes, count
        return [
            pack(
                JournalPart(
                    FORMAT_VERSION, self.next_offset + number, number, count, checksum, piece
                )
            )
            for number, piece in enumerate(pieces)
        ]

    def confirm(self, offsets: list[int]) -> None:
        """The broker has put the last parts at `offsets`."""
        (changes, count), self._unconfirmed = self._unconfirmed, ({}, 0)
        if offsets != list(range(self.next_offset, self.next_offset + count)):
            raise RetriableError(
                f"another worker has written to the changelog (expected offset "
                f"{self.next_offset}, got {offsets[0]}), so this batch does not count"
            )
        self.next_offset += count
        self._apply(changes)

    def purge(self) -> None:
        """Have the table's files rewritten if they hold erased bytes. Call it again and again."""
        if self._purging_until is None:
            if self.has_erased_bytes and self.table.start_compaction():
                self._purging_until = self.mark.until
        elif self.table.has_compacted():
            self.mark.purged_until, self._purging_until = self._purging_until, None
            self.table.write({_MARK: pack(self.mark)})

    def copy_to_new_changelog(self, end: int) -> None:
        """Have the next batches copy the table to a changelog that has nothing of it."""
        self.mark = JournalPosition(_NO_OFFSET, _NO_OFFSET, Snapshots(base=_NO_OFFSET))
        self.next_offset = end
        self.mark.snapshots.begin(end)

    def rewind(self, first: int, end: int) -> None:
        """Prepare to replay a changelog that now runs from `first` up to `end`."""
        if not first <= self.next_offset <= end:
            self._start_over(first)
            self.next_offset = first

    def replay(self, offset: int, value: bytes | None) -> None:
        if offset < self.next_offset:
            return
        self._has_skipped |= offset > self.next_offset
        self.next_offset = offset + 1
        if not (found := self._assembler.add(offset, value)):
            return
        began_at, batch = found
        is_of_first_release = batch.follows is None  # which did not note its erasures either
        if self._has_skipped if is_of_first_release else batch.follows != self.mark.until:
            self._start_over(began_at)
        if is_of_first_release:
            self.mark.purged_until = _NO_OFFSET
        self.mark.snapshots = unpack(batch.snapshots, Snapshots)
        self._has_skipped = False
        self._apply(batch.copies | unpack(batch.changes, Changes))

    def finish_replay(self, first: int, end: int) -> None:
        self.next_offset = max(self.next_offset, end)  # a reader sees no transaction markers
        snapshots = self.mark.snapshots
        if snapshots.base == _NO_OFFSET:
            raise RetriableError(
                "another worker is copying its state to the new changelog. If that worker is gone "
                "for good, delete the changelog again and run `icsl topics create`"
            )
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
        self.mark = JournalPosition(offset, offset, Snapshots(), purged_until=offset)

    def _apply(self, changes: Changes) -> None:
        self.mark.until = self.next_offset
        changes[_MARK] = pack(self.mark)
        self.table.write(changes)
