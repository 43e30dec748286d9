"""TabPFN behind the network protocol."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from icsl_stream.models.devices import choose_device, default_cache_bytes, memory_errors
from icsl_stream.models.large.network import Fitted, Table
from icsl_stream.models.tabpfn.plain import PlainClassifiers
from icsl_stream.models.tabpfn.v2.batched import BatchedV2, is_v2
from icsl_stream.models.tabpfn.weights import load_weights
from icsl_stream.settings import Settings


class TabPFNNetwork:
    def __init__(self, settings: Settings) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        weights = load_weights(settings.checkpoint)
        self.max_classes: int = weights.inference_config.MAX_NUMBER_OF_CLASSES
        self.max_features: int = weights.inference_config.MAX_NUMBER_OF_FEATURES
        half = settings.precision == "auto" and self.device != "cpu"
        self._runner = (
            BatchedV2(weights.model, self.device, half=half)
            if is_v2(weights)
            else PlainClassifiers(weights, self.device)
        )

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[Fitted]:
        return list(self._runner.fit(tables))

    @memory_errors()
    def predict(self, fitted: Sequence[Any], queries: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._runner.predict(fitted, queries)
