"""A stream's ids in the order that they expire: a queue on disk, written a page a step."""

from msgspec import Struct

from icsl_stream.engine.store import Shelf

Ticket = tuple[str, int]  # an id, and since when it is remembered


class Queue(Struct, array_like=True):
    """Pages are numbered from `first` up to, not including, `end`."""

    first: int = 0
    end: int = 0
    taken: int = 0  # from the first page
    size: int = 0
    oldest_ms: int | None = None


class Tickets:
    def __init__(self, pages: Shelf, queue: Queue) -> None:
        self._pages, self._queue = pages, queue
        self._front: list[Ticket] = []
        self._back: list[Ticket] = []

    def push(self, key: str, since_ms: int) -> None:
        self._back.append((key, since_ms))
        if not self._queue.size:
            self._queue.oldest_ms = since_ms
        self._queue.size += 1

    def pop(self) -> Ticket:
        queue, ticket = self._queue, self._oldest()
        queue.size -= 1
        queue.taken += 1
        if queue.taken == len(self._front):
            self._pages.delete(queue.first)
            queue.first, queue.taken, self._front = queue.first + 1, 0, []
        queue.oldest_ms = self._oldest()[1] if queue.size else None
        return ticket

    def save(self) -> None:
        if self._back:
            self._pages.put(self._back, self._queue.end)
            self._queue.end += 1
            self._back = []

    def _oldest(self) -> Ticket:
        if not self._front:
            if self._queue.first == self._queue.end:
                self.save()
            self._front = self._pages.get(list[Ticket], self._queue.first) or []
        return self._front[self._queue.taken]
