"""The requests that a stream sends to its backend, which runs the network here or remotely."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from typing import Protocol

import numpy as np

from icsl_stream.errors import ModelUnavailableError
from icsl_stream.messages.binary import pack
from icsl_stream.models.protocol import Context


@dataclass(frozen=True, eq=False)
class ContextSnapshot:
    """An immutable snapshot of a stream's context: the rows that a network is fitted to."""

    x: np.ndarray  # [rows, columns]
    y: np.ndarray  # [rows], as positions in `class_names`
    is_text: list[bool]  # [columns]
    class_names: list[str]
    fair_rows: int = 0  # see `Table.fair_rows`

    @classmethod
    def of(cls, context: Context, fair_rows: int = 0) -> "ContextSnapshot":
        x = context.rows.x.copy()  # the memory reuses its arrays
        is_text = context.is_text[: x.shape[1]].tolist()
        return cls(x, context.rows.y.copy(), is_text, context.class_names, fair_rows)

    @cached_property
    def version(self) -> bytes:
        """A digest of the content, which is the key of the caches."""
        content = pack((self.x, self.y, self.is_text, self.class_names, self.fair_rows))
        return blake2b(content, digest_size=16).digest()


@dataclass(frozen=True, eq=False)
class FreshRows:
    """The rows learned since a snapshot was taken, for a network that appends to its cache."""

    rows: ContextSnapshot  # at least one, with the snapshot's columns and classes
    visible: np.ndarray  # [queries]: how many of the rows each query may see; it never falls
    # The rows of the last request with the same snapshot, so that only the difference need be sent.
    earlier: ContextSnapshot | None = None


@dataclass(frozen=True, eq=False)
class PredictRequest:
    """A request to predict some events of one stream from a snapshot of its context."""

    stream: str
    snapshot: ContextSnapshot
    x: np.ndarray  # [queries, columns]
    # The snapshot of the last request, so that only the difference need be sent.
    earlier: ContextSnapshot | None = None
    fresh: FreshRows | None = None

    def part(self, queries: slice) -> "PredictRequest":
        """The same request for only some of its queries."""
        fresh = self.fresh and replace(self.fresh, visible=self.fresh.visible[queries])
        return replace(self, x=self.x[queries], fresh=fresh)


# Probabilities [queries, classes], or why there are none.
PredictReply = np.ndarray | ModelUnavailableError


class Backend(Protocol):
    """What runs a network: a `Runner` in this process, or the client of a model worker."""

    def answer(self, questions: Sequence[PredictRequest]) -> list[PredictReply]: ...

    def forget(self, stream: str) -> None:
        """Drop all that is cached of the stream."""
