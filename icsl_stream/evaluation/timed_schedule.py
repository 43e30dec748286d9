"""The order of events and labels when labels are late by a time, not by a count."""

import logging
from collections.abc import Iterable, Iterator
from datetime import timedelta
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

from icsl_stream.errors import IcslError
from icsl_stream.evaluation.samples import Assumed, Correction, Sample, Unlabelled
from icsl_stream.messages.inputs import Event, Label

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
