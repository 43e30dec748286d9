"""What a pretrained network must offer to serve as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np


@dataclass(frozen=True, eq=False)
class Table:
    """Rows within the network's limits, with two classes or more and a column that varies."""

    x: np.ndarray  # [rows, columns], float64, with NaN for gaps
    y: np.ndarray  # 0, 1, ... with none missing
    categorical: list[int]  # the columns that hold category codes; all others are numbers
    # Only for a network that appends, which must then scale its answers to the classes' rates in
    # so many last rows. Those before are no fair sample.
    fair_rows: int = 0


@dataclass(frozen=True, eq=False)
class Tail:
    """The rows learned after a table's, in its columns and classes."""

    x: np.ndarray
    y: np.ndarray
    visible: np.ndarray  # for each query, how many of them it may see; it never falls

    @classmethod
    def none(cls, queries: np.ndarray) -> "Tail":
        return cls(np.empty((0, queries.shape[1])), np.empty(0, int), np.zeros(len(queries), int))


class Fitted(Protocol):
    """A network's cache of one table."""

    @property
    def size_bytes(self) -> int: ...


F = TypeVar("F", bound=Fitted)


class Network(Protocol[F]):
    """Made from the settings. An answer depends on its own table and query alone, never on the
    rest of a batch. After a `MemoryError`, a smaller batch is tried."""

    max_classes: int
    max_features: int
    device: str
    cache_bytes: int  # how much of the device's memory the fitted tables may take by default

    def fit(self, tables: Sequence[Table]) -> list[F]: ...

    def predict(self, fitted: Sequence[F], queries: Sequence[np.ndarray]) -> list[np.ndarray]:
        """For each table, probabilities: [its queries, its classes]."""


@runtime_checkable
class Appending(Protocol):
    """A network that can also read on past a fitted table."""

    def predict_after(
        self, fitted: Sequence[Any], tails: Sequence[Tail], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """A tail comes whole each time. A fitted table may cache what it has read, and so grow."""
