"""The network TabICL, run through its own package with one classifier for each table."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from icsl_stream.errors import IcslError
from icsl_stream.models.networks.loading import (
    checkpoint_file,
    choose_device,
    default_cache_bytes,
    held_bytes,
    memory_errors,
)
from icsl_stream.models.networks.protocol import Table
from icsl_stream.settings import Settings

try:
    from tabicl import TabICLClassifier
    from tabicl._model.tabicl import TabICL
except ImportError as error:
    raise IcslError(
        "TabICL is not installed: run pip install '.[tabicl]' in the checkout"
    ) from error

MEMBERS = 4  # of the ensemble
REPOSITORY = "jingang/TabICL"
FILE_NAME = "tabicl-classifier-v2-20260212.ckpt"


@dataclass(frozen=True)
class FittedTable:
    """A classifier that has cached one table."""

    classifier: TabICLClassifier
    size_bytes: int


class TabICLNetwork:
    """TabICL as a `Network`. All its classifiers share one copy of the weights.

    TabICL has no column types, so it reads category codes as numbers.
    """

    max_features = 500

    def __init__(self, settings: Settings) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        self._model = _load_model(settings.checkpoint)
        self.max_classes: int = self._model.max_classes

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[FittedTable]:
        return [self._fit(table) for table in tables]

    @memory_errors()
    def predict(
        self, fitted: Sequence[FittedTable], queries: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        try:
            return [f.classifier.predict_proba(x) for f, x in zip(fitted, queries, strict=True)]
        finally:
            self._model.clear_cache()  # or it would keep the last table's cache alive

    def _fit(self, table: Table) -> FittedTable:
        classifier = _SharingClassifier(
            n_estimators=MEMBERS, kv_cache=True, device=self.device, use_amp=False, use_fa3=False
        )
        classifier.model_ = self._model
        with warnings.catch_warnings(action="ignore"):  # the same advice at every refresh
            classifier.fit(table.x, table.y)
        return FittedTable(classifier, held_bytes(classifier.model_kv_cache_))


class _SharingClassifier(TabICLClassifier):
    """A classifier that is handed weights which are loaded already."""

    def _load_model(self) -> None:
        """`model_` is already set. The package would read the file again at every fit."""


def _load_model(checkpoint: Path | None) -> TabICL:
    with checkpoint_file("TabICL", checkpoint, REPOSITORY, FILE_NAME) as path:
        saved = torch.load(path, map_location="cpu", weights_only=True)
        model = TabICL(**saved["config"])
        model.load_state_dict(saved["state_dict"])
        if not model.max_classes:
            raise ValueError("these are a regressor's weights")
    return model.eval()
