"""The ids that a stream remembers, on disk, until they expire."""

from dataclasses import dataclass
from enum import IntEnum
from hashlib import blake2b

from msgspec import Struct

from icsl_stream.engine.head import Head
from icsl_stream.engine.store import Draft, Section, Shelf
from icsl_stream.engine.tickets import Queue, Ticket, Tickets
from icsl_stream.messages.inputs import Label


class Stage(IntEnum):
    LABEL_ONLY = 0
    WAITING = 1
    LEARNED = 2
    EXPIRED = 3  # kept for one more wait, so that a late label is known as such


class Entry(Struct, array_like=True, gc=False):
    stage: Stage
    digest: bytes = b""  # of the features, to tell a duplicate from a clash
    position: int = 0  # events before this one; -1 for an imported row
    born: int = 0  # labels before this event
    predicted: int = -1  # the class that was published
    label: int = -1
    row: int = -1
    vector: bytes = b""  # while waiting
    note: bytes = b""  # while waiting
    early: Label | None = None  # before its event, or before that is ripe
    since_ms: int = 0
    confidence: float = 0.0  # the probability of the class that was published
    last_label: int = -1  # the class that the stream had last learned when this event came
    texts: tuple[str, ...] = ()  # while waiting
    page: int = 0  # of its ticket
    has_whole_id: bool = False
    time_ms: int = 0  # the event's own time; 0 where it has none

    def id(self, key: str) -> str | int:
        """As the event had it."""
        return int(key) if self.has_whole_id else key


@dataclass(slots=True)
class Allowance:
    """How many more ids one step may clear away, since its changes are held in RAM."""

    ids: int


class Ledger:
    """Entries that it hands out can be changed in place until `save`.

    An entry's age alone says whether it has expired, so clearing away may lag behind.
    """

    def __init__(self, draft: Draft, head: Head, wait_ms: int) -> None:
        self._queue, self._counts, self._wait_ms = head.queue, head.counts, wait_ms
        self._entries = Shelf(draft, Section.ID, head.stream)
        self._tickets = Tickets(Shelf(draft, Section.QUEUE, head.stream), head.queue)
        self._open: dict[str, Entry | None] = {}

    def find(self, key: str, now_ms: int) -> Entry | None:
        entry = self._get(key)
        while entry and entry.since_ms + self._wait_ms < now_ms:
            entry = self._lapse(key, entry)
        return entry

    def add(self, key: str, entry: Entry, now_ms: int) -> Entry:
        self._open[key], entry.since_ms = entry, now_ms
        entry.page = self._tickets.push(key, now_ms)
        return entry

    def clear_expired(self, now_ms: int, allowance: Allowance) -> None:
        queue, limit_ms = self._queue, now_ms - self._wait_ms
        while queue.oldest_ms is not None and queue.oldest_ms < limit_ms and allowance.ids > 0:
            allowance.ids -= 1
            key, entry = self._redeem(self._tickets.pop())
            if entry:
                self._lapse(key, entry)

    def drop_oldest(self) -> bool:
        """Returns whether it was still waiting for its partner."""
        key, entry = self._redeem(self._tickets.pop())
        if entry:
            self._expire(key, entry)
        return entry is not None and entry.stage in (Stage.WAITING, Stage.LABEL_ONLY)

    def drop_all(self, allowance: Allowance) -> bool:
        """Returns whether the allowance sufficed."""
        while self._queue.size and allowance.ids > 0:
            allowance.ids -= 1
            self.drop_oldest()
        return not self._queue.size

    def unripe(self) -> Queue:
        return self._tickets.unripe()

    def pop_unripe(self) -> tuple[str, Entry | None]:
        return self._redeem(self._tickets.pop_unripe())

    def erase(self, key: str) -> Entry | None:
        if entry := self._get(key):
            self._remove(key, entry)
            self._tickets.blank(key, entry.page)
        return entry

    def save(self) -> None:
        self._entries.update(self._open)
        self._open = {}
        self._tickets.save()

    def _get(self, key: str) -> Entry | None:
        if key in self._open:
            return self._open[key]
        if entry := self._entries.get(Entry, key):
            self._open[key] = entry
        return entry

    def _redeem(self, ticket: Ticket) -> tuple[str, Entry | None]:
        """The entry is None if it lapsed before its ticket came up."""
        key, since_ms = ticket
        entry = self._get(key)
        return key, entry if entry and entry.since_ms == since_ms else None

    def _lapse(self, key: str, entry: Entry) -> Entry | None:
        self._expire(key, entry)
        if entry.stage is not Stage.WAITING:
            return None
        return self.add(key, Entry(Stage.EXPIRED, entry.digest), entry.since_ms + self._wait_ms)

    def _expire(self, key: str, entry: Entry) -> None:
        self._remove(key, entry)
        self._counts.expired_events += entry.stage is Stage.WAITING
        self._counts.expired_labels += entry.early is not None

    def _remove(self, key: str, entry: Entry) -> None:
        self._open[key] = None
        if entry.stage is Stage.WAITING:
            self._counts.pending -= 1
            self._counts.held_labels -= entry.early is not None
        elif entry.stage is Stage.LABEL_ONLY:
            self._counts.early_labels -= 1


def digest(vector: bytes) -> bytes:
    return blake2b(vector, digest_size=8).digest()
