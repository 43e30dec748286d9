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
    stream: str | None  # None, like the id, where the records that it is about are gone
    kind: AlertKind
    id: str | int | None
    message: str
    figures: dict[str, Any]
    state: AlertState = "firing"  # a follow-up has the stream and `figures["episode"]` of its alert


Status = Literal["ok", "warming_up", "fallback"]


class Neighbour(Struct, gc=False):
    id: str | int | None  # None for a row that was learned without one
    label: LabelValue
    distance: float


class Reasons(Struct, gc=False):
    neighbours: list[Neighbour]  # the nearest first
    features: dict[str, float]  # by weight, the heaviest first


class Prediction(Struct, gc=False, omit_defaults=True):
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
    source: Source | None  # None for a record that did not come from Kafka
    reason: str


@dataclass(slots=True)
class Reply:
    request: str  # the command's
    body: dict[str, Any]


@dataclass
class Outputs:
    predictions: list[Prediction] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    has_erased: bool = False  # whether state was deleted that must leave every copy too
    # By stream and id, the events behind the predictions, where they have headers to pass on.
    traced: dict[tuple[str, str | int], Source] = field(default_factory=dict)


OURS = ("source_topic", "source_partition", "source_offset", "reason")
ORIGIN = "icsl-origin"  # on one that is sent again: the topic that it first came from
_ESCAPE = "source_header."  # before a name of the record's that would pass for one of ours


def letter_headers(source: Source, reason: str) -> dict[str, str | bytes | None]:
    ours = source.topic, source.partition, source.offset, reason
    return dict(zip(OURS, map(str, ours), strict=True)) | {
        _ESCAPE + name if name in OURS or name.startswith(_ESCAPE) else name: value
        for name, value in source.headers or ()
    }


def original_headers(headers: Headers) -> dict[str, bytes | None]:
    """
    >>> letter = letter_headers(Source("t", 0, 7, 1, None, b"", [("reason", b"10.4")]), "not JSON")
    >>> letter["reason"], original_headers(list(letter.items()))
    ('not JSON', {'reason': b'10.4'})
    """
    return {name.removeprefix(_ESCAPE): value for name, value in headers if name not in OURS}
