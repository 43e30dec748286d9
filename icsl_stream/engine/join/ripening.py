"""A stream's waiting events, in the order that they take the default label.

An event is ripe `default_after` from its own time, which in a load of history is long past. So
events do not ripen in the order that they arrive. They wait in several queues, by their age on
arrival, and within each the two orders nearly agree.
"""

from math import inf

from msgspec import Struct

from icsl_stream.engine.join.expiry_queue import ExpiryQueue, QueuedId, QueuePosition
from icsl_stream.engine.state.transaction import StateNamespace

AGE_BANDS = 32  # so an event ripens at most a 32nd of `default_after` late
PAGE_BITS = 48  # the bits of a page's number above these are its band


class RipeningState(Struct, array_like=True):
    """Where the ripening queues are stored: one for each band of ages."""

    bands: dict[int, QueuePosition] = {}
    # The ids that were waiting when `default_label` was set, as far as they are in no band yet.
    unsorted: QueuePosition | None = None

    def idle_until_ms(self, after_ms: int) -> float:
        """The latest tick at which no event is ripe."""
        if self.unsorted:
            return -inf
        return min((_ripe_at_tick(q, after_ms) - 1 for q in self.bands.values()), default=inf)


class RipeningQueue:
    """The queues in which a stream's events wait for their default label.

    An event is ripe once a record of its stream is dated `after_ms` later than it.

    A tick says that the input was idle, and ripens the events that had arrived by then. It leaves
    later ones to their own records. So a load of history is learned in its own order and with its
    own labels, whether or not the worker had been running.
    """

    def __init__(self, pages: StateNamespace, state: RipeningState, after_ms: int) -> None:
        self._pages = pages
        self._state = state
        self._after_ms = after_ms
        self._bands = {band: ExpiryQueue(pages, queue) for band, queue in state.bands.items()}

    def push(self, queued: QueuedId) -> int:
        """Returns the page that holds the id."""
        age_ms = queued.arrived_ms - queued.time_ms
        band = min(AGE_BANDS, AGE_BANDS * age_ms // max(1, self._after_ms))
        if band not in self._bands:
            queue = self._state.bands[band] = QueuePosition(band << PAGE_BITS, band << PAGE_BITS)
            self._bands[band] = ExpiryQueue(self._pages, queue)
        return self._bands[band].push(queued)

    def first_ripe(self, record_ms: int, tick_ms: int) -> int | None:
        """The band whose first event is the next to learn, at a record and after a tick."""
        ripe = []
        for band, queue in self._state.bands.items():
            due_ms = (queue.oldest_ms or 0) + self._after_ms
            if due_ms > record_ms:
                due_ms = _ripe_at_tick(queue, self._after_ms)
            if due_ms <= max(record_ms, tick_ms):
                ripe.append((due_ms, band))
        return min(ripe)[1] if ripe else None

    def bands(self) -> list[int]:
        return list(self._bands)

    def peek(self, band: int) -> QueuedId | None:
        return self._bands[band].peek() if band in self._bands else None

    def pop(self, band: int) -> QueuedId:
        queued = self._bands[band].pop()
        if not self._state.bands[band].size:
            del self._bands[band], self._state.bands[band]
        return queued

    def blank(self, key: str, page: int) -> None:
        """Erase an id from its page, whether or not it has been popped."""
        for band, queue in self._bands.items():
            queue.blank(key, [page] if page >> PAGE_BITS == band else [])

    def save(self) -> None:
        for queue in self._bands.values():
            queue.save()


def _ripe_at_tick(queue: QueuePosition, after_ms: int) -> int:
    return max((queue.oldest_ms or 0) + after_ms, queue.oldest_arrived_ms + 1)
