"""What a stream asks of whatever runs the network: this process, or a model worker."""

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
class Sheet:
    """One version of a stream's context. It never changes."""

    x: np.ndarray
    y: np.ndarray
    is_text: list[bool]
    class_names: list[str]
    fair_rows: int = 0  # as in a table

    @classmethod
    def of(cls, context: Context, fair_rows: int = 0) -> "Sheet":
        x = context.rows.x.copy()  # the memory reuses its arrays
        is_text = context.is_text[: x.shape[1]].tolist()
        return cls(x, context.rows.y.copy(), is_text, context.class_names, fair_rows)

    @cached_property
    def version(self) -> bytes:
        content = pack((self.x, self.y, self.is_text, self.class_names, self.fair_rows))
        return blake2b(content, digest_size=16).digest()


@dataclass(frozen=True, eq=False)
class Fresh:
    """The rows learned since a sheet was made, for a network that appends them to its cache."""

    rows: Sheet  # at least one, with that sheet's columns and classes
    visible: np.ndarray  # for each query, how many of them it may see; it never falls
    earlier: Sheet | None = None  # the last ones that were answered from, with that sheet


@dataclass(frozen=True, eq=False)
class Question:
    stream: str
    sheet: Sheet
    x: np.ndarray
    earlier: Sheet | None = None  # the last one that was answered from
    fresh: Fresh | None = None

    def part(self, queries: slice) -> "Question":
        fresh = self.fresh and replace(self.fresh, visible=self.fresh.visible[queries])
        return replace(self, x=self.x[queries], fresh=fresh)


Reply = np.ndarray | ModelUnavailableError  # probabilities, [queries, the sheet's class names]


class Backend(Protocol):
    def answer(self, questions: Sequence[Question]) -> list[Reply]: ...

    def forget(self, stream: str) -> None:
        """Drop all that is cached of the stream."""
