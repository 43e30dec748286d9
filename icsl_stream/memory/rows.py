"""Labelled rows: one at a time as they are learned, and in bulk as models read them."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from icsl_stream.features.columns import GAP


class Growing:
    """
    >>> numbers = Growing(np.arange(4))
    >>> numbers.append(np.array([7]))
    array([0, 1, 2, 3, 7])
    >>> numbers.remove([1, 2])
    >>> numbers.all
    array([0, 3, 7])
    """

    def __init__(self, first: np.ndarray) -> None:
        self.all = self._room = first

    def append(self, rows: np.ndarray) -> np.ndarray:
        size, end = len(self.all), len(self.all) + len(rows)
        if end > len(self._room):
            self._room = np.empty((end + end // 4 + 8, *self.all.shape[1:]), self.all.dtype)
            self._room[:size] = self.all
        self._room[size:end] = rows
        self.all = self._room[:end]
        return self.all

    def remove(self, places: list[int]) -> None:
        """Moves only the rows before the last of `places`, and so spoils earlier views."""
        count, end = len(places), max(places) + 1
        self.all[count:end] = np.delete(self.all[:end], places, axis=0)
        self.all, self._room = self.all[count:], self._room[count:]


class Row(Struct, array_like=True, gc=False):
    index: int  # labels learned before this row's
    labels_before: int  # labels learned before this row's event came
    label: int
    vector: bytes
    note: bytes = b""  # what the model asked to have back along with the label
    id: str | int | None = None
    texts: tuple[str, ...] = ()


class Rows(Struct, eq=False, rename={"labels_before": "born"}):  # as it is stored
    """Rows in the order they were learned: `x` is [rows, columns], with NaN for gaps."""

    index: np.ndarray
    labels_before: np.ndarray
    y: np.ndarray
    x: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Rows":
        return cls(
            np.array([row.index for row in rows], np.int64),
            np.array([row.labels_before for row in rows], np.int64),
            np.array([row.label for row in rows], np.int64),
            as_matrix([row.vector for row in rows]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Rows"]) -> "Rows":
        return cls(
            np.concatenate([part.index for part in parts]),
            np.concatenate([part.labels_before for part in parts]),
            np.concatenate([part.y for part in parts]),
            stacked(*(part.x for part in parts)),
        )

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, chosen: slice | np.ndarray) -> "Rows":
        return Rows(self.index[chosen], self.labels_before[chosen], self.y[chosen], self.x[chosen])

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
