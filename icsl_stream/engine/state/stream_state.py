"""The small part of a stream's state that changes with every record."""

from msgspec import Struct, field

from icsl_stream.drift.label_block import LabelBlock
from icsl_stream.drift.label_flow import LabelFlow
from icsl_stream.drift.new_classes import NewClasses
from icsl_stream.engine.join.expiry_queue import QueuePosition
from icsl_stream.engine.join.ripening import RipeningState
from icsl_stream.engine.state.event_state import NO_CLASS
from icsl_stream.scores.counts import Counts


class StreamState(Struct, array_like=True, tag=3):
    """A stream's counts, clocks and queues. The tag is the version of the table's format."""

    stream: str
    counts: Counts = field(default_factory=Counts)
    clock_ms: int = 0  # the latest time of its records, and of the ticks before them
    tick_ms: int = 0  # the latest tick that it has caught up with
    arrived_ms: int = 0  # when its latest record was routed
    queue: QueuePosition = field(default_factory=QueuePosition)  # of its ids, by expiry
    ripening: RipeningState | None = None  # while it has a `default_label`
    alerted_ms: dict[str, int] = {}  # per kind of alert
    last_label: int = NO_CLASS
    encoded: int = 0  # the events and imported rows that its feature stage has counted
    has_rows: bool = False
    label_block: LabelBlock = field(default_factory=LabelBlock)
    label_flow: LabelFlow = field(default_factory=LabelFlow)
    new_classes: NewClasses = field(default_factory=NewClasses)

    @property
    def is_empty(self) -> bool:
        """Whether it has no rows, and no event or label that waits."""
        return not (self.has_rows or self.counts.pending or self.counts.early_labels)
