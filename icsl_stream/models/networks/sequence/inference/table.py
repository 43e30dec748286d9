"""One table as a sequence network has read it, with its probabilities at the true class rates.

Long-term rows overstate rare classes. How far that sways a causal network depends on how much it
favours recent rows, so it is measured: reading a table also predicts each of its rows.
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax
from torch import Tensor

from icsl_stream.models.networks.loading import held_bytes
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.encoding import Encoding, members
from icsl_stream.models.networks.sequence.inference.passes import BackboneCache, Reading

ROWS = 250  # the newest, since the long-term ones sway it less and less
DOUBT = 0.5  # rows of each class


def rate_factors(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """From [members, rows, classes] to [members, 1, classes].

    >>> rate_factors(np.tile([0.9, 0.1], (1, 100, 1)), np.zeros(100, int)).round(2)
    array([[[1.11, 0.05]]])
    """
    counts = np.bincount(y, minlength=predicted.shape[2])
    return (counts + DOUBT) / (predicted.sum(1, keepdims=True) + DOUBT)


class CachedTable:
    """The table fixes the encoding, so that a row of its tail changes no earlier token."""

    def __init__(self, table: Table, count: int, *, shuffles_rows: bool) -> None:
        self._encoding = Encoding(table.x, table.categorical)
        sizes = self._encoding.width, int(table.y.max()) + 1, len(table.y)
        each = members(count, *sizes, shuffles_rows=shuffles_rows)
        self._features = np.stack([member.features for member in each])
        self._classes = np.stack([member.classes for member in each])
        self._rows = np.stack([member.rows for member in each])
        self._newest_y = table.y[len(table.y) - min(table.fair_rows, ROWS) :]
        self._first = self._latest = BackboneCache()  # after the table, and after `_tail` too
        self._tail = Tail.none(table.x)

    @property
    def size_bytes(self) -> int:
        return held_bytes([self._first, self._latest])

    def first_reading(self, table: Table) -> Reading:
        member = np.arange(len(self._rows))[:, None]
        x, y = self._inputs(table.x)[member, self._rows], self._classes[member, table.y[self._rows]]
        newest = self._rows.argsort(1)[:, len(table.y) - len(self._newest_y) :]
        return Reading(BackboneCache(), x, y, np.empty(0, int), newest)

    def has_read_table(self, cache: BackboneCache, logits: Tensor) -> None:
        self._first = self._latest = cache
        self._newest_logits = logits.clone()  # a view would keep its batch mates' alive

    def next_reading(self, tail: Tail, queries: np.ndarray) -> Reading:
        """If the tail has changed, or a query must see less of it, it is read again."""
        read = len(self._tail.y)
        if tail.visible[0] < read or not _starts_with(tail, self._tail):
            self._latest, self._tail, read = self._first, Tail.none(tail.x), 0
        x, y, follows = tail.x[read:], tail.y[read:], tail.visible - read
        # A query that is also the very next row shares its token, as all do when labels are prompt.
        is_row = follows < len(x)
        is_row[is_row] = _equal(queries[is_row], x[follows[is_row]]).all(1)
        asked = np.where(is_row, follows, len(x) + np.cumsum(~is_row) - 1)
        inputs = self._inputs(np.concatenate([x, queries[~is_row]]))
        asked = np.tile(asked, (len(inputs), 1))
        return Reading(self._latest, inputs, self._classes[:, y], follows[~is_row], asked)

    def has_read_tail(self, tail: Tail, cache: BackboneCache) -> None:
        self._tail, self._latest = tail, cache

    def probabilities(self, logits: Tensor) -> np.ndarray:
        """From [members, queries, the network's classes] to [queries, the table's classes]."""
        scores = self._by_member(logits) * self._factors
        return (scores / scores.sum(2, keepdims=True)).mean(0)

    @cached_property
    def _factors(self) -> np.ndarray:
        return rate_factors(self._by_member(self._newest_logits), self._newest_y)

    def _by_member(self, logits: Tensor) -> np.ndarray:
        own = np.take_along_axis(logits.cpu().numpy(), self._classes[:, None], axis=2)
        return softmax(own.astype(float), axis=2)

    def _inputs(self, x: np.ndarray) -> np.ndarray:
        return self._encoding(x).take(self._features, axis=1).swapaxes(0, 1)


def _starts_with(tail: Tail, start: Tail) -> bool:
    rows = len(start.y)
    return np.array_equal(tail.y[:rows], start.y) and bool(_equal(tail.x[:rows], start.x).all())


def _equal(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (a == b) | (np.isnan(a) & np.isnan(b))
