"""Wraps each kind of network for training: from a batch to its loss, and to a checkpoint."""

from dataclasses import asdict
from io import BytesIO
from math import log

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from icsl_stream.models.networks.sequence.checkpoint import to_bytes
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, PRESETS
from icsl_stream.models.networks.sequence.network import SequenceNetwork, mixers
from icsl_stream.training.networks.batches import TableBatch
from icsl_stream.training.networks.job import TABPFN_PRESETS, Job

TOKEN_SCALE = 0.3  # the standard deviation of the embeddings' initial weights


class SequenceTrainable(nn.Module):
    """A sequence network in training. Each row is predicted from the rows before it."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self._job = job
        self.network = network = SequenceNetwork(PRESETS[job.preset])
        for weight in (*network.embed_features.parameters(), network.embed_labels.weight):
            nn.init.normal_(weight, std=TOKEN_SCALE)
        for mixer in mixers(network.backbone):
            # Start with states that last up to a thousand tokens. Jamba's would last about one.
            nn.init.uniform_(mixer.get_parameter("dt_proj.bias"), log(1e-3), log(1e-1))

    @property
    def layers(self) -> nn.Module:
        return self.network.backbone.get_submodule("layers")

    def forward(self, batch: TableBatch) -> Tensor:
        first = self._job.recipe.unscored_rows
        return _loss(self.network(batch.x, batch.y)[:, first:], batch.y[:, first:], batch.classes)

    def checkpoint(self, step: int) -> bytes:
        job = self._job
        network = self.network
        rows = job.recipe.stage(step - 1).rows
        learned = {"shuffles_rows": job.prior == "static", "trained_rows": rows}
        network.config = network.config.model_copy(update=learned)
        return to_bytes(network, job.command_until(step))


class TabPFNTrainable(nn.Module):
    """A TabPFN in training. A table's first two thirds are the context for the rest."""

    def __init__(self, job: Job) -> None:
        from tabpfn.architectures.tabpfn_v2 import TabPFNV2Config, get_architecture

        super().__init__()
        self._job = job
        self._config = TabPFNV2Config(max_num_classes=MAX_CLASSES, **TABPFN_PRESETS[job.preset])
        self.network = get_architecture(self._config)
        self.network.use_multiclass_target_encoding = False  # done below, for all tables at once

    @property
    def layers(self) -> nn.Module:
        return self.network.blocks

    def forward(self, batch: TableBatch) -> Tensor:
        known = 2 * batch.y.shape[1] // 3
        present = one_hot(batch.y[:, :known], MAX_CLASSES).any(1)
        y = torch.where(present, present.cumsum(1) - 1, -1).gather(1, batch.y)
        x = batch.x[..., : max(1, int(batch.widths.max()))]
        logits = self.network(x.transpose(0, 1), y[:, :known].T.float())
        return _loss(logits.transpose(0, 1), y[:, known:], present.sum(1))

    def checkpoint(self, step: int) -> bytes:
        """The weights in TabPFN's own file format."""
        file = BytesIO()
        weights = {name: w.cpu() for name, w in self.network.state_dict().items()}
        notes = {"config": asdict(self._config), "command": self._job.command_until(step)}
        torch.save({"state_dict": weights, **notes}, file)
        return file.getvalue()


Trainable = SequenceTrainable | TabPFNTrainable


def make_trainable(job: Job) -> Trainable:
    torch.manual_seed(job.seed)
    return TabPFNTrainable(job) if job.arch == "tabpfn" else SequenceTrainable(job)


def _loss(logits: Tensor, y: Tensor, classes: Tensor) -> Tensor:
    """The mean cross-entropy among each table's own classes. Rows labelled -1 add nothing.

    `logits` is [tables, rows, MAX_CLASSES], `y` is [tables, rows] and `classes` is [tables].
    """
    unused = torch.arange(MAX_CLASSES, device=y.device) >= classes[:, None, None]
    logits = logits.float().masked_fill(unused, -torch.inf)
    return cross_entropy(
        logits.flatten(0, 1), y.flatten(), ignore_index=-1, reduction="none"
    ).mean()
