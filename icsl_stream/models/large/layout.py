"""A sheet's columns as a network reads them."""

import numpy as np

from icsl_stream.memory.rows import take_columns
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.categories import common_categories
from icsl_stream.models.large.backend import Sheet

MAX_CATEGORIES = 100
# Networks work in float32, which blurs a column that lies this many spreads away from zero.
FAR_FROM_ZERO = 1e3
# They also square their inputs, which float32 cannot hold for much larger values.
LARGEST_VALUE = 1e15


class ColumnLayout:
    """Numbers as they were sent, and text as category codes.

    That is how one would call `TabPFNClassifier` by hand, so the answers are the same. Past
    `max_features`, the columns that tell most about the label are kept.
    """

    def __init__(self, sheet: Sheet, max_features: int) -> None:
        x, is_text = sheet.x, sheet.is_text
        columns = np.flatnonzero(~np.isnan(x).all(0)).tolist()
        self._categories = {
            column: common_categories(x[:, column], MAX_CATEGORIES, fewest_rows=2)
            for column in columns
            if is_text[column]
        }
        kept = [c for c in columns if not is_text[c] or len(self._categories[c])]
        self._columns = np.array(kept, int)
        self._origin = np.array([0 if is_text[c] else _origin(x[:, c]) for c in kept])
        if len(kept) > max_features:
            best = strongest(relevance(_ranks(self.arrange(x)), sheet.y), max_features)
            self._columns, self._origin = self._columns[best], self._origin[best]
        self.categorical = [at for at, c in enumerate(self._columns.tolist()) if is_text[c]]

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


def _ranks(x: np.ndarray) -> np.ndarray:
    """From -2 to 2, which `relevance` cuts into even bins. Gaps come last."""
    ranks = [np.sort(column).searchsorted(column) for column in x.T]
    return 4 * np.transpose(ranks) / len(x) - 2
