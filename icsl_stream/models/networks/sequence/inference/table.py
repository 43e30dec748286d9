"""One table as a sequence network has cached it, and the correction of its class rates.

The long-term rows overstate rare classes. How far that biases a causal network depends on how much
it favours recent rows, so the bias is measured: reading a table also predicts its newest rows, and
those predictions are compared with their labels.
"""

from functools import cached_property

import numpy as np
from scipy.special import softmax
from torch import Tensor

from icsl_stream.models.networks.loading import held_bytes
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.encoding import Encoding, members
from icsl_stream.models.networks.sequence.inference.passes import BackboneCache, PassInput

MEASURED_ROWS = 250  # the bias is measured on the newest rows only, since it fades along the table
PSEUDO_COUNT = 0.5  # a pseudo-count for each class, which keeps the factors near 1 for few rows


def rate_factors(predicted: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each member and class, the true count of the class over its predicted count.

    `predicted` is [members, rows, classes] and `y` is [rows]. The result is [members, 1, classes].

    >>> rate_factors(np.tile([0.9, 0.1], (1, 100, 1)), np.zeros(100, int)).round(2)
    array([[[1.11, 0.05]]])
    """
    counts = np.bincount(y, minlength=predicted.shape[2])
    return (counts + PSEUDO_COUNT) / (predicted.sum(1, keepdims=True) + PSEUDO_COUNT)


class CachedTable:
    """A fitted table: its encoding, its members' orders, and the backbone's caches.

    The encoding is fitted on the table alone, so that a row of the tail changes no earlier token.
    """

    def __init__(self, table: Table, count: int, *, shuffles_rows: bool) -> None:
        self._encoding = Encoding(table.x, table.categorical)
        sizes = self._encoding.width, int(table.y.max()) + 1, len(table.y)
        each = members(count, *sizes, shuffles_rows=shuffles_rows)
        self._features = np.stack([member.features for member in each])
        self._classes = np.stack([member.classes for member in each])
        self._rows = np.stack([member.rows for member in each])
        self._newest_y = table.y[len(table.y) - min(table.fair_rows, MEASURED_ROWS) :]
        # The cache after the table's rows, and the cache after those of `_tail` too.
        self._first = self._latest = BackboneCache()
        self._tail = Tail.none(table.x)

    @property
    def size_bytes(self) -> int:
        return held_bytes([self._first, self._latest])

    def table_input(self, table: Table) -> PassInput:
        """The input that reads the table's rows, in each member's order."""
        member = np.arange(len(self._rows))[:, None]
        x = self._inputs(table.x)[member, self._rows]
        y = self._classes[member, table.y[self._rows]]
        newest = self._rows.argsort(1)[:, len(table.y) - len(self._newest_y) :]
        return PassInput(BackboneCache(), x, y, np.empty(0, int), newest)

    def store_table_result(self, cache: BackboneCache, logits: Tensor) -> None:
        """Keep the result of the first pass."""
        self._first = self._latest = cache
        self._newest_logits = logits.clone()  # a view would keep the whole batch's logits alive

    def tail_input(self, tail: Tail, queries: np.ndarray) -> PassInput:
        """The input that reads the new rows of the tail, and predicts the queries.

        If the tail has changed, or a query must see less of it than is cached, all of it is read
        again.
        """
        read = len(self._tail.y)
        if tail.visible[0] < read or not _starts_with(tail, self._tail):
            self._latest = self._first
            self._tail = Tail.none(tail.x)
            read = 0
        x = tail.x[read:]
        y = tail.y[read:]
        follows = tail.visible - read
        # A query that is also the very next row shares its token, as all do when labels are prompt.
        is_row = follows < len(x)
        is_row[is_row] = _equal(queries[is_row], x[follows[is_row]]).all(1)
        asked = np.where(is_row, follows, len(x) + np.cumsum(~is_row) - 1)
        inputs = self._inputs(np.concatenate([x, queries[~is_row]]))
        asked = np.tile(asked, (len(inputs), 1))
        return PassInput(self._latest, inputs, self._classes[:, y], follows[~is_row], asked)

    def store_tail_result(self, tail: Tail, cache: BackboneCache) -> None:
        """Keep the cache that now includes this tail."""
        self._tail = tail
        self._latest = cache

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
