"""Random tables to try the pretrained networks on."""

import numpy as np

from icsl_stream.models.networks.protocol import Table


def numbers_table(rows, columns=3, classes=3, queries=6, seed=0):
    """A table and its queries."""
    x = np.random.default_rng(seed).normal(size=(rows + queries, columns))
    return Table(x[:rows], np.arange(rows) % classes, []), x[rows:]


def awkward_table(rows, seed=0):
    """Every kind of column that preprocessing treats apart, with repeated rows, gaps, and queries
    that hold what the context lacks."""
    random = np.random.default_rng(seed)
    size = rows + 8
    columns = {
        "number": random.normal(size=size),
        "many categories": random.integers(45, size=size),
        "constant": np.full(size, 0.1),
        "few categories": 3 * random.integers(3, size=size),
        "flag": random.integers(2, size=size),
        "few categories with gaps": random.choice([0, 1, np.nan], size),
        "empty": np.full(size, np.nan),
        "outliers": random.lognormal(0, 5, size),
        "gaps": np.where(random.random(size) < 0.2, np.nan, random.normal(size=size).round(1)),
        "constant with gaps": random.choice([2, np.nan], size),
    }
    x = np.column_stack(list(columns.values()))
    x[rows // 2 : rows // 2 + 3] = x[0]
    x[-3:] = np.array([[77], [np.nan], [-1e9]])
    categorical = [place for place, name in enumerate(columns) if "categories" in name]
    return Table(x[:rows], random.permutation(np.arange(rows) % 4), categorical), x[rows:]
