"""Stand-ins for pretrained networks, which cost next to nothing."""

from typing import NamedTuple

import numpy as np

from harness.driver import Driver
from icsl_stream.models.factory import model_factory
from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.runner import Runner


class FittedTable(NamedTuple):
    table: Table
    size_bytes: int


class Shares:
    """What a calibrated network says when the features tell it nothing."""

    max_classes, max_features, device, cache_bytes = 10, 500, "cpu", 1 << 30

    def __init__(self, settings=None):
        pass

    def fit(self, tables):
        for table in tables:
            assert 2 <= len(set(table.y)) == table.y.max() + 1 <= self.max_classes
            assert table.x.shape[1] <= self.max_features
        return [FittedTable(table, 100 * table.x.nbytes) for table in tables]

    def predict(self, fitted, queries):
        return [self.answer(fit.table, x) for fit, x in zip(fitted, queries, strict=True)]

    def answer(self, table, x):
        return np.tile(np.bincount(table.y) / len(table.y), (len(x), 1))


class Neighbours(Shares):
    def answer(self, table, x):
        distances = np.nansum((x[:, None] - table.x) ** 2, 2)
        near = (distances.min(1, keepdims=True) + 1e-3) / (distances + 1e-3)
        votes = near**4 @ np.eye(table.y.max() + 1)[table.y] + 1e-9
        return votes / votes.sum(1, keepdims=True)


class AppendingNeighbours(Neighbours):
    def __init__(self):
        self.seen = []  # for each query, the first column of its rows

    def predict_after(self, fitted, tails, queries):
        return [
            np.vstack(
                [self._after(fit.table, tail, *each) for each in zip(tail.visible, x, strict=True)]
            )
            for fit, tail, x in zip(fitted, tails, queries, strict=True)
        ]

    def _after(self, table, tail, seen, query):
        x, y = np.vstack([table.x, tail.x[:seen]]), np.append(table.y, tail.y[:seen])
        self.seen.append(x[:, 0].tolist())
        return self.answer(Table(x, y, []), query[None])


def driver_of(network, budget_bytes=None, **settings):
    runner = Runner("tabpfn", network, budget_bytes)
    driver = Driver(model_factory(lambda _: runner), **{"model": "tabpfn"} | settings)
    driver.runner = runner
    return driver
