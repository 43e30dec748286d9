"""Runs any TabPFN checkpoint through the package's own `TabPFNClassifier`."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from tabpfn import TabPFNClassifier
from tabpfn.base import ModelSpecs

from icsl_stream.models.networks.loading import held_bytes
from icsl_stream.models.networks.protocol import Table

MEMBERS = 4  # of the ensemble
SEED = 0
# These make the package use the column types that we declare. By default it would infer them from
# the number of distinct values, anew at every fit.
DECLARED_TYPES = {
    "MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 0,
    "MAX_UNIQUE_FOR_CATEGORICAL_FEATURES": 1_000_000,
}


@dataclass(frozen=True)
class FittedClassifier:
    """A classifier that has cached one table."""

    classifier: TabPFNClassifier
    size_bytes: int


class PlainClassifiers:
    """Fits a classifier for each table, one after another, on shared weights."""

    def __init__(self, weights: ModelSpecs, device: str) -> None:
        self._weights = weights
        self._device = device

    def fit(self, tables: Sequence[Table]) -> list[FittedClassifier]:
        return [self._fit(table) for table in tables]

    def predict(
        self, fitted: Sequence[FittedClassifier], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        return [f.classifier.predict_proba(x.copy()) for f, x in zip(fitted, queries, strict=True)]

    def _fit(self, table: Table) -> FittedClassifier:
        classifier = TabPFNClassifier(
            model_path=self._weights,
            device=self._device,
            n_estimators=MEMBERS,
            random_state=SEED,
            fit_mode="fit_with_cache",
            categorical_features_indices=table.categorical or None,
            inference_config=DECLARED_TYPES,
            ignore_pretraining_limits=True,
            # In half precision, a row's answer would depend on the other rows in its batch.
            inference_precision=torch.float32,
            kv_cache_precision="auto",  # the later architectures would round their caches to int8
        )
        with warnings.catch_warnings(action="ignore"):  # the same advice at every refresh
            classifier.fit(table.x.copy(), table.y.copy())
        return FittedClassifier(classifier, held_bytes(classifier.executor_.kv_caches))
