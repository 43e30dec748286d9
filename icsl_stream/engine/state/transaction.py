"""The engine's view of its state: keys and values that it reads, and changes that it returns."""

from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Protocol, TypeVar

from icsl_stream.messages.binary import pack, unpack

T = TypeVar("T")
Changes = dict[bytes, bytes | None]  # None deletes the key


class Store(Protocol):
    """A sorted key-value store that the engine reads: RocksDB in a worker, or `MemoryStore`."""

    def get(self, key: bytes) -> bytes | None: ...

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The entries whose keys start with `prefix`, in key order."""


class MemoryStore:
    """A store for one process."""

    def __init__(self, entries: dict[bytes, bytes] | None = None) -> None:
        self.entries = entries or {}

    def get(self, key: bytes) -> bytes | None:
        return self.entries.get(key)

    def scan(self, prefix: bytes) -> Iterator[tuple[bytes, bytes]]:
        return iter(sorted(item for item in self.entries.items() if item[0].startswith(prefix)))

    def apply(self, changes: Changes) -> None:
        for key, value in changes.items():
            if value is None:
                self.entries.pop(key, None)
            else:
                self.entries[key] = value


class Section(bytes, Enum):
    """The first byte of a key. Keys that start with "!" belong to whoever runs the engine."""

    ENGINE = b"e"  # the table's format version and its latest tick
    STREAM = b"h"  # `StreamState`
    BACKLOG = b"b"  # records that wait behind a long job
    ID = b"i"  # a `JoinEntry` for each id
    QUEUE = b"q"  # the pages of the expiry queue
    RIPENING = b"d"  # the pages of the ripening queues
    COLUMNS = b"c"  # the feature stage's columns
    CONTEXT = b"x"  # the memory's and the model's own state
    ROWS = b"r"  # the pages of remembered rows
    FRESH = b"f"  # the rows learned since the last refresh
    SOURCES = b"o"  # the rows' ids and texts
    RESERVE = b"v"  # rows that have left the memory, and may return
    HISTORY = b"p"  # the history features' layout and counters
    KEYS = b"k"  # a record for each value of a key
    LONG_PAGES = b"l"  # the rows of the long memory
    LONG_LABELS = b"y"  # their labels
    LONG_LOG = b"n"  # what has come for it since its last merge
    ENSEMBLE = b"t"  # the trees, the stack, and when they are refitted
    DRIFT = b"w"  # the drift monitors
    SCORES = b"s"


class StateTransaction:
    """A store with the changes of the step under way laid over it."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.changes: Changes = {}

    def take_changes(self) -> Changes:
        changes = self.changes
        self.changes = {}
        return changes


class StateNamespace:
    """One section of one stream's keys. Numbers as names sort in numerical order."""

    def __init__(self, transaction: StateTransaction, section: Section, stream: str) -> None:
        self._transaction = transaction
        self._prefix = section.value + stream.encode() + b"\0"

    def get(self, kind: type[T], name: str | int = "") -> T | None:
        value = self.get_packed(name)
        return None if value is None else unpack(value, kind)

    def get_packed(self, name: str | int = "") -> bytes | None:
        key = self._key(name)
        changes = self._transaction.changes
        return changes[key] if key in changes else self._transaction.store.get(key)

    def get_many(self, numbers: list[int]) -> list[bytes]:
        """The packed values, with empty bytes for any that is missing."""
        changes = self._transaction.changes
        get = self._transaction.store.get
        keys = [self._prefix + number.to_bytes(8) for number in numbers]
        return [(changes[key] if key in changes else get(key)) or b"" for key in keys]

    def put(self, value: object, name: str | int = "") -> None:
        self._transaction.changes[self._key(name)] = pack(value)

    def put_packed(self, value: bytes | None, name: str | int) -> None:
        self._transaction.changes[self._key(name)] = value

    def delete(self, name: str | int) -> None:
        self._transaction.changes[self._key(name)] = None

    def update(self, values: Mapping[str, object]) -> None:
        """Put many at once. None deletes."""
        changes = self._transaction.changes
        prefix = self._prefix
        for name, value in values.items():
            changes[prefix + name.encode()] = None if value is None else pack(value)

    def clear(self) -> None:
        changes = self._transaction.changes
        prefix = self._prefix
        keys = [key for key, _ in self._transaction.store.scan(prefix)]
        changes |= dict.fromkeys(keys + [key for key in changes if key.startswith(prefix)])

    def stored(self, kind: type[T]) -> list[T]:
        """All values as they were before this step."""
        return [unpack(value, kind) for value in self.stored_packed()]

    def stored_packed(self) -> Iterator[bytes]:
        return (value for _, value in self._transaction.store.scan(self._prefix))

    def unchanged(self, start: bytes) -> list[tuple[int, bytes]]:
        """The values that this step has left alone, by numbers that start with these bytes."""
        changes = self._transaction.changes
        stored = self._transaction.store.scan(self._prefix + start)
        return [(int.from_bytes(key[-8:]), value) for key, value in stored if key not in changes]

    def _key(self, name: str | int) -> bytes:
        return self._prefix + (name.encode() if isinstance(name, str) else name.to_bytes(8))
