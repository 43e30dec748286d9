"""Finds a pretrained network's weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download

from icsl_stream.errors import IcslError
from icsl_stream.settings.weights import misfit


@contextmanager
def checkpoint_file(model: str, named: Path | None, repository: str, name: str) -> Iterator[Path]:
    """The named file, else the one on the hub. An error inside the block blames the file."""
    path = named or _download(model, repository, name)
    if not path.is_file():
        raise IcslError(f"no checkpoint at {path}: name a {model} .ckpt file with --checkpoint")
    if advice := misfit(path):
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
