"""A stream's ids in the order that they expire: a queue on disk, written a page a step."""

from msgspec import Struct, structs

from icsl_stream.engine.store import Shelf

Ticket = tuple[str, int]  # an id, and since when it is remembered


class Queue(Struct, array_like=True):
    """Pages are numbered from `first` up to, not including, `end`."""

    first: int = 0
    end: int = 0
    taken: int = 0  # from the first page
    size: int = 0
    oldest_ms: int | None = None
    unripe: "Queue | None" = None  # its newer part, which `default_after` has yet to reach


class Tickets:
    def __init__(self, pages: Shelf, queue: Queue) -> None:
        self._pages, self._queue = pages, queue
        self._fronts: dict[int, list[Ticket]] = {}
        self._back: list[Ticket] = []

    def push(self, key: str, since_ms: int) -> int:
        """Returns the ticket's page."""
        self._back.append((key, since_ms))
        part: Queue | None = self._queue
        while part:
            if not part.size:
                part.oldest_ms = since_ms
            part.size += 1
            part = part.unripe
        return self._queue.end

    def pop(self) -> Ticket:
        queue, page = self._queue, self._queue.first
        if queue.unripe and queue.unripe.size == queue.size:
            self._advance(queue.unripe)
        ticket = self._advance(queue)
        if queue.first > page:
            self._pages.delete(page)
        return ticket

    def unripe(self) -> Queue:
        self._queue.unripe = self._queue.unripe or structs.replace(self._queue)
        return self._queue.unripe

    def pop_unripe(self) -> Ticket:
        return self._advance(self.unripe())

    def blank(self, key: str, page: int) -> None:
        """Take the id off its tickets. The first page may still hold a used one."""
        self.save()
        for number in {page, self._queue.first}:
            if tickets := self._pages.get(list[Ticket], number):
                self._pages.put([("" if id == key else id, ms) for id, ms in tickets], number)
        self._fronts.clear()

    def save(self) -> None:
        if self._back:
            self._pages.put(self._back, self._queue.end)
            self._queue.end += 1
            self._back = []

    def _advance(self, part: Queue) -> Ticket:
        front = self._front(part)
        ticket = front[part.taken]
        part.size -= 1
        part.taken += 1
        if part.taken == len(front):
            del self._fronts[part.first]
            part.first, part.taken = part.first + 1, 0
        part.oldest_ms = self._front(part)[part.taken][1] if part.size else None
        return ticket

    def _front(self, part: Queue) -> list[Ticket]:
        if part.first not in self._fronts:
            if part.first == self._queue.end:
                self.save()
            self._fronts[part.first] = self._pages.get(list[Ticket], part.first) or []
        return self._fronts[part.first]
