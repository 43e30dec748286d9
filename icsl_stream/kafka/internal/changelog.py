"""The format of the changelog topic: batches of changes to a partition's state table.

A batch is applied whole or not at all. It is cut into parts that fit a Kafka record, and each part
names the offset that its writer expected it to get. A part at any other offset came from a worker
that had lost the partition, and does not count.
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
    """One record of the changelog: a piece of a packed `JournalBatch`."""

    offset: int  # the offset that its writer expected
    number: int  # its place in the batch, from 0
    of: int  # how many parts the batch has
    checksum: int  # of the whole batch, so that parts of two are never joined
    data: bytes


class JournalBatch(Struct, array_like=True):
    """The changes of one engine step, and the slice of a snapshot that travels with them."""

    changes: Raw  # packed `Changes`
    copies: Changes  # unchanged entries of the table, for the snapshot under way
    snapshots: Raw  # how far the table has been copied: see worker/state/snapshot.py
    follows: int | None = None  # where the batch before it ended; None from the first release

    @property
    def has_whole_state(self) -> bool:
        """Whether the changelog up to this batch is enough to rebuild the table."""
        base, *_ = unpack(self.snapshots, list)
        return base >= 0


class BatchAssembler:
    """Puts batches together from the records of a changelog partition."""

    def __init__(self) -> None:
        self._pieces: list[bytes] = []

    def add(self, offset: int, value: bytes | None) -> tuple[int, JournalBatch] | None:
        """Take the next record. If it completes a batch, return the batch's offset and itself."""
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
        data = b"".join(self._pieces)
        self._pieces = []
        return (
            (offset - part.number, unpack(data, JournalBatch))
            if crc32(data) == part.checksum
            else None
        )


def journal_message(topics: Topics, partition: int, part: bytes) -> Message:
    """The Kafka message for a part. Its key is random, so that compaction never removes it."""
    return Message(topics.changelog, uuid4().bytes, part, partition=partition)
