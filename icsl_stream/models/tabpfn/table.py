"""A context as the table that TabPFN is fitted to."""

from hashlib import blake2b

import numpy as np
from msgspec import Struct

from icsl_stream.memory.rows import take_columns, varying_columns
from icsl_stream.messages.binary import pack
from icsl_stream.models.categories import common_categories
from icsl_stream.models.protocol import Context

MAX_CATEGORIES = 100
# TabPFN works in float32, which blurs a column that lies this many spreads away from zero.
FAR_FROM_ZERO = 1e3
# It also squares its inputs, which float32 cannot hold for much larger values.
LARGEST_VALUE = 1e15


class Table(Struct):
    x: np.ndarray
    y: np.ndarray  # 0, 1, ... with none missing
    categorical: list[int]


class Layout:
    """Numbers as they were sent, text as category codes, and classes in sorted order.

    That is how one would call `TabPFNClassifier` by hand, so the answers are the same.
    """

    def __init__(self, context: Context) -> None:
        x, is_text = context.rows.x, context.is_text
        columns = np.flatnonzero(~np.isnan(x).all(0)).tolist()
        self._categories = {
            column: common_categories(x[:, column], MAX_CATEGORIES, fewest_rows=2)
            for column in columns
            if is_text[column]
        }
        kept = [c for c in columns if not is_text[c] or len(self._categories[c])]
        self._columns = np.array(kept, int)
        self._origin = np.array([0 if is_text[c] else _origin(x[:, c]) for c in kept])

        present = np.unique(context.rows.y).tolist()
        self.classes = sorted(present, key=lambda number: _sort_key(context.class_names[number]))
        ranks = np.zeros(len(context.class_names), int)
        ranks[self.classes] = np.arange(len(self.classes))
        categorical = np.flatnonzero(is_text[self._columns]).tolist()
        self.table = Table(self.arrange(x), ranks[context.rows.y], categorical)
        self.digest = blake2b(pack(self.table), digest_size=16).digest()
        # With one class there is nothing to learn, and TabPFN refuses constant tables.
        self.is_trivial = len(self.classes) == 1 or not varying_columns(self.table.x).any()

    def arrange(self, x: np.ndarray) -> np.ndarray:
        values = take_columns(x, self._columns) - self._origin
        for place, column in enumerate(self._columns.tolist()):
            if column in self._categories:
                matches = values[:, place, None] == self._categories[column]
                values[:, place] = np.where(matches.any(1), matches.argmax(1), np.nan)
        return np.where(np.abs(values) < LARGEST_VALUE, values, np.nan)


def _origin(column: np.ndarray) -> float:
    low, median, high = np.quantile(column[~np.isnan(column)], [0.05, 0.5, 0.95])
    return float(median) if abs(median) > FAR_FROM_ZERO * (high - low) > 0 else 0.0


def _sort_key(name: str) -> tuple[float, str]:
    return int(name) if name.removeprefix("-").isdecimal() else np.inf, name
