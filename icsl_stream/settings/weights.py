"""Tells our own kinds of weights apart, since they share a suffix."""

from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

SUFFIX = ".safetensors"
GATE_KEY, SEQUENCE_KEY = "icsl-gate", "icsl-sequence"  # in a file's metadata

Kind = Literal["gate", "sequence", "foreign", "unreadable"]


def kind_of(path: Path) -> Kind:
    """A missing file is unreadable, and so is any that is not in the safetensors format."""
    try:
        with safe_open(path, "numpy") as file:
            keys = file.metadata() or {}
    except (OSError, SafetensorError):
        return "unreadable"
    return "gate" if GATE_KEY in keys else "sequence" if SEQUENCE_KEY in keys else "foreign"


def misfit(path: Path) -> str | None:
    """What to tell a user who has given one of our files to another model."""
    return {
        "gate": f"{path} is a gate, for --model builtin or blend",
        "sequence": f'{path} is a sequence model, for --model sequence or blend_with = "sequence"',
    }.get(kind_of(path))
