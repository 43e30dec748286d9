"""Loads TabPFN's weights."""

import os
from pathlib import Path

from tabpfn.base import ModelSpecs
from tabpfn.model_loading import ModelSource, load_model

from icsl_stream.models.checkpoints import checkpoint_file


def load_weights(checkpoint: Path | None) -> ModelSpecs:
    """The named file, else v2 from the hub: later versions are not for commercial use."""
    # tabpfn leaves weights_only to torch's default, which the environment can switch off.
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    v2 = ModelSource.get_classifier_v2()
    with checkpoint_file("TabPFN", checkpoint, v2.repo_id, v2.default_filename) as path:
        model, _, architecture, inference = load_model(path=path, estimator_type="classifier")
    return ModelSpecs(model, architecture, inference)
