"""A sequence network behind the network protocol."""

from collections.abc import Sequence

import numpy as np

from icsl_stream.models.networks.loading import choose_device, default_cache_bytes, memory_errors
from icsl_stream.models.networks.protocol import Table, Tail
from icsl_stream.models.networks.sequence.checkpoint import load_network
from icsl_stream.models.networks.sequence.config import MAX_CLASSES, MAX_FEATURES
from icsl_stream.models.networks.sequence.inference.backbone import BatchedBackbone
from icsl_stream.models.networks.sequence.inference.table import CachedTable
from icsl_stream.settings import Settings

MEMBERS = 4


class CachedNetwork:
    """Always in float32, where neither batch mates nor the way a tail is cut up have an effect."""

    max_classes, max_features = MAX_CLASSES, MAX_FEATURES

    def __init__(self, settings: Settings, members: int = MEMBERS) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        network = load_network(settings.checkpoint)
        self._members, self._shuffles_rows = members, network.config.shuffles_rows
        self._reader = BatchedBackbone(network, self.device)

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[CachedTable]:
        fitted = [CachedTable(t, self._members, shuffles_rows=self._shuffles_rows) for t in tables]
        readings = list(map(CachedTable.first_reading, fitted, tables))
        for each, (cache, logits) in zip(fitted, self._reader.read(readings), strict=True):
            each.has_read_table(cache, logits)
        return fitted

    def predict(
        self, fitted: Sequence[CachedTable], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        return self.predict_after(fitted, list(map(Tail.none, queries)), queries)

    @memory_errors()
    def predict_after(
        self, fitted: Sequence[CachedTable], tails: Sequence[Tail], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        read = self._reader.read(list(map(CachedTable.next_reading, fitted, tails, queries)))
        answers = []
        for each, tail, (cache, logits) in zip(fitted, tails, read, strict=True):
            each.has_read_tail(tail, cache)
            answers.append(each.probabilities(logits))
        return answers
