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
    """Lists of places. A pass has one shape, and keeps to the budget unless it has one place.

    >>> list(passes("abaab", [2, 9, 2, 2, 9], budget=5))
    [[0, 2], [3], [1], [4]]
    """
    alike = defaultdict(list)
    for place, shape in enumerate(shapes):
        alike[shape].append(place)
    for places in alike.values():
        size = max(1, budget // max(costs[place] for place in places))
        for start in range(0, len(places), size):
            yield places[start : start + size]


CPU_PASS_CELLS = 2048  # what stays in the processor's cache
GPU_PASS_CELLS = 1 << 18  # about 2 GB of activations
CACHED_CELLS_PER_CELL = 16  # a pass copies one layer's keys and values, which are this much smaller
FEWEST_HALF_ROWS = 256  # a smaller context gains more by sharing a pass


@dataclass(frozen=True)
class FittedEnsemble:
    ensemble: Ensemble
    members: list[KeysAndValues]
    size_bytes: int


def is_v2(weights: ModelSpecs) -> bool:
    return type(weights.model) is TabPFNV2 and weights.inference_config == RECIPE


class BatchedV2:
    """With `half`, large contexts are read and cached in float16."""

    def __init__(self, model: TabPFNV2, device: str, *, half: bool) -> None:
        self._device, self._half = device, half
        self._columns_per_cell = model.features_per_group
        self._budget = CPU_PASS_CELLS if device == "cpu" else GPU_PASS_CELLS
        # The package shares a loaded model among its callers, whatever their devices.
        self._transformer = Transformer(deepcopy(model).to(device), self._budget)

    @torch.inference_mode()
    def fit(self, tables: Sequence[Table]) -> list[FittedEnsemble]:
        ensembles = [Ensemble(self._columns_per_cell) for _ in tables]
        alone, together = {}, []
        for ensemble, table in zip(ensembles, tables, strict=True):
            contexts = ensemble.fit(table)
            if self._half and len(table.x) >= FEWEST_HALF_ROWS:
                # A batch's size picks the kernels, whose rounding shows in float16. So this table
                # has no batch mates, and the device reads it while the host prepares the next.
                alone[ensemble] = self._read(contexts, torch.float16)
            else:
                together += contexts
        shared = iter(self._read(together, torch.float32))
        caches = [alone.get(ensemble) or list(islice(shared, MEMBERS)) for ensemble in ensembles]
        return [FittedEnsemble(e, c, held_bytes(c)) for e, c in zip(ensembles, caches, strict=True)]

    @torch.inference_mode()
    def predict(
        self, fitted: Sequence[FittedEnsemble], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        cells = [c for f, x in zip(fitted, queries, strict=True) for c in f.ensemble.cells(x)]
        logits = iter(self._answer(cells, [member for f in fitted for member in f.members]))
        return [f.ensemble.probabilities(np.stack(list(islice(logits, MEMBERS)))) for f in fitted]

    def _read(self, contexts: list[np.ndarray], dtype: torch.dtype) -> list[KeysAndValues]:
        shapes = [cells.shape[:2] for cells in contexts]
        read: dict[int, KeysAndValues] = {}
        for places in passes(shapes, [cells * rows for cells, rows in shapes], self._budget):
            batch = self._upload([contexts[place] for place in places])
            read.update(zip(places, self._transformer.read(batch, dtype), strict=True))
        return [read[place] for place in range(len(contexts))]

    def _answer(self, queries: list[np.ndarray], contexts: list[KeysAndValues]) -> list[np.ndarray]:
        shapes, costs = [], []
        for cells, context in zip(queries, contexts, strict=True):
            (width, asked, _), known = cells.shape, context[0].shape[1]
            shapes.append((width, known, asked.bit_length()))  # so padding at most doubles the work
            costs.append(width * (asked + known // CACHED_CELLS_PER_CELL))
        running = []
        for places in passes(shapes, costs, self._budget):
            batch = self._upload([queries[place] for place in places])
            cached = [contexts[place] for place in places]
            pieces = batch.tensor_split(-(-batch[..., 0].numel() // self._budget), dim=2)
            logits = [self._transformer.answer(piece, cached) for piece in pieces]
            running.append((places, torch.cat(logits, dim=1)))
        # Only now does the host wait for the device.
        padded = {p: each for ps, done in running for p, each in zip(ps, done.cpu(), strict=True)}
        return [padded[place].numpy()[: cells.shape[1]] for place, cells in enumerate(queries)]

    def _upload(self, members: list[np.ndarray]) -> torch.Tensor:
        """[members, cells, rows, values], with blank rows after the shorter ones."""
        width, rows, values = max(cells.shape for cells in members)
        batch = torch.zeros(len(members), width, rows, values, pin_memory=self._device != "cpu")
        for slot, cells in zip(batch.numpy(), members, strict=True):
            slot[:, : cells.shape[1]] = cells
        return batch.to(self._device, non_blocking=True)
