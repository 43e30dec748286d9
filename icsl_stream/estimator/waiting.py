"""Predictions that await their labels, which River sends without an id."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from icsl_stream.engine.event_state import EventState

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
        return self._remove(key, -1 if alike[-1].born == labels_seen else 0)

    def _remove(self, key: bytes, place: int) -> EventState:
        event = self._alike[key].pop(place)
        self._size -= 1
        if not self._alike[key]:
            del self._alike[key]
        return event
