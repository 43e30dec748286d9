"""Draws training batches from a prior. Each depends only on the seed and the step.

So a run that is resumed sees the same batches as one that was never stopped.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES
from icsl_stream.models.networks.sequence.encoding import Encoding
from icsl_stream.threads import one_thread
from icsl_stream.training.networks.distributed import ProcessGroup
from icsl_stream.training.networks.job import Job, Prior
from icsl_stream.training.networks.recipes import TrainingStage
from icsl_stream.training.priors.causal import causal_table
from icsl_stream.training.priors.processes import log_uniform
from icsl_stream.training.priors.streams import drifting_stream

DRIFTING_SHARES = {"drift": 0.7, "static": 0}  # the other tables come from causal models
SHORTEST_STREAM = 128  # the drifting streams need room for their changes


class TableBatch(NamedTuple):
    """The encoded tables of one training step."""

    x: Tensor  # [tables, rows, MAX_FEATURES]
    y: Tensor  # [tables, rows]
    widths: Tensor  # [tables]: how many inputs are in use
    classes: Tensor  # [tables]: how many classes there are


@one_thread
def draw_batch(
    randoms: list[Generator], prior: Prior, stage: TrainingStage, favours_small: bool
) -> TableBatch:
    """Draws and encodes one table with each random generator."""
    x = np.zeros((len(randoms), stage.rows, MAX_FEATURES), np.float32)
    y = np.empty(x.shape[:2], int)
    sizes = []
    for at, random in enumerate(randoms):
        width, bias = _sizes(random, stage, favours_small)
        family = drifting_stream if random.random() < DRIFTING_SHARES[prior] else causal_table
        stream = family(random, max(stage.rows, SHORTEST_STREAM), width, bias)
        cells = stream.x[: stage.rows, : stage.features]
        y[at] = stream.y[: stage.rows]
        # As in serving, where more rows follow those that the encoding was fitted on.
        known = random.integers(stage.rows // 3, stage.rows + 1)
        text = np.flatnonzero(stream.is_text[: stage.features]).tolist()
        encoding = Encoding(cells[:known], text)
        width = min(encoding.width, stage.features)  # categories and gaps add inputs
        x[at, :, :width] = encoding(cells)[:, :width]
        sizes.append((width, len(bias)))
    return TableBatch(torch.from_numpy(x).half(), torch.from_numpy(y), *torch.tensor(sizes).T)


def _sizes(random: Generator, stage: TrainingStage, favours_small: bool) -> tuple[int, np.ndarray]:
    """Draws a table's number of features, and the bias [classes] that sets its class shares."""
    width, classes = random.integers(2, [stage.features + 1, stage.classes + 1]).tolist()
    if favours_small:
        width = round(log_uniform(random, 2, stage.features))
        classes = 2 if random.random() < 0.35 else classes
    if classes == 2 and random.random() < 0.15:
        return width, np.array([0, -random.uniform(1, 4)])  # one rare class
    return width, random.choice([0, 0.3, 1]) * random.normal(size=classes)


@dataclass
class BatchFeed(Dataset[TableBatch]):
    """The batches of a job, as one process of the group sees them."""

    job: Job
    process_group: ProcessGroup

    def __getitem__(self, number: int) -> TableBatch:
        """This process's share of a batch."""
        recipe = self.job.recipe
        stage = recipe.stage(number * recipe.echoes)
        indexes = range(self.process_group.rank, stage.tables, self.process_group.size)
        randoms = [np.random.default_rng([self.job.seed, number, table]) for table in indexes]
        return draw_batch(randoms, self.job.prior, stage, recipe.favours_small)

    def batches(self, first_step: int, workers: int) -> Iterator[TableBatch]:
        """Yields a batch for each step from `first_step` on, drawn by `workers` processes.

        Each drawn batch is used `echoes` times, in turns with the other recent ones.
        """
        steps = self.job.recipe.steps
        echoes = self.job.recipe.echoes
        device = self.process_group.device
        numbers = range(first_step // echoes, steps // echoes + echoes)
        loader = DataLoader(
            self, None, sampler=numbers, num_workers=workers, pin_memory=device.type == "cuda"
        )
        latest: deque[TableBatch] = deque(maxlen=echoes)
        for number, drawn in zip(numbers, loader, strict=True):
            latest.append(TableBatch(*(part.to(device, non_blocking=True) for part in drawn)))
            if len(latest) == echoes:
                for step, batch in enumerate(latest, (number + 1 - echoes) * echoes):
                    if first_step <= step < steps:
                        yield self._reordered(batch, step)

    def _reordered(self, batch: TableBatch, step: int) -> TableBatch:
        """The batch with its features and classes permuted, and some features negated."""
        process_group = self.process_group
        sizes = [MAX_FEATURES, MAX_FEATURES, MAX_CLASSES]
        generator = torch.Generator(process_group.device).manual_seed(step)
        shape = len(batch.x) * process_group.size, sum(sizes)
        keys = torch.rand(shape, generator=generator, device=process_group.device)[
            process_group.rank :: process_group.size
        ]
        signs, features, classes = keys.split(sizes, 1)
        x = batch.x.gather(2, _order(features, batch.widths)[:, None].expand_as(batch.x))
        y = _order(classes, batch.classes).gather(1, batch.y)
        return batch._replace(x=x * torch.where(signs < 0.5, -1.0, 1.0)[:, None], y=y)


def _order(keys: Tensor, used: Tensor) -> Tensor:
    """For each table, a permutation that sorts its first `used` positions by their random keys."""
    return (keys + 2 * (torch.arange(keys.shape[1], device=keys.device) >= used[:, None])).argsort()
