"""What a stream's pipeline keeps of one event, and the protocol of its observers."""

from typing import Protocol

from msgspec import Struct

EventId = str | int
NO_CLASS = -1  # a null prediction, or no label yet
REMOVED_CLASS = -2  # a class that the stream no longer has
NOT_COUNTED = -1  # as `long_row`
NEVER_COUNTED = -2  # for an imported row that was selected by its class, and would skew the rates


class EventState(Struct, array_like=True, gc=False):
    """An event's features, its prediction and, once it is learned, its label.

    `StreamPipeline.predict` returns it. The caller keeps it, and hands it back with the label.
    """

    vector: bytes = b""
    texts: tuple[str, ...] = ()  # its categories' names, since the vector has only their hashes
    time_ms: int = 0  # its own time, or 0 if it has none
    position: int = 0  # how many events came before it, or -1 for an imported row
    labels_before: int = 0  # how many labels were learned before it
    last_label: int = NO_CLASS  # the latest of those, which is the baseline's prediction
    predicted: int = NO_CLASS
    confidence: float = 0.0  # the probability of `predicted`
    is_scored: bool = False  # false for a prediction in the stream's warm-up
    note: bytes = b""  # what the model wants to have back with the label
    label: int = NO_CLASS
    row: int = -1  # its index among the learned rows
    # The versions of the stream's column and class numbers that the fields above go by.
    columns_version: int = 0
    classes_version: int = 0
    has_time: bool = False  # whether `time_ms` says when it happened, and not only when it was sent
    history: bytes = b""  # its history vector as it was predicted, after its layout's version
    # Once the history has counted its label: the label's number, the slot of its class, the
    # history's clock then, and its rank among the labels of each of its keys.
    long_row: int = NOT_COUNTED
    class_slot: int = -1
    labelled_s: float = 0
    label_ranks: bytes = b""


Seen = tuple[EventId, EventState, int]  # an event's id, its state, and the stream's clock in ms


class Observer(Protocol):
    """A part that follows a stream's predictions and labels, such as its scores.

    Events come in their order and labels in theirs, cut into lists at any point. `labels_before`
    and `row` say how the two interleave. A label may have come already for an event in `answered`,
    so its `label` must not be read there.
    """

    def answered(self, events: list[Seen]) -> None: ...

    def labelled(self, labels: list[Seen]) -> None: ...

    def corrected(self, event: EventState, old_label: int, /) -> None: ...

    def keep_classes(self, kept: list[int]) -> None:
        """Only the classes of these numbers stay, and they are numbered anew from 0."""

    def save(self) -> None: ...
