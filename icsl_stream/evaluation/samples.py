"""Rows of a file or a generator, and the order in which their events and labels are sent."""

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
    features: Features
    label: str | None
    id: str | None = None
    time_s: float | None = None
    label_time_s: float | None = None  # infinite for a label that never came


class Unlabelled(Event):
    """An event whose label will never come, so a backtest need not keep it."""


class Assumed(Label):
    """A default label, which a `Correction` will follow."""


class Correction(Label):
    """A label that comes after the default one was learned."""


def schedule(
    samples: Iterable[Sample], stream: str, delay: int, id_prefix: str = ""
) -> Iterator[Event | Label]:
    """Row t's label comes just before row t + delay + 1; the last labels come at the end.

    >>> records = schedule([Sample({}, "a")] * 3, "s", delay=1)
    >>> [type(record).__name__ + record.id for record in records]
    ['Event0', 'Event1', 'Label0', 'Event2', 'Label1', 'Label2']
    """
    held: deque[Label | None] = deque()
    for row, sample in enumerate(samples):
        event_id = sample.id or f"{id_prefix}{row}"
        yield (Unlabelled if sample.label is None else Event)(stream, event_id, sample.features)
        held.append(None if sample.label is None else Label(stream, event_id, sample.label))
        if len(held) > delay and (label := held.popleft()):
            yield label
    yield from filter(None, held)


TOLERATED_ROWS = 100
# Seconds since 1970 are exact to a quarter of a microsecond, and a tie must stay a tie.
_ROUNDING_S = 5e-7


class Default(NamedTuple):
    """The class of a row that has no label `after_s` seconds on. No label is learned sooner."""

    label: str
    after_s: float


def timed_schedule(
    samples: Iterable[Sample], stream: str, delay: timedelta, default: Default | None = None
) -> Iterator[Event | Label]:
    """A label is due `delay` after its own time, or else its row's. It comes before the first
    later row at or past that time. Rows stay in their order, and the clock never goes back.

    >>> samples = [Sample({}, "a", time_s=time_s) for time_s in (0, 5, 10)]
    >>> [type(r).__name__ + r.id for r in timed_schedule(samples, "s", timedelta(seconds=10))]
    ['Event0', 'Event1', 'Label0', 'Event2', 'Label1', 'Label2']
    """
    due: list[tuple[float, int, Label]] = []
    now_s, behind, needs = -inf, 0, "default_after" if default else "a delay in time"
    for row, (features, label, _, time_s, label_time_s) in enumerate(samples):
        if time_s is None:
            raise IcslError(
                f"{needs} needs the time of each row (--time-column), and {row} has none"
            )
        behind += time_s < now_s
        if behind > TOLERATED_ROWS and 2 * behind > row:
            raise IcslError(
                f"{behind} of the first {row + 1} rows are earlier than a row above them: "
                "sort the file by time, oldest first"
            )
        now_s = max(now_s, time_s)
        while due and due[0][0] <= now_s + _ROUNDING_S:
            yield heappop(due)[2]
        since_s = now_s if label_time_s is None else label_time_s
        came_s = inf if label is None else since_s + delay.total_seconds()
        labels = _learned(label or "", came_s, now_s, default)
        for kind, value, at_s in labels:
            heappush(due, (at_s, row, kind(stream, str(row), value, int(1000 * at_s))))
        yield (Event if labels else Unlabelled)(stream, str(row), features, int(1000 * now_s))
    yield from (label for *_, label in sorted(due))
    if behind:
        logging.getLogger("icsl").warning(
            "Rows out of time order, each taken to come at the latest time above it: %d", behind
        )


def _learned(
    label: str, came_s: float, event_s: float, default: Default | None
) -> list[tuple[type[Label], str, float]]:
    """What the worker would learn of one event, and when."""
    if not default:
        return [(Label, label, came_s)] if came_s < inf else []
    ripe_s = event_s + default.after_s
    if came_s <= ripe_s:
        return [(Label, label, ripe_s)]
    if came_s == inf or label == default.label:
        return [(Label, default.label, ripe_s)]
    return [(Assumed, default.label, ripe_s), (Correction, label, came_s)]
