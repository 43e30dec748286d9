"""What the engine publishes: predictions, alerts, dead letters and replies.

`topics/schemas` describes the JSON of each.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from icsl_stream.constants import LabelValue
from icsl_stream.messages.headers import Headers
from icsl_stream.messages.inputs import Source

AlertKind = Literal[
    "error_rise",
    "feature_drift",
    "class_shift",
    "new_class",
    "schema_change",
    "labels_stalled",
    "labels_late",
    "waiting_cap",
    "feature_cap",
    "ids_reused",
    "model_unavailable",
    "input_lost",
    "settings_differ",
]
AlertState = Literal["firing", "resolved"]


@dataclass(slots=True)
class Alert:
    """A notice for operators that a problem has begun (`firing`) or is over (`resolved`)."""

    stream: str | None  # None, like the id, if the alert is about records that are gone
    kind: AlertKind
    id: str | int | None
    message: str
    figures: dict[str, Any]
    # A resolved alert has the same stream and `figures["episode"]` as the one that it ends.
    state: AlertState = "firing"


Status = Literal["ok", "warming_up", "fallback"]


class Neighbour(Struct, gc=False):
    """A labelled row in the memory that is near the event."""

    id: str | int
    label: LabelValue
    distance: float


class Reasons(Struct, gc=False):
    """The explanation of a prediction: similar labelled rows, and the features that mattered."""

    neighbours: list[Neighbour]  # the nearest first
    features: dict[str, float]  # by weight, the heaviest first


class Prediction(Struct, gc=False, omit_defaults=True):
    """The predicted class of an event, and the probability of each class."""

    stream: str
    id: str | int
    status: Status
    label: LabelValue | None
    probabilities: dict[str, float]
    model: str
    labels_seen: int
    reasons: Reasons | None = None


@dataclass(slots=True)
class DeadLetter:
    """A record that was refused, and the reason."""

    source: Source | None  # None for a record that did not come from Kafka
    reason: str


@dataclass(slots=True)
class Reply:
    """The answer to a memory command."""

    request: str  # the `request` of the command
    body: dict[str, Any]


@dataclass
class Outputs:
    """Everything that one step of the engine has produced, for the caller to publish."""

    predictions: list[Prediction] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    has_erased: bool = False  # whether state was deleted that must be removed from every copy too
    # The source records of the predicted events that have headers to pass on, by stream and id.
    traced: dict[tuple[str, str | int], Source] = field(default_factory=dict)


# The headers that we add to a dead letter.
DEAD_LETTER_HEADERS = ("source_topic", "source_partition", "source_offset", "reason")
ORIGIN = "icsl-origin"  # on a dead letter that is sent again: the topic that it first came from
_ESCAPE = "source_header."  # the prefix for a record's own header that has the name of one of ours


def dead_letter_headers(source: Source, reason: str) -> dict[str, str | bytes | None]:
    """The headers of a dead letter: where the record was, why it was refused, and its own."""
    ours = source.topic, source.partition, source.offset, reason
    return dict(zip(DEAD_LETTER_HEADERS, map(str, ours), strict=True)) | {
        _ESCAPE + name if name in DEAD_LETTER_HEADERS or name.startswith(_ESCAPE) else name: value
        for name, value in source.headers or ()
    }


def original_headers(headers: Headers) -> dict[str, bytes | None]:
    """The record's own headers, from those of its dead letter.

    >>> source = Source("t", 0, 7, 1, None, b"", [("reason", b"10.4")])
    >>> letter = dead_letter_headers(source, "not JSON")
    >>> letter["reason"], original_headers(list(letter.items()))
    ('not JSON', {'reason': b'10.4'})
    """
    return {
        name.removeprefix(_ESCAPE): value
        for name, value in headers
        if name not in DEAD_LETTER_HEADERS
    }
