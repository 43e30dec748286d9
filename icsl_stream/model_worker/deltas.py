"""Sends a stream's context as its difference from an earlier version, since few rows change."""

from collections import defaultdict
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from icsl_stream.models.networks.backend import ContextSnapshot

NEW = -1  # in `sources`: the row is not in the earlier version
MAX_CONTEXT_BYTES = 256 << 20


class ContextDelta(Struct):
    """A version of a context, given as the rows kept from an earlier one and the rows added.

    >>> old = ContextSnapshot(np.array([[1.0], [2.0]]), np.array([0, 1]), [False], ["a", "b"])
    >>> new = ContextSnapshot(np.array([[2.0], [3.0]]), np.array([1, 1]), [False], ["a", "b"])
    >>> change = ContextDelta.between(old, new)
    >>> change.sources.tolist(), change.x.tolist(), change.applied_to(old).version == new.version
    ([1, -1], [[3.0]], True)
    """

    base: bytes | None  # the earlier version; None if all rows are new
    sources: np.ndarray  # for each row, its index in that version, or NEW
    x: np.ndarray  # the new rows
    y: np.ndarray  # their labels
    is_text: list[bool]
    class_names: Annotated[list[str], Meta(max_length=1000)]
    fair_rows: Annotated[int, Meta(ge=0)] = 0

    @classmethod
    def between(cls, old: ContextSnapshot | None, new: ContextSnapshot) -> "ContextDelta":
        places = defaultdict(list)
        for place, row in enumerate(_contents(old) if old else []):
            places[row].append(place)
        found = [places[row].pop() if places[row] else NEW for row in _contents(new)]
        sources = np.array(found, np.int32)
        base = old.version if old and (sources != NEW).any() else None
        added = sources == NEW
        x = new.x[added]
        y = new.y[added]
        return cls(base, sources, x, y, new.is_text, new.class_names, new.fair_rows)

    def applied_to(self, old: ContextSnapshot | None) -> ContextSnapshot:
        """The new version, given the base `old`. An inconsistent delta is a `ValueError`."""
        self._check(len(old.y) if old else 0)
        x = np.empty((len(self.sources), len(self.is_text)))
        y = np.empty(len(self.sources), np.int64)
        added = self.sources == NEW
        x[added] = self.x
        y[added] = self.y
        if old:
            x[~added] = old.x[self.sources[~added]]
            y[~added] = old.y[self.sources[~added]]
        if not 0 <= y.min() <= y.max() < len(self.class_names):
            raise ValueError("a label is not among the classes")
        return ContextSnapshot(x, y, self.is_text, self.class_names, self.fair_rows)

    def _check(self, old_rows: int) -> None:
        sources = self.sources
        width = len(self.is_text)
        if (sources.dtype, self.x.dtype, self.y.dtype) != (np.int32, np.float64, np.int64):
            raise ValueError("an array has the wrong type")
        added = int((sources == NEW).sum())
        kept = sources[sources != NEW]
        if (sources.ndim, self.x.shape, self.y.shape) != (1, (added, width), (added,)):
            raise ValueError("an array has the wrong shape")
        if not len(sources) or len(kept) > old_rows or ((kept < 0) | (kept >= old_rows)).any():
            raise ValueError("the rows do not fit the earlier version")
        if self.fair_rows > len(sources):
            raise ValueError("there are fewer rows than fair ones")
        if 8 * len(sources) * width > MAX_CONTEXT_BYTES:
            raise ValueError(f"a context is larger than {MAX_CONTEXT_BYTES >> 20} MB")


def _contents(snapshot: ContextSnapshot) -> list[tuple[bytes, int]]:
    return list(zip((row.tobytes() for row in snapshot.x), snapshot.y.tolist(), strict=True))
