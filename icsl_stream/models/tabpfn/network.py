"""TabPFN behind the network protocol."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tabpfn import TabPFNClassifier

from icsl_stream.models.devices import choose_device, default_cache_bytes, held_bytes, memory_errors
from icsl_stream.models.large.network import Table
from icsl_stream.models.tabpfn.weights import load_weights
from icsl_stream.settings import Settings

MEMBERS = 4
# By default the count of distinct values decides a column's type, anew at every fit.
DECLARED_TYPES = {
    "MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 0,
    "MAX_UNIQUE_FOR_CATEGORICAL_FEATURES": 1_000_000,
}


@dataclass(frozen=True)
class FittedTable:
    classifier: TabPFNClassifier
    size_bytes: int


class TabPFNNetwork:
    def __init__(self, settings: Settings) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        self._weights = load_weights(settings.checkpoint)
        self.max_classes: int = self._weights.inference_config.MAX_NUMBER_OF_CLASSES
        self.max_features: int = self._weights.inference_config.MAX_NUMBER_OF_FEATURES

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[FittedTable]:
        return [self._fit(table) for table in tables]

    @memory_errors()
    def predict(
        self, fitted: Sequence[FittedTable], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        return [f.classifier.predict_proba(x.copy()) for f, x in zip(fitted, queries, strict=True)]

    def _fit(self, table: Table) -> FittedTable:
        classifier = TabPFNClassifier(
            model_path=self._weights,
            device=self.device,
            n_estimators=MEMBERS,
            fit_mode="fit_with_cache",
            categorical_features_indices=table.categorical or None,
            inference_config=DECLARED_TYPES,
            ignore_pretraining_limits=True,
            inference_precision=torch.float32,
        )
        with warnings.catch_warnings(action="ignore"):  # the same advice at every refresh
            classifier.fit(table.x.copy(), table.y.copy())
        return FittedTable(classifier, held_bytes(classifier.executor_.kv_caches))
