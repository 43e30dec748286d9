"""The small part of a stream's state that changes with every record."""

from msgspec import Struct, field

from icsl_stream.drift.error_rise import ErrorRiseDetector
from icsl_stream.engine.tickets import Queue
from icsl_stream.scores.counts import Counts


class Head(Struct, array_like=True):
    stream: str
    counts: Counts = field(default_factory=Counts)
    queue: Queue = field(default_factory=Queue)
    errors: bytes = ErrorRiseDetector().state()
    alerted_ms: dict[str, int] = {}  # per kind of alert
    clock_ms: int = 0
    last_label: int = -1
