"""Saves and loads a sequence network as a safetensors file, with its config in the metadata."""

from pathlib import Path

import orjson
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from icsl_stream.errors import IcslError, StoredFormatError
from icsl_stream.models.networks.sequence.config import SequenceConfig
from icsl_stream.models.networks.sequence.network import SequenceNetwork
from icsl_stream.settings.weights import GATE_KEY, SEQUENCE_KEY

FORMAT_VERSION = 1  # also covers the encoding, which the weights depend on
SHIPPED = Path(__file__).with_name("default.safetensors")


def to_bytes(network: SequenceNetwork, command: str = "") -> bytes:
    """The file's content, in float16 to halve its size. `command` records how it was trained."""
    header = {"version": FORMAT_VERSION, "config": network.config.model_dump(), "command": command}
    weights = {name: w.half().cpu().contiguous() for name, w in network.state_dict().items()}
    return save(weights, {SEQUENCE_KEY: orjson.dumps(header).decode()})


def load_network(path: Path | None = None) -> SequenceNetwork:
    """The network in this file or else the shipped one, on the CPU in float32 for inference."""
    path = path or SHIPPED
    config = read_config(path)
    try:
        weights = load_file(path)
    except (SafetensorError, RuntimeError):
        raise _corrupt(path, "its weights cannot be read") from None
    # Check the shapes without allocating, so that a small file's config cannot fill the RAM.
    with torch.device("meta"):
        expected = {name: w.shape for name, w in SequenceNetwork(config).state_dict().items()}
    found = {name: w.shape for name, w in weights.items() if _is_usable(w)}
    if found != expected or len(found) != len(weights):
        raise _corrupt(path, "its weights are missing, misshapen or not finite")
    network = SequenceNetwork(config)
    network.load_state_dict(weights)
    return network.eval().requires_grad_(False)


def read_config(path: Path) -> SequenceConfig:
    if not path.is_file():
        raise IcslError(f"no checkpoint at {path}: name a file from `icsl train --arch`")
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
    except OSError as error:
        raise IcslError(f"cannot read the checkpoint {path}: {error}") from None
    except SafetensorError:
        raise _corrupt(path, "it is cut short, or not a safetensors file") from None
    if GATE_KEY in metadata:
        raise IcslError(
            f"{path} is a gate for --model builtin, not a sequence model: "
            "train one with `icsl train --arch neox`"
        )
    if SEQUENCE_KEY not in metadata:
        raise IcslError(f"{path} is not a sequence model from `icsl train --arch`")
    try:
        header = orjson.loads(metadata[SEQUENCE_KEY])
        if (version := int(header["version"])) != FORMAT_VERSION:
            raise StoredFormatError(f"the checkpoint {path}", version, FORMAT_VERSION)
        return SequenceConfig.model_validate(header["config"])
    except (ValueError, TypeError, KeyError):
        raise _corrupt(path, "its config is not valid") from None


def _is_usable(weight: torch.Tensor) -> bool:
    kinds = (torch.float16, torch.bfloat16, torch.float32)
    return weight.dtype in kinds and bool(weight.isfinite().all())


def _corrupt(path: Path, cause: str) -> IcslError:
    return IcslError(f"the checkpoint {path} is corrupt: {cause}")
