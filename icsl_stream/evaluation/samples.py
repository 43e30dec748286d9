"""Samples, and the schedules that turn them into a sequence of events and delayed labels."""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import timedelta
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

from icsl_stream.errors import IcslError
from icsl_stream.features.reader import Features
from icsl_stream.messages.inputs import Event, Label


class Sample(NamedTuple):
    """One row of a file or of a generated stream. Times are in seconds since 1970."""

    features: Features
    label: str | None
    id: str | None = None
    time_s: float | None = None
    label_time_s: float | None = None  # infinite for a label that never came


class UnlabelledEvent(Event):
    """An event whose label will never come, so a backtest need not keep it."""


def schedule(
    samples: Iterable[Sample], stream: str, delay: int, id_prefix: str = ""
) -> Iterator[Event | Label]:
    """Yields each row's event, and its label `delay` rows later.

    Row t's label comes just before the event of row t + delay + 1. The last labels come at the end.

    >>> records = schedule([Sample({}, "a")] * 3, "s", delay=1)
    >>> [type(record).__name__ + record.id for record in records]
    ['Event0', 'Event1', 'Label0', 'Event2', 'Label1', 'Label2']
    """
    held: deque[Label | None] = deque()
    for row, sample in enumerate(samples):
        event_id = sample.id or f"{id_prefix}{row}"
        kind = UnlabelledEvent if sample.label is None else Event
        time_ms = round(1000 * (sample.time_s or 0))
        yield kind(stream, event_id, sample.features, time_ms, has_time=sample.time_s is not None)
        held.append(None if sample.label is None else Label(stream, event_id, sample.label))
        if len(held) > delay and (label := held.popleft()):
            label.time_ms = time_ms
            yield label
    for label in filter(None, held):
        label.time_ms = time_ms
        yield label


def with_delay(
    samples: Iterable[Sample], stream: str, delay: int | timedelta, id_prefix: str = ""
) -> Iterator[Event | Label]:
    """Yields the events and labels, with a delay in rows or in time."""
    if isinstance(delay, int):
        return schedule(samples, stream, delay, id_prefix)
    return timed_schedule(samples, stream, delay, id_prefix)


# A file is refused once more than so many rows, and more than half of all, are out of time order.
MAX_UNSORTED_ROWS = 100
# Seconds since 1970 are exact to a quarter of a microsecond, and a tie must stay a tie.
_ROUNDING_S = 5e-7


def timed_schedule(
    samples: Iterable[Sample], stream: str, delay: timedelta, id_prefix: str = ""
) -> Iterator[Event | Label]:
    """Yields each row's event, and its label after a delay in time.

    A label is due `delay` after its own time, or after its row's time if it has none. It comes
    before the first later row whose time is at or past that. Rows stay in their order, and the
    clock never goes back.

    >>> samples = [Sample({}, "a", time_s=time_s) for time_s in (0, 5, 10)]
    >>> [type(r).__name__ + r.id for r in timed_schedule(samples, "s", timedelta(seconds=10))]
    ['Event0', 'Event1', 'Label0', 'Event2', 'Label1', 'Label2']
    """
    due: list[tuple[float, int, Label]] = []
    now_s = -inf
    unsorted = 0
    for row, (features, label, own_id, time_s, label_time_s) in enumerate(samples):
        if time_s is None:
            raise IcslError(
                f"a delay in time needs the time of each row (--time-column), and {row} has none"
            )
        unsorted += time_s < now_s
        if unsorted > MAX_UNSORTED_ROWS and 2 * unsorted > row:
            raise IcslError(
                f"{unsorted} of the first {row + 1} rows are earlier than a row above them: "
                "sort the file by time, oldest first"
            )
        now_s = max(now_s, time_s)
        while due and due[0][0] <= now_s + _ROUNDING_S:
            yield heappop(due)[2]
        since_s = now_s if label_time_s is None else label_time_s
        arrival_s = inf if label is None else since_s + delay.total_seconds()
        event_id = own_id or f"{id_prefix}{row}"
        if label is not None and arrival_s < inf:
            heappush(due, (arrival_s, row, Label(stream, event_id, label, round(1000 * arrival_s))))
        kind = Event if arrival_s < inf else UnlabelledEvent
        yield kind(stream, event_id, features, round(1000 * now_s))
    yield from (label for *_, label in sorted(due))
    if unsorted:
        logging.getLogger("icsl").warning(
            "Rows out of time order, each taken to come at the latest time above it: %d", unsorted
        )
