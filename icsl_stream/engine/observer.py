"""What those who watch a stream are told."""

from typing import Protocol

from icsl_stream.engine.ledger import Entry

Seen = tuple[str | int, Entry, int]  # an event's id, its entry, and the stream's clock in ms


class Observer(Protocol):
    """Events come in their order and labels in theirs, cut into lists at any point.

    `Entry.born` and `Entry.row` say how the two interleave. A label may have come already for an
    event in `answered`, so its `label` must not be read there.
    """

    def answered(self, events: list[Seen]) -> None: ...

    def labelled(self, labels: list[Seen]) -> None: ...

    def corrected(self, entry: Entry, old_label: int) -> None: ...

    def save(self) -> None: ...
