"""What the engine publishes. `topics/schemas` describes the JSON of each."""

from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

from icsl_stream.messages.alerts import Alert
from icsl_stream.messages.inputs import Source
from icsl_stream.messages.labels import LabelValue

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
