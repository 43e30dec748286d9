"""The protocol that a network implements to serve as a model, whether ours or a user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np


@dataclass(frozen=True, eq=False)
class Table:
    """The labelled rows that a network is fitted to.

    They are within its limits, and have at least two classes and a column that varies.
    """

    x: np.ndarray  # [rows, columns], float64, with NaN for missing values
    y: np.ndarray  # [rows]: the classes 0, 1, ..., each of which occurs
    categorical: list[int]  # the columns that hold category codes; all others are numbers
    # Set only for an `Appending` network. The last `fair_rows` rows are an unbiased sample of the
    # classes, and those before them are not. The network must scale its probabilities to the class
    # rates in those last rows.
    fair_rows: int = 0


@dataclass(frozen=True, eq=False)
class Tail:
    """The rows learned after those of a table, with the same columns and class numbers."""

    x: np.ndarray  # [rows, columns]
    y: np.ndarray  # [rows]
    visible: np.ndarray  # [queries]: how many of the rows each query may see; it never falls

    @classmethod
    def none(cls, queries: np.ndarray) -> "Tail":
        """A tail of no rows, for these queries."""
        return cls(np.empty((0, queries.shape[1])), np.empty(0, int), np.zeros(len(queries), int))


class Fitted(Protocol):
    """Whatever a network keeps from fitting one table. It need only tell its size."""

    @property
    def size_bytes(self) -> int: ...


F = TypeVar("F", bound=Fitted)


class Network(Protocol[F]):
    """A classifier that fits many small tables, and predicts from each.

    Its constructor is called with the `Settings`. An answer must depend only on its own table and
    query, and never on the rest of the batch. If a method raises `MemoryError`, it is called again
    with a smaller batch.
    """

    max_classes: int
    max_features: int
    device: str
    cache_bytes: int  # how much of the device's memory the fitted tables may take by default

    def fit(self, tables: Sequence[Table]) -> list[F]: ...

    def predict(self, fitted: Sequence[F], queries: Sequence[np.ndarray]) -> list[np.ndarray]:
        """From each table's queries [queries, columns] to probabilities [queries, classes]."""


@runtime_checkable
class Appending(Protocol):
    """A network that can add rows to a fitted table without fitting it again."""

    def predict_after(
        self, fitted: Sequence[Any], tails: Sequence[Tail], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """Like `predict`, but each query also sees its part of its table's tail.

        Each call gets the whole tail so far. A fitted table may cache what it has read of it, and
        so grow in size.
        """
