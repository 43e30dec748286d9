"""Batches of tables from a prior, as a network reads them."""

from typing import Literal, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from icsl_stream.models.sequence.config import MAX_FEATURES
from icsl_stream.models.sequence.encoding import Encoding
from icsl_stream.threads import one_thread
from icsl_stream.training.causal import causal_table
from icsl_stream.training.networks.recipes import TrainingStage
from icsl_stream.training.prior import drifting_stream
from icsl_stream.training.processes import log_uniform

Prior = Literal["drift", "static"]
DRIFTING_SHARES = {"drift": 0.7, "static": 0}  # the other tables come from causal models
SHORTEST_STREAM = 128  # the drifting streams need room for their changes


class TableBatch(NamedTuple):
    x: Tensor  # [tables, rows, MAX_FEATURES]
    y: Tensor  # [tables, rows]
    widths: Tensor  # [tables]: the inputs in use
    classes: Tensor  # [tables]


@one_thread
def draw_batch(randoms: list[Generator], prior: Prior, stage: TrainingStage, favours_small: bool) -> TableBatch:
    """A table for each generator."""
    x = np.zeros((len(randoms), stage.rows, MAX_FEATURES), np.float32)
    y, sizes = np.empty(x.shape[:2], int), []
    for at, random in enumerate(randoms):
        width, bias = _sizes(random, stage, favours_small)
        family = drifting_stream if random.random() < DRIFTING_SHARES[prior] else causal_table
        stream = family(random, max(stage.rows, SHORTEST_STREAM), width, bias)
        cells, y[at] = stream.x[: stage.rows, : stage.features], stream.y[: stage.rows]
        # As in serving, where more rows follow those that the encoding was fitted on.
        known = random.integers(stage.rows // 3, stage.rows + 1)
        text = np.flatnonzero(stream.is_text[: stage.features]).tolist()
        encoding = Encoding(cells[:known], text)
        width = min(encoding.width, stage.features)  # categories and gaps add inputs
        x[at, :, :width] = encoding(cells)[:, :width]
        sizes.append((width, len(bias)))
    return TableBatch(torch.from_numpy(x).half(), torch.from_numpy(y), *torch.tensor(sizes).T)


def _sizes(random: Generator, stage: TrainingStage, favours_small: bool) -> tuple[int, np.ndarray]:
    """The number of features, and how likely each class is."""
    width, classes = random.integers(2, [stage.features + 1, stage.classes + 1]).tolist()
    if favours_small:
        width = round(log_uniform(random, 2, stage.features))
        classes = 2 if random.random() < 0.35 else classes
    if classes == 2 and random.random() < 0.15:
        return width, np.array([0, -random.uniform(1, 4)])  # one rare class
    return width, random.choice([0, 0.3, 1]) * random.normal(size=classes)
