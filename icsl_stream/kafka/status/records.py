"""Reads a record of the scores topic, and checks its shape, since any program may write there."""

from typing import Annotated, Any

import orjson
from msgspec import Meta, Struct, ValidationError, convert, defstruct

from icsl_stream.kafka.reader import LAST_MS
from icsl_stream.scores.counts import Counts

HISTORY_HEADER = "history"  # of a score: the stream's packed `ScoreHistory`

Score = dict[str, Any]
TimeMs = Annotated[int, Meta(ge=0, le=LAST_MS)]
_Share = Annotated[float, Meta(ge=-1e-6, le=1 + 1e-6)] | None  # sums of shares are rounded


class _Class(Struct):
    """One class's figures in a score."""

    recall: _Share
    precision: _Share
    label_share: _Share
    predicted_share: _Share
    labels: int
    predictions: int


class _Rolling(Struct):
    """A score's figures over the stream's latest labels and predictions."""

    accuracy: _Share
    baseline_accuracy: _Share
    balanced_accuracy: _Share
    estimated_accuracy: _Share
    classes: dict[str, _Class]


class _Required(Struct):
    """The fields of a score that every release publishes."""

    stream: str
    events: int
    labels_seen: int
    pending: int
    accuracy: _Share
    first_event_ms: TimeMs | None
    last_event_ms: TimeMs | None
    last_label_ms: TimeMs | None
    rolling: _Rolling


# These are checked only where present, since each release may add counts.
_OTHER_COUNTS = sorted(set(Counts.__struct_fields__) - set(_Required.__struct_fields__))
_Score = defstruct("_Score", [(name, int, 0) for name in _OTHER_COUNTS], bases=(_Required,))


def read_score(stream: str, value: bytes) -> Score | None:
    """The score without its field `stream`, or None if the value is no score of that stream.

    >>> read_score("s", b'{"stream": "s", "events": "many"}') is None
    True
    """
    try:
        convert(score := orjson.loads(value), _Score)
    except (orjson.JSONDecodeError, ValidationError):
        return None
    return score if score.pop("stream") == stream else None
