"""Which optimiser moves which weights."""

import torch
from torch.optim import AdamW, Optimizer

from icsl_stream.training.networks.recipes import Recipe
from icsl_stream.training.networks.students import Student

THINNEST_MATRIX = 24  # thinner ones set Mamba's time scales, and must not decay


def make_optimisers(student: Student, recipe: Recipe) -> list[Optimizer]:
    """Only the inner matrices decay. The rates are set at each update."""
    inner = [
        w for w in student.layers.parameters() if w.ndim == 2 and min(w.shape) >= THINNEST_MATRIX
    ]
    others = [w for w in student.parameters() if not any(w is matrix for matrix in inner)]
    decay = recipe.weight_decay
    if not recipe.muon:
        return [
            AdamW(others, weight_decay=0, fused=True),
            AdamW(inner, weight_decay=decay, fused=True),
        ]
    return [
        AdamW(others, betas=(0.9, 0.98), weight_decay=0, fused=True),
        torch.optim.Muon(inner, weight_decay=decay, adjust_lr_fn="match_rms_adamw"),
    ]


def set_rate(optimisers: list[Optimizer], rate: float) -> None:
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate
