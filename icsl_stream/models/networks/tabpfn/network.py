"""Loads TabPFN's weights, and puts it behind the network protocol."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tabpfn.base import ModelSpecs
from tabpfn.model_loading import ModelSource, load_model

from icsl_stream.models.networks.loading import (
    checkpoint_file,
    choose_device,
    default_cache_bytes,
    memory_errors,
)
from icsl_stream.models.networks.protocol import Fitted, Table
from icsl_stream.models.networks.tabpfn.plain import PlainClassifiers
from icsl_stream.models.networks.tabpfn.v2.batched import BatchedV2, is_v2
from icsl_stream.settings import Settings


def load_weights(checkpoint: Path | None) -> ModelSpecs:
    """The named checkpoint, or else v2 from the hub, as later versions forbid commercial use."""
    # tabpfn leaves weights_only to torch's default, which the environment can switch off.
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    v2 = ModelSource.get_classifier_v2()
    with checkpoint_file("TabPFN", checkpoint, v2.repo_id, v2.default_filename) as path:
        model, _, architecture, inference = load_model(path=path, estimator_type="classifier")
    return ModelSpecs(model, architecture, inference)


class TabPFNNetwork:
    """TabPFN as a `Network`. It hands the work to the implementation that suits the weights."""

    def __init__(self, settings: Settings) -> None:
        self.device = choose_device(settings.device)
        self.cache_bytes = default_cache_bytes(self.device)
        weights = load_weights(settings.checkpoint)
        self.max_classes: int = weights.inference_config.MAX_NUMBER_OF_CLASSES
        self.max_features: int = weights.inference_config.MAX_NUMBER_OF_FEATURES
        half = settings.precision == "auto" and self.device != "cpu"
        self._implementation = (
            BatchedV2(weights.model, self.device, half=half)
            if is_v2(weights)
            else PlainClassifiers(weights, self.device)
        )

    @memory_errors()
    def fit(self, tables: Sequence[Table]) -> list[Fitted]:
        return list(self._implementation.fit(tables))

    @memory_errors()
    def predict(self, fitted: Sequence[Any], queries: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self._implementation.predict(fitted, queries)
