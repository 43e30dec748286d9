"""The read-outs that use each label as soon as it comes."""

import numpy as np

from icsl_stream.memory.rows import Rows
from icsl_stream.models.builtin.gaussian_process import (
    GaussianProcess,
    feature_kernel,
    recency_kernel,
)
from icsl_stream.models.builtin.metric import Metric
from icsl_stream.models.builtin.votes import label_votes, neighbour_votes
from icsl_stream.models.protocol import Context, Queries

NEIGHBOUR_ROWS = 2000
WIDE_ROWS = 512
RECENT_ROWS = 256


class FastReadouts:
    """All that is computed once for a context, and extended as fresh rows come."""

    def __init__(self, context: Context, metric: Metric) -> None:
        self.context, self._metric = context, metric
        self._one_hot = np.eye(len(context.class_names))
        recent = context.newest(NEIGHBOUR_ROWS)
        rows = context.rows[: context.long_rows] + recent
        self._points, self._targets = metric(rows.x, rows.born), self._one_hot[rows.y]
        self._settled, self._first_recent = len(rows), context.long_rows
        self._labels_seen = recent.index[-1] + 1
        wide, narrow = (slice(-min(size, len(recent)), None) for size in (WIDE_ROWS, RECENT_ROWS))
        self.wide = GaussianProcess(feature_kernel, 0.05, self._points[wide], self._targets[wide])
        self._narrow = GaussianProcess(
            recency_kernel(metric.delay), 0.03, self._points[narrow], self._targets[narrow]
        )

    def predict(self, fresh: Rows, queries: Queries) -> list[np.ndarray]:
        """Nine arrays of class scores, each [queries, classes]."""
        self._extend(fresh)
        points = self._metric(queries.x, self._labels_seen + queries.visible)
        hidden = len(fresh) - queries.visible
        return [
            *neighbour_votes(points, self._points, self._targets, hidden, self._metric.delay),
            *label_votes(self._targets[self._first_recent :], hidden),
            self.wide.predict(points, queries.visible),
            self._narrow.predict(points, queries.visible),
        ]

    def _extend(self, fresh: Rows) -> None:
        if new := fresh[len(self._points) - self._settled :]:
            self._points += self._metric(new.x, new.born)
            self._targets = np.concatenate([self._targets, self._one_hot[new.y]])
            for process in (self.wide, self._narrow):
                process.extend(self._points[self._settled :], self._targets[self._settled :])
