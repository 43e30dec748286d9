"""Predictions that await their labels, which River sends without an id."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from icsl_stream.engine.ledger import Entry


class Waiting:
    """Finds a prediction by its features. Past `limit`, those unasked for longest are dropped."""

    def __init__(self, limit: int, entries: Iterable[Entry] = ()) -> None:
        self._limit, self._size = limit, 0
        self._alike: OrderedDict[bytes, list[Entry]] = OrderedDict()
        for entry in entries:
            self.add(entry)

    def __iter__(self) -> Iterator[Entry]:
        return (entry for alike in self._alike.values() for entry in alike)

    def add(self, entry: Entry) -> None:
        alike = self._alike.setdefault(entry.vector, [])
        self._alike.move_to_end(entry.vector)
        alike.append(entry)
        self._size += 1
        if self._size > self._limit:
            self._remove(next(iter(self._alike)), 0)

    def take(self, vector: bytes, labels_seen: int) -> Entry | None:
        """Of equal events, one that was only just predicted, else the oldest."""
        if not (alike := self._alike.get(vector)):
            return None
        return self._remove(vector, -1 if alike[-1].born == labels_seen else 0)

    def _remove(self, vector: bytes, place: int) -> Entry:
        entry = self._alike[vector].pop(place)
        self._size -= 1
        if not self._alike[vector]:
            del self._alike[vector]
        return entry
