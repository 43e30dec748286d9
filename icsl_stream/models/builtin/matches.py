"""Finds pairs of columns whose agreement says something, like billing and shipping country."""

import numpy as np

from icsl_stream.memory.samples import spaced
from icsl_stream.models.builtin.geometry import relevance, strongest
from icsl_stream.models.builtin.sampling import whole_number_kinds

SAMPLE_ROWS = 128
MAX_COLUMNS = 32
MAX_CANDIDATES = 64
MAX_PAIRS = 6
LEAST_RELEVANCE = 0.015


def telling_pairs(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[2, pairs] of columns. No distance between rows could express that two of them are equal."""
    sample = spaced(x, SAMPLE_ROWS)
    columns = np.flatnonzero(whole_number_kinds(sample) > 2)[:MAX_COLUMNS]
    values = np.where(sample == 0, np.nan, sample)[:, columns].T  # two zeros are just sparse data
    shares = np.triu((values[:, None] == values).mean(2), 1)
    pairs = columns[np.argwhere((shares > 0.02) & (shares < 0.995))[:MAX_CANDIDATES].T]
    if not pairs.size:
        return pairs
    worth = relevance((x[:, pairs[0]] == x[:, pairs[1]]).astype(np.float32), y)
    best = strongest(worth, MAX_PAIRS)
    return pairs[:, best[worth[best] > LEAST_RELEVANCE]]
