"""Tells which model a `.safetensors` file is for.

The built-in model's gate and the sequence model both keep their weights in such files. Each marks
its own with a key in the file's metadata.
"""

from pathlib import Path
from typing import Literal

from safetensors import SafetensorError, safe_open

SUFFIX = ".safetensors"
GATE_KEY = "icsl-gate"
SEQUENCE_KEY = "icsl-sequence"

Kind = Literal["gate", "sequence", "foreign", "unreadable"]


def kind_of(path: Path) -> Kind:
    """The kind of weights in a file. It is unreadable if it is missing or not safetensors."""
    try:
        with safe_open(path, "numpy") as file:
            keys = file.metadata() or {}
    except (OSError, SafetensorError):
        return "unreadable"
    return "gate" if GATE_KEY in keys else "sequence" if SEQUENCE_KEY in keys else "foreign"


def wrong_model_message(path: Path) -> str | None:
    """The error message for a user who has given a gate or a sequence model to another model.

    It is None for any other file.
    """
    return {
        "gate": f"{path} is a gate, for --model builtin or blend",
        "sequence": f'{path} is a sequence model, for --model sequence or blend_with = "sequence"',
    }.get(kind_of(path))
