"""The state table's changelog: a journal of batches, each applied whole or not at all.

A batch is cut into parts, and each part names the offset that its writer expected it to get.
A part at any other offset came from a worker that had lost the partition, and does not count.
"""

from collections.abc import Iterator
from zlib import crc32

from rocksdict import Rdict, WriteBatch

from icsl_stream.engine.store import Changes
from icsl_stream.errors import IcslError
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned

FORMAT_VERSION = 1
PART_BYTES = 900_000
_APPLIED = b"!applied"


class Part(Versioned):
    offset: int
    number: int
    of: int
    checksum: int  # of the whole batch, so that parts of two are never joined
    data: bytes


class JournalledStore:
    """One partition of the table in RocksDB, which is never ahead of the changelog."""

    def __init__(self, db: Rdict) -> None:
        self._db = db
        self.next_offset = int(db.get(_APPLIED) or 0)
        self._parts: list[bytes] = []

    def get(self, key: bytes) -> bytes | None:
        return self._db.get(key)

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        for key, value in self._db.items(from_key=prefix):
            if not isinstance(key, bytes) or not key.startswith(prefix):
                return
            yield key, value

    def to_parts(self, changes: Changes) -> list[bytes]:
        data = pack(changes)
        pieces = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
        count, checksum = len(pieces), crc32(data)
        return [
            pack(Part(FORMAT_VERSION, self.next_offset + number, number, count, checksum, piece))
            for number, piece in enumerate(pieces)
        ]

    def confirm(self, changes: Changes, offsets: list[int | None]) -> None:
        """Apply the changes whose parts the broker has put at `offsets`."""
        if offsets != list(range(self.next_offset, self.next_offset + len(offsets))):
            raise IcslError(
                f"another worker has written to this partition's changelog (expected offset "
                f"{self.next_offset}, got {offsets[0]}): stopping, so that nothing counts twice"
            )
        self.next_offset += len(offsets)
        self._apply(changes)

    def replay(self, offset: int, value: bytes) -> None:
        if offset < self.next_offset:
            return
        if offset > self.next_offset:
            raise IcslError(
                f"the changelog lacks offsets {self.next_offset} to {offset - 1}, so the state "
                "cannot be rebuilt: check its retention with `icsl topics check`"
            )
        self.next_offset += 1
        part = unpack_versioned(value, Part, FORMAT_VERSION, "the changelog")
        if part.number == 0 or part.offset != offset:
            self._parts = []
        if part.offset == offset and part.number == len(self._parts):
            self._parts.append(part.data)
            if (
                len(self._parts) == part.of
                and crc32(data := b"".join(self._parts)) == part.checksum
            ):
                self._apply(unpack(data, Changes))

    def _apply(self, changes: Changes) -> None:
        batch = WriteBatch(raw_mode=True)
        for key, value in changes.items():
            if value is None:
                batch.delete(key)
            else:
                batch.put(key, value)
        batch.put(_APPLIED, b"%d" % self.next_offset)
        self._db.write(batch)
        self._parts = []
