"""Finds and loads TabPFN's weights."""

import os
from pathlib import Path

from huggingface_hub import hf_hub_download
from tabpfn.base import ModelSpecs
from tabpfn.model_loading import ModelSource, load_model

from icsl_stream.errors import IcslError


def load_weights(checkpoint: Path | None) -> ModelSpecs:
    """The named file, else v2 from the hub: later versions are not for commercial use."""
    path = checkpoint or _download()
    if not path.is_file():
        raise IcslError(f"no checkpoint at {path}: name a TabPFN .ckpt file with --checkpoint")
    # tabpfn leaves weights_only to torch's default, which the environment can switch off.
    os.environ["TORCH_FORCE_WEIGHTS_ONLY_LOAD"] = "1"
    os.environ.pop("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", None)
    try:
        model, _, architecture, inference = load_model(path=path, estimator_type="classifier")
    except Exception as error:
        raise IcslError(
            f"{path} is not a TabPFN classifier checkpoint ({type(error).__name__}): "
            "download it again, or name another with --checkpoint"
        ) from error
    return ModelSpecs(model, architecture, inference)


def _download() -> Path:
    source = ModelSource.get_classifier_v2()
    try:
        return Path(hf_hub_download(source.repo_id, source.default_filename))
    except Exception as error:
        raise IcslError(
            f"cannot download TabPFN's weights ({type(error).__name__}): on a machine that reaches "
            f"https://huggingface.co/{source.repo_id}, fetch {source.default_filename} and pass it "
            "with --checkpoint FILE; or use --model builtin, which needs no weights"
        ) from error
