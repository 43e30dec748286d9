"""The ids that a stream remembers, on disk, and the order in which they expire."""

from enum import IntEnum

from msgspec import Struct

from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.messages.inputs import Label


class Stage(IntEnum):
    LABEL_ONLY = 0
    WAITING = 1
    LEARNED = 2
    EXPIRED = 3  # kept for one more wait, so that a late label is known as such


class Entry(Struct, array_like=True, gc=False):
    stage: Stage
    digest: bytes = b""  # of the features, to tell a duplicate from a clash
    position: int = 0  # events before this one
    born: int = 0  # labels before this event
    predicted: int = -1  # the class that was published
    label: int = -1
    row: int = -1
    vector: bytes = b""  # while waiting
    note: bytes = b""  # while waiting
    early: Label | None = None


class Ticket(Struct, array_like=True, gc=False):
    id: str
    since_ms: int


class Queue(Struct, array_like=True):
    """Tickets are numbered from `first` up to, not including, `end`."""

    first: int = 0
    end: int = 0
    oldest_ms: int | None = None


class Ledger:
    """Entries that it hands out can be changed in place until `save`."""

    def __init__(self, draft: Draft, stream: str, queue: Queue) -> None:
        self.queue = queue
        self._entries = Shelf(draft, Section.ID, stream)
        self._tickets = Shelf(draft, Section.QUEUE, stream)
        self._open: dict[str, Entry | None] = {}

    def __len__(self) -> int:
        return self.queue.end - self.queue.first

    def get(self, key: str) -> Entry | None:
        if key not in self._open and (entry := self._entries.get(Entry, key)):
            self._open[key] = entry
        return self._open.get(key)

    def add(self, key: str, entry: Entry, now_ms: int) -> Entry:
        self._open[key] = entry
        self._tickets.put(Ticket(key, now_ms), self.queue.end)
        self.queue.end += 1
        if self.queue.oldest_ms is None:
            self.queue.oldest_ms = now_ms
        return entry

    def pop_oldest(self) -> tuple[str, Entry]:
        ticket = self._tickets.get(Ticket, self.queue.first)
        assert ticket
        entry = self.get(ticket.id)
        assert entry
        self._open[ticket.id] = None
        self._tickets.delete(self.queue.first)
        self.queue.first += 1
        following = self._tickets.get(Ticket, self.queue.first)
        self.queue.oldest_ms = following.since_ms if following else None
        return ticket.id, entry

    def save(self) -> None:
        for key, entry in self._open.items():
            if entry is None:
                self._entries.delete(key)
            else:
                self._entries.put(entry, key)
        self._open.clear()
