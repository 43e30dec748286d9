"""The file that a classifier is saved in."""

from typing import Any
from zlib import crc32

from msgspec import Struct

from icsl_stream.engine.join_entry import digest
from icsl_stream.engine.migration import EntryV2, load_head
from icsl_stream.engine.store import StateTransaction, MemoryStore
from icsl_stream.errors import IcslError
from icsl_stream.estimator.waiting import Keyed
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned
from icsl_stream.messages.inputs import DEFAULT_STREAM

FORMAT_VERSION = 2
MAGIC = b"icsl-stream classifier\n"


class Saved(Struct, array_like=True):
    version: int
    parameters: dict[str, Any]
    table: dict[bytes, bytes]  # as the worker keeps it
    waiting: list[Keyed]


class _SavedV1(Struct, array_like=True):
    version: int
    parameters: dict[str, Any]
    table: dict[bytes, bytes]
    waiting: list[EntryV2]

    def upgraded(self) -> Saved:
        """Its waiting predictions are known by the digests of their vectors."""
        waiting = [(digest(entry.vector), entry.event()) for entry in self.waiting]
        draft = StateTransaction(store := MemoryStore(self.table))
        load_head(draft, DEFAULT_STREAM, [event for _, event in waiting])
        store.apply(draft.take_changes())
        return Saved(FORMAT_VERSION, self.parameters, store.entries, waiting)


def to_bytes(parameters: dict[str, Any], table: dict[bytes, bytes], waiting: list[Keyed]) -> bytes:
    body = pack(Saved(FORMAT_VERSION, parameters, table, waiting))
    return MAGIC + crc32(body).to_bytes(4) + body


def from_bytes(data: bytes, name: str) -> Saved:
    if not data.startswith(MAGIC):
        raise IcslError(f"{name} is not a saved StreamClassifier")
    checksum, body = data[len(MAGIC) : len(MAGIC) + 4], data[len(MAGIC) + 4 :]
    if crc32(body).to_bytes(4) != checksum or not body:
        raise IcslError(f"{name} is damaged or cut short: its checksum does not match")
    if unpack(body, Versioned).version == 1:
        return unpack(body, _SavedV1).upgraded()
    return unpack_versioned(body, Saved, FORMAT_VERSION, name)
