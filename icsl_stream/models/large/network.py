"""What a pretrained network must offer to serve as a model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np


@dataclass(frozen=True, eq=False)
class Table:
    """Rows within the network's limits, with two classes or more and a column that varies."""

    x: np.ndarray  # [rows, columns], float64, with NaN for gaps
    y: np.ndarray  # 0, 1, ... with none missing
    categorical: list[int]  # the columns that hold category codes; all others are numbers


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
