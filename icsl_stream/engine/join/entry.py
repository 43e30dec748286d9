"""What the join remembers of one id."""

from enum import IntEnum
from hashlib import blake2b

from msgspec import Struct
from msgspec.msgpack import encode

from icsl_stream.engine.state.event_state import EventId, EventState
from icsl_stream.features.reader import Features
from icsl_stream.messages.inputs import Label

DIGEST_BYTES = 8


class JoinStage(IntEnum):
    """Which of its event and its label an id has had."""

    LABEL_ONLY = 0
    WAITING = 1
    LEARNED = 2
    EXPIRED = 3  # kept for one more wait, so that a late label is known as such


class JoinEntry(Struct, array_like=True, gc=False, tag="v3"):
    """An id's stage in the join, and its event. The tag is the version of the table's format."""

    stage: JoinStage
    since_ms: int = 0  # when the id's first record was routed
    page: int = 0  # of the expiry queue, where its id stands
    # Digests of the event's record and of its features. Either tells a duplicate: the first
    # whatever has become of the settings, the second however the same values are written.
    record_digest: bytes = b""
    features_digest: bytes = b""
    event: EventState | None = None
    has_whole_id: bool = False
    held: Label | None = None  # a label that came before its event, or before that was ripe
    ripening_page: int = -1  # of the ripening queue, if its id stands there
    takes_default: bool = True  # false where the lack of a label says nothing
    is_reused: bool = False  # whether the id has come with other features, and was refused
    renewed_ms: int = 0  # when its wait began again, if it did
    earlier: EventState | None = None  # a learned version of the event, which this one replaces

    @property
    def is_ripening(self) -> bool:
        return self.ripening_page >= 0

    def id(self, key: str) -> EventId:
        """As the event had it."""
        return int(key) if self.has_whole_id else key


def digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=DIGEST_BYTES).digest()


def features_digest(features: Features) -> bytes:
    """A digest of an event's values, whatever their order and however a number is written.

    >>> features_digest({"a": 1, "b": "x"}) == features_digest({"b": "x", "a": 1.0})
    True
    """
    values = {name: v if type(v) is str else v + 0.0 for name, v in features.items()}  # type: ignore[operator]
    return digest(encode(values, order="sorted"))
