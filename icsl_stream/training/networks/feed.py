"""The batch of each step. It follows from the seed and the step, so a run can start anywhere."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from icsl_stream.models.sequence.config import MAX_CLASSES, MAX_FEATURES
from icsl_stream.training.networks.job import Job
from icsl_stream.training.networks.tables import TableBatch, draw_batch
from icsl_stream.training.networks.team import Team


@dataclass
class BatchFeed(Dataset[TableBatch]):
    job: Job
    team: Team

    def __getitem__(self, number: int) -> TableBatch:
        """This process's share of a batch."""
        recipe = self.job.recipe
        stage = recipe.stage(number * recipe.echoes)
        own = range(self.team.rank, stage.tables, self.team.size)
        randoms = [np.random.default_rng([self.job.seed, number, table]) for table in own]
        return draw_batch(randoms, self.job.prior, stage, recipe.favours_small)

    def batches(self, first_step: int, workers: int) -> Iterator[TableBatch]:
        """The latest few drawn batches take turns."""
        steps, echoes, device = self.job.recipe.steps, self.job.recipe.echoes, self.team.device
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
        """With the features and classes in another order, and some features' signs changed."""
        team, sizes = self.team, [MAX_FEATURES, MAX_FEATURES, MAX_CLASSES]
        generator = torch.Generator(team.device).manual_seed(step)
        shape = len(batch.x) * team.size, sum(sizes)
        lots = torch.rand(shape, generator=generator, device=team.device)[team.rank :: team.size]
        signs, features, classes = lots.split(sizes, 1)
        x = batch.x.gather(2, _order(features, batch.widths)[:, None].expand_as(batch.x))
        y = _order(classes, batch.classes).gather(1, batch.y)
        return batch._replace(x=x * torch.where(signs < 0.5, -1.0, 1.0)[:, None], y=y)


def _order(lots: Tensor, used: Tensor) -> Tensor:
    """For each table, a random order of its first `used` places."""
    return (lots + 2 * (torch.arange(lots.shape[1], device=lots.device) >= used[:, None])).argsort()
