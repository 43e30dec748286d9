"""The file format of a saved `StreamClassifier`: a magic line, a CRC-32 and a MessagePack body."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.engine.join.entry import digest
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.migration import EntryV2, load_stream_state
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.errors import IcslError
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned

Keyed = tuple[bytes, EventState]  # a digest of an event's features, and the event


FORMAT_VERSION = 2
MAGIC = b"icsl-stream classifier\n"


class Saved(Struct, array_like=True):
    """The body of the file."""

    version: int
    parameters: dict[str, Any]
    table: dict[bytes, bytes]  # the stream's state, with the keys and values of a worker's table
    waiting: list[Keyed]


class _SavedV1(Struct, array_like=True):
    """The body as the first release wrote it."""

    version: int
    parameters: dict[str, Any]
    table: dict[bytes, bytes]
    waiting: list[EntryV2]

    def upgraded(self) -> Saved:
        """The same in today's format. Waiting predictions stay keyed by their vectors' digests."""
        waiting = [(digest(entry.vector), entry.event()) for entry in self.waiting]
        transaction = StateTransaction(store := MemoryStore(self.table))
        load_stream_state(transaction, DEFAULT_STREAM, [event for _, event in waiting])
        store.apply(transaction.take_changes())
        return Saved(FORMAT_VERSION, self.parameters, store.entries, waiting)


def to_bytes(parameters: dict[str, Any], table: dict[bytes, bytes], waiting: list[Keyed]) -> bytes:
    body = pack(Saved(FORMAT_VERSION, parameters, table, waiting))
    return MAGIC + crc32(body).to_bytes(4) + body


def from_bytes(data: bytes, name: str) -> Saved:
    if not data.startswith(MAGIC):
        raise IcslError(f"{name} is not a saved StreamClassifier")
    checksum = data[len(MAGIC) : len(MAGIC) + 4]
    body = data[len(MAGIC) + 4 :]
    if crc32(body).to_bytes(4) != checksum or not body:
        raise IcslError(f"{name} is damaged or cut short: its checksum does not match")
    if unpack(body, Versioned).version == 1:
        return unpack(body, _SavedV1).upgraded()
    return unpack_versioned(body, Saved, FORMAT_VERSION, name)
