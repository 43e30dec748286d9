"""`Notice`, which a monitor returns for an alert, and the wording that all alerts share."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from icsl_stream.messages.outputs import AlertKind, AlertState

NAMED_IN_TEXT = 4  # the most features or classes that a message names
NAMED_IN_FIGURES = 20  # the most that its figures list


class Notice(NamedTuple):
    """An alert or a follow-up, before the engine adds the stream and the event's id."""

    kind: AlertKind
    message: str
    figures: dict[str, Any]
    state: AlertState = "firing"


class EventMark(Struct, array_like=True, gc=False):
    """A reference to one event of a stream, by which a change is dated."""

    id: str | int | None = None  # None once it has been forgotten
    ms: int = 0  # 0 where the stream has no clock
    position: int = 0  # the number of events before it

    def forget(self, event_id: str) -> None:
        if str(self.id) == event_id:
            self.id = None

    def figures(self) -> dict[str, Any]:
        return {"since_id": self.id, "since_ms": self.ms or None}

    def __str__(self) -> str:
        """
        >>> print(EventMark("t-17", 1_800_000_000_000))
        event t-17 (2027-01-15 08:00:00 UTC)
        """
        event = "a forgotten event" if self.id is None else f"event {self.id}"
        time = str(np.datetime64(self.ms // 1000, "s")).replace("T", " ")  # of any year
        return f"{event} ({time} UTC)" if self.ms else event


def percent(share: float) -> str:
    """
    >>> [percent(share) for share in (0, 0.00021, 0.05, 0.9984, 1)]
    ['0.0%', '0.02%', '5.0%', '99.84%', '100.0%']
    """
    return f"{share:.2%}" if 0.00005 <= min(share, 1 - share) < 0.01 else f"{share:.1%}"


def from_to(before: float, now: float) -> str:
    return f"{'rose' if now > before else 'fell'} from {percent(before)} to {percent(now)}"


def listed(parts: Sequence[str], separator: str = ", ") -> str:
    """
    >>> listed("abcdef")
    'a, b, c, d, and 2 more'
    """
    more = len(parts) - NAMED_IN_TEXT
    return separator.join([*parts[:NAMED_IN_TEXT], *[f"and {more} more"] * (more > 0)])
