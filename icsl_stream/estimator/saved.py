"""A classifier's waiting predictions, and the file that it is saved in."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import Any
from zlib import crc32

from msgspec import Struct

from icsl_stream.constants import DEFAULT_STREAM
from icsl_stream.engine.join.entry import digest
from icsl_stream.engine.state.event_state import EventState
from icsl_stream.engine.state.migration import EntryV2, load_head
from icsl_stream.engine.state.transaction import MemoryStore, StateTransaction
from icsl_stream.errors import IcslError
from icsl_stream.messages.binary import Versioned, pack, unpack, unpack_versioned

Keyed = tuple[bytes, EventState]  # an event, after a digest of its features


class WaitingPredictions:
    """Finds a prediction by its features. Past `limit`, those unasked for longest are dropped."""

    def __init__(self, limit: int, events: Iterable[Keyed] = ()) -> None:
        self._limit = limit
        self._size = 0
        self._alike: OrderedDict[bytes, list[EventState]] = OrderedDict()
        for key, event in events:
            self.add(key, event)

    def __iter__(self) -> Iterator[Keyed]:
        return ((key, event) for key, alike in self._alike.items() for event in alike)

    def add(self, key: bytes, event: EventState) -> None:
        self._alike.setdefault(key, []).append(event)
        self._alike.move_to_end(key)
        self._size += 1
        if self._size > self._limit:
            self._remove(next(iter(self._alike)), 0)

    def take(self, key: bytes, labels_seen: int) -> EventState | None:
        """Of equal events, one that was only just predicted, else the oldest."""
        if not (alike := self._alike.get(key)):
            return None
        return self._remove(key, -1 if alike[-1].labels_before == labels_seen else 0)

    def _remove(self, key: bytes, place: int) -> EventState:
        event = self._alike[key].pop(place)
        self._size -= 1
        if not self._alike[key]:
            del self._alike[key]
        return event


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
