"""Implements the network protocol for sequence networks."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.models.networks.loading import choose_device, default_cache_bytes, memory_errors
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.checkpoint import load_network
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES
from icsl_stream.models.networks.sequence.inference.backbone import BatchedBackbone
from icsl_stream.models.networks.sequence.inference.table import CachedTable
from icsl_stream.settings import Settings

MEMBERS = 4  # of the ensemble


class CachedNetwork:
    """A sequence network as a `Network` that is `Appending`.

    It always runs in float32, where an answer depends neither on the rest of the batch nor on how a
    tail was divided among calls.
    """

    max_classes = MAX_CLASSES
    max_features = MAX_FEATURES

    def __init__(self, settings: Settings, members: int = MEMBERS) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        network = load_network(settings.checkpoint)
        self._members = members
        self._shuffles_rows = network.config.shuffles_rows
        self._backbone = BatchedBackbone(network, self.device)

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[CachedTable]:
        fitted = [CachedTable(t, self._members, shuffles_rows=self._shuffles_rows) for t in tables]
        pass_inputs = list(map(CachedTable.table_input, fitted, tables))
        for each, (cache, logits) in zip(fitted, self._backbone.read(pass_inputs), strict=True):
            each.store_table_result(cache, logits)
        return fitted

    def predict(
        self, fitted: Sequence[CachedTable], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        return self.predict_after(fitted, list(map(Tail.none, queries)), queries)

    @memory_errors()
    def predict_after(
        self, fitted: Sequence[CachedTable], tails: Sequence[Tail], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        read = self._backbone.read(list(map(CachedTable.tail_input, fitted, tails, queries)))
        answers = []
        for each, tail, (cache, logits) in zip(fitted, tails, read, strict=True):
            each.store_tail_result(tail, cache)
            answers.append(each.probabilities(logits))
        return answers
