"""What all networks share: finding their weights, choosing a device and measuring its memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download

from icsl_stream.errors import IcslError
from icsl_stream.settings.weights import wrong_model_message


@contextmanager
def checkpoint_file(model: str, named: Path | None, repository: str, name: str) -> Iterator[Path]:
    """Yields the path of the `named` file, or else downloads `name` from Hugging Face.

    Any error inside the block is reported as the file not being a checkpoint of this model.
    """
    path = named or _download(model, repository, name)
    if not path.is_file():
        raise IcslError(f"no checkpoint at {path}: name a {model} .ckpt file with --checkpoint")
    if advice := wrong_model_message(path):
        raise IcslError(f"{advice}, and not a {model} checkpoint")
    try:
        yield path
    except Exception as error:
        raise IcslError(
            f"{path} is not a {model} classifier checkpoint ({type(error).__name__}): "
            "download it again, or name another with --checkpoint"
        ) from error


def _download(model: str, repository: str, name: str) -> Path:
    try:
        return Path(hf_hub_download(repository, name))
    except Exception as error:
        raise IcslError(
            f"cannot download {model}'s weights ({type(error).__name__}): on a machine that "
            f"reaches https://huggingface.co/{repository}, fetch {name} and pass it with "
            "--checkpoint FILE; or use --model builtin, which needs no weights"
        ) from error


CPU_CACHE_BYTES = 4 << 30
GPU_CACHE_SHARE = 0.5  # the rest is for the weights and the forward passes


def choose_device(name: str) -> str:
    if name == "auto":
        return "cuda:0" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise IcslError(f"torch finds no device {name}: check the driver, or use --device cpu")
    return name


def default_cache_bytes(device: str) -> int:
    if device == "cpu":
        return CPU_CACHE_BYTES
    return int(GPU_CACHE_SHARE * torch.cuda.get_device_properties(device).total_memory)


def held_bytes(cache: object) -> int:
    """The bytes behind all tensors in a nested structure. A view counts with its whole storage."""
    storages = (tensor.untyped_storage() for tensor in _tensors(cache))
    return sum({storage.data_ptr(): storage.nbytes() for storage in storages}.values())


def _tensors(nest: object) -> Iterator[torch.Tensor]:
    if isinstance(nest, torch.Tensor):
        yield nest
    elif is_dataclass(nest):
        yield from _tensors(vars(nest))
    elif isinstance(nest, dict | list | tuple):
        for part in nest.values() if isinstance(nest, dict) else nest:
            yield from _tensors(part)


@contextmanager
def memory_errors() -> Iterator[None]:
    """Turns torch's ways of running out of memory into `MemoryError`."""
    try:
        yield
    except Exception as error:
        # tabpfn wraps torch's error in its own, and the CPU allocator raises a RuntimeError.
        causes = (error, error.__cause__, error.__context__)
        if any(isinstance(cause, torch.OutOfMemoryError) for cause in causes) or (
            isinstance(error, RuntimeError) and "can't allocate memory" in str(error)
        ):
            raise MemoryError("the device is out of memory") from None
        raise
