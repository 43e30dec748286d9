"""Runs TabPFN v2 on the tables of many streams in shared forward passes."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from tabpfn.architectures.tabpfn_v2 import TabPFNV2
from tabpfn.base import ModelSpecs

from icsl_stream.models.networks.loading import held_bytes
from icsl_stream.models.networks.protocol import Table
from icsl_stream.models.networks.tabpfn.plain import MEMBERS
from icsl_stream.models.networks.tabpfn.v2.ensemble import RECIPE, Ensemble
from icsl_stream.models.networks.tabpfn.v2.transformer import KeysAndValues, Transformer


def passes(shapes: Sequence[Hashable], costs: Sequence[int], budget: int) -> Iterator[list[int]]:
    """Groups items into forward passes, and yields the positions of each pass's items.

    The items of a pass have one shape. Their costs keep to the budget, unless there is only one
    item.

    >>> list(passes("abaab", [2, 9, 2, 2, 9], budget=5))
    [[0, 2], [3], [1], [4]]
    """
    by_shape = defaultdict(list)
    for position, shape in enumerate(shapes):
        by_shape[shape].append(position)
    for positions in by_shape.values():
        size = max(1, budget // max(costs[position] for position in positions))
        for start in range(0, len(positions), size):
            yield positions[start : start + size]


CPU_PASS_CELLS = 2048  # what stays in the processor's cache
GPU_PASS_CELLS = 1 << 18  # about 2 GB of activations
CACHED_CELLS_PER_CELL = 16  # a pass copies one layer's keys and values, which are this much smaller
FEWEST_HALF_ROWS = 256  # a smaller context gains more by sharing a pass than by float16


@dataclass(frozen=True)
class FittedEnsemble:
    """One table's preprocessing, and each member's cached keys and values."""

    ensemble: Ensemble
    members: list[KeysAndValues]
    size_bytes: int


def is_v2(weights: ModelSpecs) -> bool:
    """Whether these weights have the architecture and preprocessing that `BatchedV2` repeats."""
    return type(weights.model) is TabPFNV2 and weights.inference_config == RECIPE


class BatchedV2:
    """Fits and predicts batches of tables. With `half`, large ones are cached in float16."""

    def __init__(self, model: TabPFNV2, device: str, *, half: bool) -> None:
        self._device = device
        self._half = half
        self._columns_per_cell = model.features_per_group
        self._budget = CPU_PASS_CELLS if device == "cpu" else GPU_PASS_CELLS
        # The package shares a loaded model among its callers, whatever their devices.
        self._transformer = Transformer(deepcopy(model).to(device), self._budget)

    @torch.inference_mode()
    def fit(self, tables: Sequence[Table]) -> list[FittedEnsemble]:
        ensembles = [Ensemble(self._columns_per_cell) for _ in tables]
        alone = {}
        together = []
        for ensemble, table in zip(ensembles, tables, strict=True):
            contexts = ensemble.fit(table)
            if self._half and len(table.x) >= FEWEST_HALF_ROWS:
                # The batch size decides which kernels run, and in float16 their rounding shows. So
                # this table gets passes of its own, which the device runs while the host prepares
                # the next.
                alone[ensemble] = self._encode_contexts(contexts, torch.float16)
            else:
                together += contexts
        shared = iter(self._encode_contexts(together, torch.float32))
        caches = [alone.get(ensemble) or list(islice(shared, MEMBERS)) for ensemble in ensembles]
        return [FittedEnsemble(e, c, held_bytes(c)) for e, c in zip(ensembles, caches, strict=True)]

    @torch.inference_mode()
    def predict(
        self, fitted: Sequence[FittedEnsemble], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        cells = [c for f, x in zip(fitted, queries, strict=True) for c in f.ensemble.cells(x)]
        logits = iter(self._predict_logits(cells, [member for f in fitted for member in f.members]))
        return [f.ensemble.probabilities(np.stack(list(islice(logits, MEMBERS)))) for f in fitted]

    def _encode_contexts(
        self, contexts: list[np.ndarray], dtype: torch.dtype
    ) -> list[KeysAndValues]:
        """The keys and values of each member's context [cells, rows, values]."""
        shapes = [cells.shape[:2] for cells in contexts]
        read: dict[int, KeysAndValues] = {}
        for positions in passes(shapes, [cells * rows for cells, rows in shapes], self._budget):
            batch = self._upload([contexts[position] for position in positions])
            read.update(zip(positions, self._transformer.read(batch, dtype), strict=True))
        return [read[position] for position in range(len(contexts))]

    def _predict_logits(
        self, queries: list[np.ndarray], contexts: list[KeysAndValues]
    ) -> list[np.ndarray]:
        """The logits [queries, classes] for each member's queries [cells, queries, values]."""
        shapes = []
        costs = []
        for cells, context in zip(queries, contexts, strict=True):
            width, asked, _ = cells.shape
            known = context[0].shape[1]
            shapes.append((width, known, asked.bit_length()))  # so padding at most doubles the work
            costs.append(width * (asked + known // CACHED_CELLS_PER_CELL))
        running = []
        for positions in passes(shapes, costs, self._budget):
            batch = self._upload([queries[position] for position in positions])
            cached = [contexts[position] for position in positions]
            pieces = batch.tensor_split(-(-batch[..., 0].numel() // self._budget), dim=2)
            logits = [self._transformer.answer(piece, cached) for piece in pieces]
            running.append((positions, torch.cat(logits, dim=1)))
        # Only now does the host wait for the device.
        padded = {p: each for ps, done in running for p, each in zip(ps, done.cpu(), strict=True)}
        return [
            padded[position].numpy()[: cells.shape[1]] for position, cells in enumerate(queries)
        ]

    def _upload(self, members: list[np.ndarray]) -> torch.Tensor:
        """Stacks the members on the device as [members, cells, rows, values], padded with zeros."""
        width, rows, values = max(cells.shape for cells in members)
        batch = torch.zeros(len(members), width, rows, values, pin_memory=self._device != "cpu")
        for slot, cells in zip(batch.numpy(), members, strict=True):
            slot[:, : cells.shape[1]] = cells
        return batch.to(self._device, non_blocking=True)
