"""What the engine tells the people who run a stream. docs/alerts.md describes each kind."""

from dataclasses import dataclass
from typing import Any, Literal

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
