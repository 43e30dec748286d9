"""A queue of ids on disk, in the order that they come due. It is written a page a step."""

from collections.abc import Iterable

from msgspec import Struct

from icsl_stream.engine.state.transaction import StateNamespace

# RocksDB cannot cache a block that holds a very large page, and would read it again and again.
PAGE_IDS = 2048


class QueuedId(Struct, array_like=True, omit_defaults=True, gc=False):
    """An id in a queue."""

    key: str  # empty once the id has been forgotten
    time_ms: int  # from which its wait counts
    arrived_ms: int = 0  # where that is the event's own time, when the event was routed


class QueuePosition(Struct, array_like=True):
    """Where a queue's ids are. Pages are numbered from `first` up to, not including, `end`."""

    first: int = 0
    end: int = 0
    taken: int = 0  # from the first page
    size: int = 0
    oldest_ms: int | None = None  # the first id's times, so that it need not be read
    oldest_arrived_ms: int = 0


class ExpiryQueue:
    """Reads and writes the pages of one queue."""

    def __init__(self, pages: StateNamespace, queue: QueuePosition) -> None:
        self.queue = queue
        self._pages = pages
        self._front: list[QueuedId] | None = None
        self._back: list[QueuedId] = []

    def push(self, queued: QueuedId) -> int:
        """Returns the page that holds the id."""
        self._back.append(queued)
        self.queue.size += 1
        if self.queue.size == 1:
            self._note_oldest(queued)
        page = self.queue.end
        if len(self._back) == PAGE_IDS:
            self.save()
        return page

    def peek(self) -> QueuedId:
        return self._first_page()[self.queue.taken]

    def pop(self, *, deletes: bool = True) -> QueuedId:
        """A copy of a `QueuePosition` can go through its ids, if it `deletes` no pages."""
        queue = self.queue
        queued = self.peek()
        queue.size -= 1
        queue.taken += 1
        if queue.taken == len(self._first_page()):
            if deletes:
                self._pages.delete(queue.first)
            self._front = None
            queue.first = queue.first + 1
            queue.taken = 0
        self._note_oldest(self.peek() if queue.size else None)
        return queued

    def blank(self, key: str, pages: Iterable[int]) -> None:
        """Erase an id from these pages, and from the first, which keeps the ids already popped."""
        self.save()
        for number in {*pages, self.queue.first}:
            page = self._pages.get(list[QueuedId], number) or []
            if own := [queued for queued in page if queued.key == key]:
                for queued in own:
                    queued.key = ""
                self._pages.put(page, number)
        self._front = None

    def save(self) -> None:
        if self._back:
            self._pages.put(self._back, self.queue.end)
            self.queue.end += 1
            self._back = []

    def _first_page(self) -> list[QueuedId]:
        if self._front is None:
            if self.queue.first == self.queue.end:
                self.save()
            self._front = self._pages.get(list[QueuedId], self.queue.first) or []
        return self._front

    def _note_oldest(self, queued: QueuedId | None) -> None:
        self.queue.oldest_ms = queued.time_ms if queued else None
        self.queue.oldest_arrived_ms = queued.arrived_ms if queued else 0
