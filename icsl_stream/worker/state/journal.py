"""The write-ahead log of a partition's table: writes batches to the changelog, and replays them."""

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

PART_BYTES = 900_000  # below Kafka's default limit of about 1 MB for a record
_POSITION_KEY = b" mark"  # sorts before the keys that snapshots copy
_NO_OFFSET = -1


class JournalPosition(Struct, array_like=True):
    """Which offsets of the changelog a table holds. It is stored in that table."""

    since: int  # the first offset that was applied to it
    until: int  # the offset after the last
    snapshots: Snapshots
    purged_until: int = _NO_OFFSET  # its files hold nothing that was erased before this offset


class Journal:
    """Keeps one partition's table in step with its changelog, and never ahead of it.

    To write a batch, send the parts that `write` returns, and pass their offsets to `confirm`. To
    recover, call `rewind`, then `replay` for each record, then `finish_replay`.
    """

    def __init__(self, table: StateTable) -> None:
        self.table = table
        saved = table.get(_POSITION_KEY)
        self.position = (
            unpack(saved, JournalPosition)
            if saved
            else JournalPosition(0, 0, Snapshots(), purged_until=0)
        )
        self.next_offset = self.position.until
        self._assembler = BatchAssembler()
        self._has_skipped = False
        self._unconfirmed: tuple[Changes, int] = {}, 0
        self._purging_until: int | None = None

    @property
    def has_erased_bytes(self) -> bool:
        """Whether the table's files may still hold something that was erased."""
        return self.position.snapshots.erased_at >= self.position.purged_until

    def write(self, changes: Changes, *, erases: bool = False) -> list[bytes]:
        """Return the parts to send for a batch. The table changes only once they are confirmed.

        If the batch `erases`, as a forget or a reset does, what it deletes must also leave the
        changelog and the table's files.
        """
        packed = pack(changes)
        snapshots = self.position.snapshots
        deleted = countOf(changes.values(), None)
        copies = snapshots.copies(self.table, self.next_offset, len(packed), deleted)
        copies = {key: value for key, value in copies.items() if key not in changes}
        snapshots.add_batch(self.next_offset, erases=erases)  # the copies are from before it
        data = pack(JournalBatch(Raw(packed), copies, Raw(pack(snapshots)), self.position.until))
        pieces = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
        count = len(pieces)
        checksum = crc32(data)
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
        """Apply the last batch, whose parts the broker has put at `offsets`.

        Other offsets than expected mean that another worker has written in between. This fences a
        worker that has lost the partition: its batch is neither applied nor published.
        """
        (changes, count) = self._unconfirmed
        self._unconfirmed = ({}, 0)
        if offsets != list(range(self.next_offset, self.next_offset + count)):
            raise RetriableError(
                f"another worker has written to the changelog (expected offset "
                f"{self.next_offset}, got {offsets[0]}), so this batch does not count"
            )
        self.next_offset += count
        self._apply(changes)

    def purge(self) -> None:
        """Start or finish a compaction if the table's files hold erased bytes. Call it often."""
        if self._purging_until is None:
            if self.has_erased_bytes and self.table.start_compaction():
                self._purging_until = self.position.until
        elif self.table.has_compacted():
            self.position.purged_until = self._purging_until
            self._purging_until = None
            self.table.write({_POSITION_KEY: pack(self.position)})

    def copy_to_new_changelog(self, end: int) -> None:
        """Have the next batches copy the table to a changelog that has nothing of it."""
        self.position = JournalPosition(_NO_OFFSET, _NO_OFFSET, Snapshots(base=_NO_OFFSET))
        self.next_offset = end
        self.position.snapshots.begin(end)

    def rewind(self, first: int, end: int) -> None:
        """Prepare to replay a changelog that now runs from `first` up to `end`."""
        if not first <= self.next_offset <= end:
            self._clear(first)
            self.next_offset = first

    def replay(self, offset: int, value: bytes | None) -> None:
        """Take the changelog's next record, and apply the batch that it completes, if any."""
        if offset < self.next_offset:
            return
        self._has_skipped |= offset > self.next_offset
        self.next_offset = offset + 1
        if not (found := self._assembler.add(offset, value)):
            return
        began_at, batch = found
        is_of_first_release = batch.follows is None
        follows_on = batch.follows == self.position.until
        has_gap = self._has_skipped if is_of_first_release else not follows_on
        if has_gap:
            self._clear(began_at)
        if is_of_first_release:  # it recorded no erasures, so assume one
            self.position.purged_until = _NO_OFFSET
        self.position.snapshots = unpack(batch.snapshots, Snapshots)
        self._has_skipped = False
        self._apply(batch.copies | unpack(batch.changes, Changes))

    def finish_replay(self, first: int, end: int) -> None:
        """Check that the table is whole, after replaying a changelog from `first` up to `end`."""
        self.next_offset = max(self.next_offset, end)  # a reader sees no transaction markers
        snapshots = self.position.snapshots
        if snapshots.base == _NO_OFFSET:
            raise RetriableError(
                "another worker is copying its state to the new changelog. If that worker is gone "
                "for good, delete the changelog again and run `icsl topics create`"
            )
        if self.position.since > snapshots.base:
            raise IcslError(
                f"the changelog lacks offsets {snapshots.base} to {self.position.since - 1}, so "
                "the state cannot be rebuilt: check its retention with `icsl topics check`"
            )
        if first > max(snapshots.base, snapshots.began_at or 0):
            snapshots.begin(self.next_offset)  # this table is the only whole copy

    def _clear(self, offset: int) -> None:
        """Empty the table. Replayed across a gap, it would keep keys that have been deleted."""
        self.table.clear()
        self.position = JournalPosition(offset, offset, Snapshots(), purged_until=offset)

    def _apply(self, changes: Changes) -> None:
        self.position.until = self.next_offset
        changes[_POSITION_KEY] = pack(self.position)
        self.table.write(changes)
