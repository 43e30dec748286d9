"""The small part of a stream's state that changes with every record."""

from msgspec import Struct, field

from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.label_flow import LabelFlow
from icsl_stream.drift.new_classes import NewClasses
from icsl_stream.engine.tickets import Queue
from icsl_stream.scores.counts import Counts


class Head(Struct, array_like=True):
    stream: str
    counts: Counts = field(default_factory=Counts)
    queue: Queue = field(default_factory=Queue)
    errors: bytes = b""  # unused: it holds the place of a field that stored heads have
    alerted_ms: dict[str, int] = {}  # per kind of alert
    clock_ms: int = 0
    last_label: int = -1
    label_block: LabelBlock = field(default_factory=LabelBlock)
    label_flow: LabelFlow = field(default_factory=LabelFlow)
    new_classes: NewClasses = field(default_factory=NewClasses)
