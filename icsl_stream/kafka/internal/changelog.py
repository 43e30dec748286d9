"""The changelog's records: batches of changes to a table, each applied whole or not at all.

A batch is cut into parts, and each part names the offset that its writer expected it to get.
A part at any other offset came from a worker that had lost the partition, and does not count.
"""

from uuid import uuid4
from zlib import crc32

from msgspec import DecodeError, Raw, Struct

from icsl_stream.engine.state.transaction import Changes
from icsl_stream.kafka.publisher import Message
from icsl_stream.kafka.topics import Topics
from icsl_stream.messages.binary import Versioned, unpack, unpack_versioned

FORMAT_VERSION = 2


class JournalPart(Versioned):
    offset: int
    number: int
    of: int
    checksum: int  # of the whole batch, so that parts of two are never joined
    data: bytes


class JournalBatch(Struct, array_like=True):
    changes: Raw
    copies: Changes
    snapshots: Raw  # how far the table has been copied: see worker/state/snapshot.py
    follows: int | None = None  # the offset at which the batch before it ended

    @property
    def has_whole_state(self) -> bool:
        """Whether the changelog up to this batch is enough to rebuild the table."""
        base, *_ = unpack(self.snapshots, list)
        return base >= 0


class Assembler:
    """Puts batches together from the records of a changelog partition."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def add(self, offset: int, value: bytes | None) -> tuple[int, JournalBatch] | None:
        """The batch that this record completes, if any, after the offset of its first part."""
        try:
            part = unpack_versioned(value or b"", JournalPart, FORMAT_VERSION, "the changelog")
        except (DecodeError, RecursionError):  # some other program has written to the topic
            self._pieces = []
            return None
        if part.number == 0 or part.offset != offset:
            self._pieces = []
        if part.offset != offset or part.number != len(self._pieces):
            return None
        self._pieces.append(part.data)
        if len(self._pieces) < part.of:
            return None
        data, self._pieces = b"".join(self._pieces), []
        return (
            (offset - part.number, unpack(data, JournalBatch))
            if crc32(data) == part.checksum
            else None
        )


def journal_message(topics: Topics, partition: int, part: bytes) -> Message:
    """No key comes twice, so compaction would find nothing to remove."""
    return Message(topics.changelog, uuid4().bytes, part, partition=partition)
