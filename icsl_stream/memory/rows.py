"""Labelled rows: one at a time as they are learned, and in bulk as models read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from icsl_stream.messages.columns import GAP


class Row(Struct, array_like=True, gc=False):
    index: int  # labels learned before this row's
    born: int  # labels learned before this row's event came
    label: int
    vector: bytes
    note: bytes = b""  # what the model asked to have back along with the label
    id: str | int | None = None
    texts: tuple[str, ...] = ()


@dataclass(slots=True)
class Rows:
    """Rows in the order they were learned: `x` is [rows, columns], with NaN for gaps."""

    index: np.ndarray
    born: np.ndarray
    y: np.ndarray
    x: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Rows":
        return cls(
            np.array([row.index for row in rows], np.int64),
            np.array([row.born for row in rows], np.int64),
            np.array([row.label for row in rows], np.int64),
            as_matrix([row.vector for row in rows]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.born for part in parts]),
            np.concatenate([part.y for part in parts]),
            stacked(*(part.x for part in parts)),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Rows":
        return Rows(self.index[chosen], self.born[chosen], self.y[chosen], self.x[chosen])

    def __add__(self, later: "Rows") -> "Rows":
        return Rows.joined([self, later])


def as_matrix(vectors: Sequence[bytes]) -> np.ndarray:
    """Stack vectors, filling the short ones with gaps."""
    width = max(map(len, vectors), default=0) // len(GAP)
    data = b"".join(vectors)
    if len(data) < len(vectors) * width * len(GAP):
        data = b"".join([vector + GAP * (width - len(vector) // len(GAP)) for vector in vectors])
    return np.frombuffer(data).reshape(len(vectors), width)


def stacked(*parts: np.ndarray) -> np.ndarray:
    width = max([part.shape[1] for part in parts])
    return np.concatenate([widened(part, width) for part in parts])


def take_columns(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A copy of those columns. One that `x` is too narrow to have is all gaps."""
    try:
        return x[:, columns]
    except IndexError:
        return widened(x, columns.max() + 1)[:, columns]


def varying_columns(x: np.ndarray) -> np.ndarray:
    """Per column, whether it holds two different values. Gaps do not count."""
    return np.fmax.reduce(x) > np.fmin.reduce(x)


def widened(x: np.ndarray, width: int) -> np.ndarray:
    missing = width - x.shape[1]
    return np.hstack([x, np.full((len(x), missing), np.nan)]) if missing > 0 else x
