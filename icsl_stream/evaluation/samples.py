"""Rows of a file or a generator, and the order in which their events and labels are sent."""

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from icsl_stream.messages.features import Features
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
