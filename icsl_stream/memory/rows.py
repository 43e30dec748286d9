"""Labelled rows, singly (`Row`) and as arrays (`Rows`), and helpers for their feature matrices.

A stream can gain columns at any time, so older rows may be narrower than newer ones. The helpers
fill the difference with NaN, which stands for a missing value.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from icsl_stream.features.columns import GAP


class GrowingArray:
    """A NumPy array with spare capacity, so that appending rows is cheap. `all` holds the rows.

    >>> numbers = GrowingArray(np.arange(4))
    >>> numbers.append(np.array([7]))
    array([0, 1, 2, 3, 7])
    >>> numbers.remove([1, 2])
    >>> numbers.all
    array([0, 3, 7])
    """

    def __init__(self, first: np.ndarray) -> None:
        self.all = self._buffer = first

    def append(self, rows: np.ndarray) -> np.ndarray:
        size = len(self.all)
        end = len(self.all) + len(rows)
        if end > len(self._buffer):
            self._buffer = np.empty((end + end // 4 + 8, *self.all.shape[1:]), self.all.dtype)
            self._buffer[:size] = self.all
        self._buffer[size:end] = rows
        self.all = self._buffer[:end]
        return self.all

    def remove(self, positions: list[int]) -> None:
        """Remove the rows at these positions. Earlier views of `all` are no longer valid.

        Only the rows before the last position are moved, so removing old rows is cheap.
        """
        count = len(positions)
        end = max(positions) + 1
        self.all[count:end] = np.delete(self.all[:end], positions, axis=0)
        self.all = self.all[count:]
        self._buffer = self._buffer[count:]


class Row(Struct, array_like=True, gc=False):
    """One labelled event, as it is learned and stored."""

    index: int  # how many labels the stream had learned before this row's
    labels_before: int  # how many it had learned when this row's event arrived
    label: int  # the number of its class
    vector: bytes  # its features, from `Columns.encode`
    note: bytes = b""  # what the model kept from its prediction, to learn from along with the label
    id: str | int = ""
    texts: tuple[str, ...] = ()  # the text behind the vector's hashed categories
    time_ms: int = 0  # its event's, or 0 if that had none
    history: bytes = b""  # as in `EventState`, and only where a network may be shown it


class Rows(Struct, eq=False, rename={"labels_before": "born"}):  # the field's stored name
    """Labelled rows in the order in which they were learned, with an array for each field.

    `x` is [rows, columns], with NaN for missing values. The other arrays are [rows].
    """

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
    """Stack encoded vectors as [rows, columns], filling the short ones with NaN."""
    width = max(map(len, vectors), default=0) // len(GAP)
    data = bytearray().join(vectors)  # so that the matrix is writable, as compiled code needs
    if len(data) < len(vectors) * width * len(GAP):
        data = bytearray().join([each + GAP * (width - len(each) // len(GAP)) for each in vectors])
    return np.frombuffer(data).reshape(len(vectors), width)


def stacked(*parts: np.ndarray) -> np.ndarray:
    """Concatenate matrices, each widened to the widest."""
    width = max([part.shape[1] for part in parts])
    return np.concatenate([widened(part, width) for part in parts])


def take_columns(x: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """A copy of these columns. A column that `x` is too narrow to have is all NaN."""
    try:
        return x.take(columns, 1)
    except IndexError:
        return widened(x, columns.max() + 1).take(columns, 1)


def varying_columns(x: np.ndarray) -> np.ndarray:
    """For each column, whether it holds two different values other than NaN."""
    return np.fmax.reduce(x) > np.fmin.reduce(x)


def widened(x: np.ndarray, width: int) -> np.ndarray:
    """`x` with columns of NaN added, if it has fewer than `width`."""
    missing = width - x.shape[1]
    return np.hstack([x, np.full((len(x), missing), np.nan)]) if missing > 0 else x
